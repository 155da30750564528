// @ts-check
// The code under test: it runs a tool, and says why the tool failed.

import { spawn } from "node:child_process";
import { once } from "node:events";

/**
 * @param {string} program
 * @returns {Promise<string>} what it printed
 */
export async function runTool(program) {
  const child = spawn(program, { stdio: ["ignore", "pipe", "pipe"] });
  let stdout = "";
  let stderr = "";
  // Decoding each chunk alone would corrupt a character that spans two chunks.
  child.stdout.setEncoding("utf8").on("data", (text) => (stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (stderr += text));
  const [code, signal] = await once(child, "close");
  if (code !== 0) {
    throw new Error(`${program} ended with ${signal ?? code}: ${stderr}`);
  }
  return stdout;
}
