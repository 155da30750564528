"""Usage: MILLISECONDS CHILD. Exits with 7 if the child timed out, and prints the seconds."""

import subprocess
import sys
import time

started = time.monotonic()
try:
    subprocess.run([sys.argv[2]], timeout=int(sys.argv[1]) / 1000, capture_output=True, check=True)
except subprocess.TimeoutExpired:
    sys.exit(7)
finally:
    print(int(time.monotonic() - started))
