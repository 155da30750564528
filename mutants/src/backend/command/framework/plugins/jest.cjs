// A reporter for Jest.
const { emit, namer } = require("./events.cjs");

const describe = (output) => ({ message: output.split(/\n\s+at /)[0].trim(), output });
const titles = (test) => [...test.ancestorTitles, test.title];

module.exports = class {
  name = namer();

  // These two say which test is running, in case it never ends.
  onTestCaseStart({ path }, test) {
    emit("started", namer()(path, titles(test)));
  }

  onTestCaseResult({ path }, test) {
    emit("stopped", namer()(path, titles(test)));
  }

  onTestFileResult({ path }, { testResults, testExecError, failureMessage }) {
    for (const test of testResults) {
      const name = this.name(path, titles(test));
      if (test.status === "failed" || test.invocations > 1) {
        const [reason] = [...test.failureMessages, ...(test.retryReasons ?? [])];
        emit("failed", { ...name, ...describe(reason ?? "it passed only when it was retried") });
      } else {
        emit(test.status === "passed" ? "passed" : "skipped", name);
      }
    }
    if (testExecError) {
      const message = testExecError.message || "the test file failed to run";
      emit("error", { file: path, message, output: failureMessage ?? "" });
    }
  }
};
