"""Limits on a template's size, as it is written and as it expands."""

import json
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from lambdalab.io.opening import whole_text
from lambdalab.support.errors import InputError

MAX_FILE_MB = 5  # CloudFormation itself takes 1 MB
MAX_JSON_MB = 200  # of what a tool writes about a whole application: a plan, or a manifest
MAX_VALUES = 500_000
MAX_DEPTH = 100
_LETTERS_PER_VALUE = 50

OPENED: ContextVar[list[Path]] = ContextVar("opened")  # while it is set, the files that are read
DRAFTS: ContextVar[dict[Path, str]] = ContextVar("drafts")  # while it is set, texts to read in place of these files


class Budget:
    """Stops a small file that expands without end, through aliases, loops or texts that double."""

    def __init__(self, path: Path) -> None:
        self._path, self._left = path, float(MAX_VALUES)

    def spend(self, values: float = 1, letters: int = 0) -> None:
        self._left -= values + letters / _LETTERS_PER_VALUE
        if self._left < 0:
            raise InputError(f"{self._path}: expands past the limit of {MAX_VALUES:,} values; split it")

    def weigh(self, value: Any) -> Any:
        """Pay for a value as if nothing in it were shared."""
        self.spend(1, len(value) if isinstance(value, str) else 0)
        for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            self.weigh(item)
        return value


def file_text(path: Path, most_mb: int = MAX_FILE_MB) -> str:
    if (drafts := DRAFTS.get(None)) and path.resolve() in drafts:
        return drafts[path.resolve()]
    try:
        text = whole_text(path, most_mb, "split the template")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if (opened := OPENED.get(None)) is not None:
        opened.append(path)
    return text


def read_json(path: Path) -> Any:
    try:
        return json.loads(file_text(path, MAX_JSON_MB))
    except json.JSONDecodeError as error:  # its own message quotes nothing of the file
        raise InputError(f"{path}:{error.lineno}: is not valid JSON: {error.msg}; write it again") from None
