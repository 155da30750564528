// Writes the events that `events.rs` reads, and reads the selection of tests.
const { openSync, writeSync } = require("node:fs");
const { join } = require("node:path");

const selection = require("./selection.json");
const events = openSync(join(__dirname, process.env.MISFIRE_EVENTS ?? "events-0"), "a");
// Tests may replace it.
const { stringify } = JSON;

function emit(event, fields) {
  // Half of a surrogate pair is not valid in UTF-8.
  const wellFormed = (_, it) => (typeof it === "string" ? Buffer.from(it).toString() : it);
  writeSync(events, stringify({ event, ...fields }, wellFormed) + "\n");
}

// A regular expression for a test's full name. Runners join the titles with " " or " > ".
function pattern(titles) {
  return titles.map((it) => it.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join(" (?:> )?") + "$";
}

// Returns a function that names each test in turn. A title that a file repeats gets a number.
function namer() {
  const uses = new Map();
  return (file, titles) => {
    const title = titles.join(" ");
    const use = (uses.get(`${file}\0${title}`) ?? 0) + 1;
    uses.set(`${file}\0${title}`, use);
    return { file, name: use > 1 ? `${title} (${use})` : title, id: pattern(titles) };
  };
}

function describe(error) {
  const text = String(error?.message ?? error ?? "it failed");
  const message = error?.name ? `${error.name}: ${text}` : text;
  return { message, output: String(error?.stack ?? "") };
}

emit("ready");
module.exports = { describe, emit, namer, pattern, selection };
