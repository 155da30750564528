// A parent on sockets. Its arguments are steps: see ../plans.rs.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { setTimeout } from "node:timers/promises";

const awaited = new Map();
let child, exited, stdout, stderr;

const write = (stream, data) => new Promise((done) => stream.write(data, done));

/** Gives a function that passes on one line of `stream`, or all of it. */
function reader(stream) {
  // With this listener, Node keeps unread output when the child exits.
  const chunks = stream.on("readable", () => {})[Symbol.asyncIterator]();
  let kept = Buffer.alloc(0);
  return async function copy(to, oneLine) {
    for (;;) {
      const end = oneLine ? kept.indexOf("\n") + 1 : 0;
      await write(to, kept.subarray(0, end || kept.length));
      kept = kept.subarray(end || kept.length);
      const next = end ? { done: true } : await chunks.next();
      if (next.done) return;
      kept = next.value;
    }
  };
}

const steps = {
  spawn(text) {
    child = spawn(process.env.MISFIRE_FIXTURE, text ? [text] : []);
    child.stdin.on("error", () => {});
    exited = once(child, "exit");
    [stdout, stderr] = [reader(child.stdout), reader(child.stderr)];
  },
  async send(text) {
    const error = await write(child.stdin, `${text}\n`);
    if (error) await write(process.stdout, `${error.code}\n`);
  },
  line: () => stdout(process.stdout, true),
  close: () => child.stdin.end(),
  signal: (name) => child.kill(`SIG${name}`),
  async await(event) {
    awaited.set(event, (awaited.get(event) ?? 0) + 1);
    const journal = () => readFileSync(process.env.MISFIRE_JOURNAL, "utf8");
    while (journal().split(`"event":"${event}"`).length <= awaited.get(event)) await setTimeout(10);
  },
  drain: () => Promise.all([stdout(process.stdout), stderr(process.stderr)]),
  async wait() {
    const [code, signal] = await exited;
    await write(process.stdout, `status ${code ?? 128 + constants.signals[signal]}\n`);
  },
};

for (const step of process.argv.slice(2)) {
  const [verb, ...text] = step.split(":");
  await steps[verb](text.join(":"));
}
process.exit();
