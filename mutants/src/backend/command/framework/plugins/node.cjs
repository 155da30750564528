// A reporter for `node --test`. A test with subtests is one test.
const { resolve } = require("node:path");
const { describe, emit, namer, pattern } = require("./events.cjs");

const name = namer();
const isFiltered = process.execArgv.some((it) => /^--test-(name-pattern|only)/.test(it));

// The error of the test itself, or else of a subtest. A cancelled test has not run.
function causeOf({ details: { error }, todo, children }) {
  if (!error || todo || error.failureType === "cancelledByParent") return undefined;
  if (error.failureType !== "subtestsFailed") return error.cause ?? error;
  return children.map(causeOf).find(Boolean) ?? error;
}

function report(test, outer) {
  const { file = "", details, children } = test;
  const [titles, cause] = [[...outer, test.name], causeOf(test)];
  if (details.type === "suite") {
    if (cause && details.error.failureType !== "subtestsFailed") {
      emit("error", { file, ...describe(cause) });
    }
    children.forEach((child) => report(child, titles));
    return;
  }
  const it = { ...name(file, titles), id: pattern([test.name]) };
  if (cause) {
    emit("failed", { ...it, ...describe(cause) });
  } else {
    emit(test.skip || test.todo || details.error ? "skipped" : "passed", it);
  }
}

// Node reports a file as a test if it has no tests, or fails outside them.
function reportFile({ file, details }, output) {
  const [message = "the test file failed"] = /^\w*Error\b.*/m.exec(output) ?? [];
  const script = { file, name: "(script)" };
  if (!details.error) {
    emit(isFiltered ? "skipped" : "passed", script);
  } else if (message.includes("[ERR_ASSERTION]")) {
    emit("failed", { ...script, message, output });
  } else {
    emit("error", { file, message, output });
  }
}

module.exports = async function* (events) {
  // By depth, the tests whose parent has not ended yet.
  const ended = [];
  const stderr = new Map();
  for await (const { type, data } of events) {
    if (type === "test:stderr") {
      stderr.set(resolve(data.file), (stderr.get(resolve(data.file)) ?? "") + data.message);
    } else if (type === "test:pass" || type === "test:fail") {
      const test = { ...data, children: ended.splice(data.nesting + 1)[0] ?? [] };
      if (data.nesting > 0) {
        (ended[data.nesting] ??= []).push(test);
      } else if (resolve(data.name) === data.file) {
        reportFile(test, stderr.get(data.file) ?? "");
      } else {
        report(test, []);
      }
    } else if (type === "test:diagnostic" && /^(Error|Warning): .* activity/.test(data.message)) {
      emit("error", { message: data.message });
    }
  }
  yield "";
};
