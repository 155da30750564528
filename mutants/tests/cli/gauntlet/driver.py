"""A sound parent, but for the flaws named: driver.py CHILD plain|jsonrpc|lsp [FLAW...]"""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time

path, protocol, *flaws = sys.argv[1:]
LONGEST = 1 << 20

if "no-handlers" not in flaws:
    # The child hangs after it has sent one, and that ends every wait below.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)

child = subprocess.Popen(
    [path],
    bufsize=0,
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    stderr=subprocess.PIPE,
    start_new_session=True,
)
answers = queue.Queue()
last_words = bytearray()


def read_stderr():
    while chunk := child.stderr.read(65536):
        last_words.extend(chunk)
        del last_words[:-200]


def read_stdout():
    stream = open(child.stdout.fileno(), "rb", closefd=False)
    while line := stream.readline(-1 if "unbounded" in flaws else LONGEST):
        if protocol == "lsp" and b"Content-Length:" in line:
            stream.readline()
            receive(stream.read(int(line.split()[-1])))
        elif protocol == "jsonrpc" and b"{" in line:
            receive(line[line.index(b"{") :])
    answers.put(None)


def receive(message):
    if b'"method"' not in message:
        answers.put(message)


def send(method, **more):
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": {}, **more})
    framed = f"Content-Length: {len(body)}\r\n\r\n{body}"
    child.stdin.write((framed if protocol == "lsp" else body + "\n").encode())


def ask(method, number):
    send(method, id=number)
    if not comes_true(lambda: not answers.empty()) or (answer := answers.get()) is None:
        raise EOFError("the child did not answer")
    print(json.loads(answer))


def comes_true(condition):
    """In place of a timeout, this gives up when the journal shows that the child is stuck."""
    while not condition():
        with open(os.environ["MISFIRE_JOURNAL"]) as journal:
            if re.search('"event":"(hang|ignore|stop|close)"', journal.read()):
                return False
        if "spins" not in flaws:
            time.sleep(0.02)
    return True


def has_exited():
    return comes_true(lambda: child.poll() is not None)


readers = [threading.Thread(target=job, daemon=True) for job in (read_stderr, read_stdout)]
for reader in readers:
    reader.start()
problem = None
try:
    if protocol != "plain":
        ask("initialize", 1)
        send("initialized")
    if protocol == "lsp":
        ask("shutdown", 2)
        send("exit")
except (OSError, EOFError) as error:
    problem = repr(error)

if "keeps-stdin" not in flaws:
    child.stdin.close()
if "no-grace" in flaws or not has_exited():
    os.killpg(child.pid, signal.SIGTERM)
    if not has_exited():
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
elif child.returncode:
    problem = f"the child ended with status {child.returncode}"
    readers[0].join()

if problem and "mute" not in flaws:
    print(problem, last_words.decode(errors="replace"), file=sys.stderr)
sys.stdout.flush()
os._exit(1 if problem and "exits-0" not in flaws else 0)
