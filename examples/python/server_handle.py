"""The code under test: it starts a server, and stops it whatever the server does."""

import subprocess
from pathlib import Path


class Server:
    """A server that prints one line when it is ready."""

    def __init__(self, program: Path) -> None:
        self.process = subprocess.Popen(
            [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        assert self.process.stdout is not None
        self.process.stdout.readline()

    def close(self, grace: float) -> int:
        """Ends stdin, then sends SIGTERM, then SIGKILL, and returns the exit status."""
        for escalate in (self.process.terminate, self.process.kill):
            try:
                # Unlike wait(), this keeps reading, so a server that logs can finish.
                self.process.communicate(timeout=grace)
                return self.process.returncode
            except subprocess.TimeoutExpired:
                escalate()
        self.process.communicate()
        return self.process.returncode
