"""`payonce`, with a sandbox whose answers take 300 ms."""

import asyncio

from payonce.cli import main
from payonce.providers.sandbox.adapter import SandboxProvider

_send = SandboxProvider.send


async def _send_slowly(provider, request):
    await asyncio.sleep(0.3)
    return await _send(provider, request)


if __name__ == "__main__":
    SandboxProvider.send = _send_slowly
    main()
