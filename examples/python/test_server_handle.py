"""Run with pytest, or with `python -m unittest`. `misfire` must be on PATH."""

import json
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from server_handle import Server

READY = 'on start: write stdout "ready\\n"'


class CloseTest(unittest.TestCase):
    def fixture(self, plan: str) -> Path:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name, "server")
        subprocess.run(["misfire", "fixture", path, "--plan", plan], check=True)
        return path

    def events(self, fixture: Path) -> list[tuple[str, str]]:
        lines = Path(f"{fixture}.journal").read_text(encoding="utf-8").splitlines()
        return [(entry["event"], entry["detail"]) for entry in map(json.loads, lines)]

    def test_lets_a_noisy_server_flush(self) -> None:
        fixture = self.fixture(f"{READY}; on eof: flood stderr, mark flushed")
        self.assertEqual(Server(fixture).close(grace=60), 0)
        self.assertIn(("mark", "flushed"), self.events(fixture))

    def test_kills_a_server_that_ignores_sigterm(self) -> None:
        fixture = self.fixture(f"{READY}; on eof: ignore; on signal TERM: ignore")
        self.assertEqual(Server(fixture).close(grace=0.05), -signal.SIGKILL)
