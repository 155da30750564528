"""Usage: bug|fix CHILD. Exits with 7 if it lost the child's stderr."""

import asyncio
import sys


class Child(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.words = b""
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.words += data

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def main(mode: str, program: str) -> int:
    loop = asyncio.get_running_loop()
    transport, child = await loop.subprocess_exec(Child, program, stdin=None, stdout=None)
    await (child.closed if mode == "fix" else child.exited).wait()
    transport.close()
    return 0 if child.words else 7


sys.exit(asyncio.run(main(*sys.argv[1:])))
