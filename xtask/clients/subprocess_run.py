"""Runs the program that the argument names with `subprocess.run`, and a timeout."""

import subprocess
import sys

try:
    subprocess.run([sys.argv[1]], input=b"", capture_output=True, timeout=10, check=True)
except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
    words = (error.stderr or b"")[-1000:].decode(errors="replace")
    sys.exit(f"{error}\n{words}")
