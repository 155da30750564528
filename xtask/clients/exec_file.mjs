// @ts-check
// Runs the program that the argument names with `child_process.execFile`, and a timeout.

import { execFile } from "node:child_process";

const child = execFile(process.argv[2], { timeout: 10_000 }, (error, stdout) => {
  if (error) {
    console.error(`error: ${error.message.slice(0, 1000)}`);
    process.exit(1);
  }
  console.log(stdout);
});
child.stdin?.end();
