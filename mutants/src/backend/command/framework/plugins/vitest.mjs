// A reporter for vitest. It cannot say which test is running, since vitest sends that news late.
import events from "./events.cjs";

const { describe, emit, namer } = events;

export default class {
  name = namer();
  reported = new Set();

  onInit(vitest) {
    // A snapshot that one run writes would decide the next.
    vitest.config.snapshotOptions.updateSnapshot = "none";
  }

  onTestModuleEnd(module) {
    this.file(module.task);
  }

  onTestRunEnd(modules, errors) {
    const files = modules.map((module) => module.task);
    this.onFinished(files, errors);
  }

  // Before version 3, this is the only hook that has the results.
  onFinished(files = [], errors = []) {
    files.forEach((file) => this.file(file));
    errors.forEach((error) => emit("error", describe(error)));
  }

  file(task) {
    if (!this.reported.has(task.id)) {
      this.reported.add(task.id);
      this.task(task, task.filepath, task.projectName ?? "", []);
    }
  }

  task({ tasks, result }, file, scope, titles) {
    const [error] = result?.errors ?? [];
    if (tasks) {
      if (error) emit("error", { file, ...describe(error) });
      tasks.forEach((child) => this.task(child, file, scope, [...titles, child.name]));
      return;
    }
    const name = { ...this.name(`${scope}\0${file}`, titles), file, scope };
    if (result?.state === "fail" || result?.retryCount > 0) {
      emit("failed", { ...name, ...describe(error) });
    } else {
      emit(result?.state === "pass" ? "passed" : "skipped", name);
    }
  }
}
