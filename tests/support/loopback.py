"""HTTP on a loopback port, with the two ways of not answering."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP, SILENCE = "hang up", "silence"


@dataclass(frozen=True)
class Reply:
    status: int
    body: dict | bytes
    headers: dict = field(default_factory=dict)


class LoopbackServer(ThreadingHTTPServer):
    """`answer(method, target, headers, body)` returns a Reply, HANG_UP or SILENCE."""

    request_queue_size = 128

    def __init__(self, answer, now=time.time):
        super().__init__(("127.0.0.1", 0), _Handler)
        # Tests on a virtual clock need each connection to end with its answer.
        self.keeps_alive = False
        self.answer, self.now = answer, now
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.kept_waiting = set()  # the addresses of clients that will get no answer
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    @property
    def protocol_version(self):
        return "HTTP/1.1" if self.server.keeps_alive else "HTTP/1.0"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(self.command, self.path, self.headers, body)
        with suppress(ConnectionError):
            if reply is SILENCE:
                self._outwait_the_client()
            elif reply is not HANG_UP:
                self._send(reply)

    def do_GET(self):
        self.do_POST()

    def do_DELETE(self):
        self.do_POST()

    def date_time_string(self, timestamp=None):
        return super().date_time_string(self.server.now())

    def log_message(self, *arguments):
        pass

    def _outwait_the_client(self):
        self.server.kept_waiting.add(self.client_address)
        try:
            self.rfile.read()
        finally:
            self.server.kept_waiting.discard(self.client_address)

    def _send(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
