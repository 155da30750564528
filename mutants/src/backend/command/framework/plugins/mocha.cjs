// A reporter for Mocha. It also removes the tests that are not selected.
const { describe, emit, namer, selection } = require("./events.cjs");

module.exports = function Reporter(runner) {
  const [name, names] = [namer(), new Map()];
  const [files, ids] = [selection.files, selection.ids].map((it) => it && new Set(it));
  const select = (suite) => {
    suite.tests = suite.tests.filter((test) => {
      const it = name(test.file ?? "", test.titlePath());
      names.set(test, it);
      if (ids?.size === 0) emit("skipped", it);
      return (files?.has(it.file) ?? true) && (ids?.has(it.id) ?? true);
    });
    suite.suites.forEach(select);
  };
  // A retry is a copy of the test, and a test may add more tests.
  const nameOf = (test) => {
    const first = test.retriedTest?.() ?? test;
    if (!names.has(first)) names.set(first, name(test.file ?? "", test.titlePath()));
    return names.get(first);
  };
  const fail = (runnable, error) => {
    const test = runnable.type === "hook" ? runnable.ctx?.currentTest : runnable;
    if (test?.type === "test") {
      emit("failed", { ...nameOf(test), ...describe(error) });
    } else {
      emit("error", { file: runnable.file ?? "", ...describe(error) });
    }
  };
  runner.on("start", () => select(runner.suite));
  runner.on("test", (test) => emit("started", nameOf(test)));
  runner.on("pass", (test) => emit("passed", nameOf(test)));
  runner.on("pending", (test) => emit("skipped", nameOf(test)));
  runner.on("retry", fail);
  runner.on("fail", fail);
};
