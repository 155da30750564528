"""Runs in place of `python -m unittest`."""

from __future__ import annotations

import os
import sys
import traceback
import unittest
from collections.abc import Iterator
from typing import Any

from misfire_events import FILES, IDS, emit, is_selected


def identify(test: Any) -> dict[str, str]:
    module = sys.modules.get(type(test).__module__)
    file = os.path.abspath(getattr(module, "__file__", None) or "")
    scope, _, name = test.id().rpartition(".")
    return {"file": file, "scope": scope.rpartition(".")[2], "name": name, "id": test.id()}


def is_real(test: Any) -> bool:
    """False for what stands in for a module that did not load, or for a class's set-up."""
    return isinstance(test, unittest.TestCase) and type(test).__module__ != "unittest.loader"


def report(event: str, test: Any, error: Any = None) -> None:
    fields = {}
    if error:
        message = "".join(traceback.format_exception_only(*error[:2])).strip()
        fields = {"message": message, "output": "".join(traceback.format_exception(*error))}
    if is_real(test):
        emit(event, **identify(test), **fields)
    elif error:
        emit("error", scope=test.id(), **fields)


class Result(unittest.TextTestResult):
    def startTest(self, test: Any) -> None:
        report("started", test)
        super().startTest(test)

    def addSuccess(self, test: Any) -> None:
        report("passed", test)
        super().addSuccess(test)

    def stopTest(self, test: Any) -> None:
        # This counts only if the test has neither passed nor failed.
        report("skipped", test)
        super().stopTest(test)

    def addError(self, test: Any, err: Any) -> None:
        report("failed", test, err)
        super().addError(test, err)

    def addFailure(self, test: Any, err: Any) -> None:
        report("failed", test, err)
        super().addFailure(test, err)

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            report("failed", test, err)
        super().addSubTest(test, subtest, err)

    def addUnexpectedSuccess(self, test: Any) -> None:
        emit("failed", **identify(test), message="it passed, but is expected to fail")
        super().addUnexpectedSuccess(test)


def selected(suite: Any) -> Iterator[Any]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from selected(test)
        elif not is_real(test) or is_selected(identify(test)["file"], test.id()):
            yield test
        elif IDS == set():
            report("skipped", test)


class Runner(unittest.TextTestRunner):
    resultclass = Result  # type: ignore[assignment]

    def run(self, test: Any) -> Any:
        self.failfast = False
        is_whole = (FILES, IDS) == (None, None)
        return super().run(test if is_whole else unittest.TestSuite(selected(test)))


if __name__ == "__main__":
    emit("ready")
    unittest.main(module=None, testRunner=Runner)
