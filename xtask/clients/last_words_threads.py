"""Usage: bug|fix CHILD. Exits with 7 if it lost the child's stderr."""

import subprocess
import sys
import threading

mode, program = sys.argv[1:]
child = subprocess.Popen([program], stderr=subprocess.PIPE)
words: list[bytes] = []


def drain() -> None:
    assert child.stderr
    words.append(child.stderr.read())


reader = threading.Thread(target=drain)
reader.start()
child.wait()
if mode == "fix":
    reader.join()
sys.exit(0 if any(words) else 7)
