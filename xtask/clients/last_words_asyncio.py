"""Usage: bug|fix CHILD. Exits with 7 if it lost the child's stderr."""

import asyncio
import sys


class Child(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.words = b""
        self.words_at_exit = b""
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.words += data

    def process_exited(self) -> None:
        self.words_at_exit = self.words

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def main(mode: str, program: str) -> int:
    loop = asyncio.get_running_loop()
    transport, child = await loop.subprocess_exec(Child, program, stdin=None, stdout=None)
    await child.closed.wait()
    transport.close()
    words = child.words if mode == "fix" else child.words_at_exit
    return 0 if words else 7


sys.exit(asyncio.run(main(*sys.argv[1:])))
