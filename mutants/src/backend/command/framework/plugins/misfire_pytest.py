"""The plugin that `pytest -p misfire_pytest` loads."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from misfire_events import FILES, IDS, emit, is_selected


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Iterator[None]:
    emit("ready")
    # pytest-cov would slow each run, and fail it for low coverage.
    early_config.known_args_namespace.cov_source = []
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    option = config.option
    option.maxfail, option.continue_on_collection_errors = 0, True
    option.lf = option.failedfirst = option.stepwise = option.stepwise_skip = False
    if (FILES, IDS) != (None, None) and hasattr(option, "numprocesses"):
        option.numprocesses = 0
    yield


def pytest_configure(config: Any) -> None:
    # A worker of pytest-xdist sends its reports to the main process.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Reporter(config.rootpath))


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    if FILES is None or collection_path.name == "__init__.py":
        return None
    path = str(collection_path)
    return None if any(file == path or file.startswith(path + os.sep) for file in FILES) else True


class Reporter:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.skipped: set[str] = set()

    def file(self, nodeid: str) -> str:
        return os.path.normpath(self.root / nodeid.split("::")[0])

    def emit(self, event: str, nodeid: str, **fields: str) -> None:
        path, bracket, parameters = nodeid.partition("[")
        if "::" not in path:
            path, bracket, parameters = nodeid, "", ""
        *scopes, name = path.split("::")
        fields.update(scope="::".join(scopes[1:]), name=name + bracket + parameters)
        emit(event, file=self.file(nodeid), id=nodeid, **fields)

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        for item in items if IDS == set() else []:
            self.emit("skipped", item.nodeid)
        items[:] = [item for item in items if is_selected(self.file(item.nodeid), item.nodeid)]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            emit("error", file=self.file(report.nodeid), **describe(report))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.emit("started", nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        # pytest-rerunfailures calls a failed try "rerun".
        if report.outcome in ("failed", "rerun"):
            self.emit("failed", report.nodeid, **describe(report))
        elif report.skipped and not hasattr(report, "context"):  # A subtest has a context.
            self.skipped.add(report.nodeid)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.emit("skipped" if nodeid in self.skipped else "passed", nodeid)


def describe(report: Any) -> dict[str, str]:
    output = report.longreprtext
    crash = getattr(report.longrepr, "reprcrash", None)
    last_line = output.rstrip().rpartition("\n")[2]
    if last_line.startswith("E "):
        last_line = last_line[1:].strip()
    return {"message": crash.message if crash else last_line, "output": output}
