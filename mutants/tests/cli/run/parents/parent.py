"""A parent on pipes. Its arguments are steps: see ../plans.rs."""

import collections
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

awaited = collections.Counter()
out = sys.stdout.buffer
for step in sys.argv[1:]:
    verb, _, text = step.partition(":")
    if verb == "spawn":
        command = [os.environ["MISFIRE_FIXTURE"], *text.split()]
        pipe = subprocess.PIPE
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
    elif verb == "send":
        try:
            os.write(child.stdin.fileno(), f"{text}\n".encode())
        except BrokenPipeError:
            out.write(b"EPIPE\n")
    elif verb == "line":
        out.write(child.stdout.readline())
    elif verb == "close":
        child.stdin.close()
    elif verb == "signal":
        child.send_signal(signal.Signals[f"SIG{text}"])
    elif verb == "await":
        awaited[text] += 1
        journal = Path(os.environ["MISFIRE_JOURNAL"])
        while journal.read_bytes().count(f'"event":"{text}"'.encode()) < awaited[text]:
            time.sleep(0.01)
    elif verb == "drain":
        errors = threading.Thread(target=shutil.copyfileobj, args=(child.stderr, sys.stderr.buffer))
        errors.start()
        shutil.copyfileobj(child.stdout, out)
        errors.join()
    elif verb == "wait":
        status = child.wait()
        out.write(f"status {status if status >= 0 else 128 - status}\n".encode())
    else:
        sys.exit(f"unknown step {step}")
