// Usage: MILLISECONDS CHILD. Exits with 7 if the child timed out, and prints the seconds that passed.
import { execFile } from "node:child_process";

const started = Date.now();
execFile(process.argv[3], { timeout: Number(process.argv[2]) }, (error) => {
  console.log(Math.round((Date.now() - started) / 1000));
  process.exitCode = error?.killed ? 7 : Number(error !== null);
});
