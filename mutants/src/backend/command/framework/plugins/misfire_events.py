"""Writes the events that `events.rs` reads, and reads the selection of tests."""

from __future__ import annotations

import json
import os
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))

with open(os.path.join(FOLDER, "selection.json"), encoding="utf-8") as _file:
    _selection = json.load(_file)

# `None` selects all. With no ids, the tests are listed as skipped.
FILES = None if _selection["files"] is None else set(_selection["files"])
IDS = None if _selection["ids"] is None else set(_selection["ids"])

# Tests may replace these.
_write, _dumps = os.write, json.dumps
_path = os.path.join(FOLDER, os.environ.get("MISFIRE_EVENTS", "events-0"))
_events = os.open(_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def emit(event: str, **fields: Any) -> None:
    line = _dumps({"event": event, **fields}, ensure_ascii=False) + "\n"
    _write(_events, line.encode("utf-8", "replace"))


def is_selected(file: str, id: str) -> bool:
    return (FILES is None or file in FILES) and (IDS is None or id in IDS)
