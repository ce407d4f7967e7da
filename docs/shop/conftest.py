import socket
import threading
import time

import pytest
import uvicorn
from shop import Shop, create_app


@pytest.fixture
def shop(payonce_server):
    """On a real port, in a thread, so that payonce can deliver to it while a test waits."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        shop = Shop(url, payonce_server.async_client())
        server = uvicorn.Server(uvicorn.Config(create_app(shop), ws="none", log_config=None))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        while not server.started:
            assert thread.is_alive(), "the shop did not start"
            time.sleep(0.01)
        yield shop
        server.should_exit = True
        thread.join()
