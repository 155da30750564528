// @ts-check
// Run with `node --test`. `misfire` must be on PATH.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { runTool } from "./run-tool.mjs";

/**
 * @param {import("node:test").TestContext} t
 * @param {string} plan
 * @returns {string} the fixture's path
 */
function fixture(t, plan) {
  const folder = mkdtempSync(join(tmpdir(), "fixture-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const path = join(folder, "tool");
  execFileSync("misfire", ["fixture", path, "--plan", plan]);
  return path;
}

/**
 * @param {string} path
 * @returns {{actor: string, event: string, detail: string}[]}
 */
function journal(path) {
  const lines = readFileSync(`${path}.journal`, "utf8").trimEnd().split("\n");
  return lines.map((line) => JSON.parse(line));
}

test("reads a character that arrives in two parts", async (t) => {
  const plan = String.raw`on start: write stdout "caf\xc3", wait consumed stdout, write stdout "\xa9"`;
  assert.equal(await runTool(fixture(t, plan)), "café");
});

test("reports a crash with its last words", async (t) => {
  const tool = fixture(t, 'on start: write stderr "bad token", crash');
  await assert.rejects(runTool(tool), /SIGSEGV: bad token/);
  assert.equal(journal(tool).at(-1)?.detail, "crash SEGV");
});
