// Usage: bug|fix CHILD. Exits with 7 if it lost the child's stderr.
import { spawn } from "node:child_process";

const [mode, program] = process.argv.slice(2);
const child = spawn(program, { stdio: ["ignore", "ignore", "pipe"] });
let words = "";
child.stderr.on("data", (data) => (words += data));
child.on(mode === "fix" ? "close" : "exit", () => (process.exitCode = words ? 0 : 7));
