"""Which function each log stream belongs to. A log that names none takes the name of its file."""

import re
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lambdalab.logs.buffers import Columns
from lambdalab.logs.streams import UNNAMED_FUNCTION, LogStreams

_ENDINGS = re.compile(r"(?i)(\.(log|txt|out|csv|tsv|jsonl?|ndjson|md)(\.\d+)?)?(\.(gz|bz2|xz|zst))*$")
_COPY = re.compile(r" ?\(\d+\)$")  # as a browser names a second download
# What tells the parts of one export apart: a number, a date, a day or a stream's id, but not a version such as v2.
_PART = re.compile(
    r"(?i)(?<![a-z\d])(?:(?:part|page|day|week|hour|stream)?[-_ ]?\(?\d+\)?|[\da-f]{32}|copy|today|yesterday"
    r"|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?)(?![a-z\d])"
)
# The end of a path that is named for a log stream, as in an export to S3.
_OF_A_STREAM = re.compile(r"([\da-f]{32}[^/\\]*([/\\][^/\\]+)?|(?<![a-z])stream[-_ ]?\d+[.\w]*)$")
_MOST_OVERLAP = 0.5  # of the shorter of two periods that are still parts of one export


class _DisjointSets:
    """Union-find over the files' numbers. A set is known by its first file. SciPy's would add 0.3 s of imports."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def __getitem__(self, file: int) -> int:
        while (parent := self._parents[file]) != file:
            self._parents[file] = self._parents[parent]
            file = parent
        return file

    def merge(self, *files: int) -> None:
        first, *others = sorted({self[file] for file in files})
        for other in others:
            self._parents[other] = first


def function_names(streams: LogStreams, reports: Columns) -> tuple[list[str], list[str]]:
    """Each stream's function, and the names that come from files.

    Files are one log if they share a stream or a report, or if they are plainly parts of one export.
    """
    logs = _DisjointSets(len(streams.paths))
    for shared in set(map(frozenset, streams.files)):
        logs.merge(*shared)
    log_of = [logs[min(shared)] for shared in streams.files]
    logged: dict[int, set[str]] = defaultdict(set)
    for stream in np.flatnonzero(np.bincount(reports["stream"])).tolist():
        logged[log_of[stream]] |= streams.functions[stream]
    given = {logs[file]: name for file, name in reversed(list(enumerate(streams.given_names))) if name}
    unnamed = {log for log in logged if log not in given and not logged[log]}
    if len(unnamed) > 1:
        rows = {"log": np.array(log_of)[reports["stream"]], "time": reports["time"], "memory": reports["memory_mb"]}
        _join_parts(logs, pd.DataFrame(rows).loc[lambda rows: rows.log.isin(unnamed)], streams.paths)
    paths: dict[int, list[Path | None]] = defaultdict(list)
    unnamed = {logs[log] for log in unnamed}
    for file, path in enumerate(streams.paths):
        if logs[file] in unnamed:
            paths[logs[file]].append(path)
    by_file = _file_names(paths)

    def name_of(stream: int) -> str:
        log, own = logs[log_of[stream]], streams.functions[stream]
        if log in by_file:
            return by_file[log]
        if log in given and (len(logged[log]) < 2 or not own):
            return given[log]
        return next(iter(names)) if len(names := own or logged[log]) == 1 else UNNAMED_FUNCTION

    return list(map(name_of, range(len(log_of)))), sorted(set(by_file.values()) - {UNNAMED_FUNCTION})


def _join_parts(logs: _DisjointSets, rows: pd.DataFrame, paths: list[Path | None]) -> None:
    """Parts are named alike, and either cover different times or are named for streams; or one runs on from another."""
    rows = rows.sort_values("time")
    groups = rows.assign(gap=rows.groupby("log").time.diff()).groupby("log")
    spans = groups.agg(start=("time", "min"), end=("time", "max"), gap=("gap", "max"), memory=("memory", "median"))
    parts: list[Any] = list(spans.sort_values("start").itertuples())
    latest: dict[str, Any] = {}
    for part in parts:
        path = str(paths[part.Index] or "")
        other = latest.setdefault(name := re.sub(r"\[.*?\]|[-_. ]", "", _PART.sub("", path)), part)
        shorter_s = min(other.end - other.start, part.end - part.start)
        if _OF_A_STREAM.search(path) or not min(other.end, part.end) - part.start > _MOST_OVERLAP * shorter_s:
            logs.merge(other.Index, part.Index)
            latest[name] = part
    for before, after in pairwise(parts):
        if before.memory == after.memory and 0 <= after.start - before.end <= np.minimum(before.gap, after.gap):
            logs.merge(before.Index, after.Index)


def _file_names(paths: dict[int, list[Path | None]]) -> dict[int, str]:
    """A log in several parts is named for what their names share."""
    names, taken = {}, Counter[str]()
    for log, parts in paths.items():
        stems = [_ENDINGS.sub("", part.name, count=1) if part else "" for part in parts]
        stems = [_COPY.sub("", stem) for stem in stems] if len(parts) > 1 else stems
        name = stems[0]
        if len(set(stems)) > 1 or (name.isdigit() and _OF_A_STREAM.search(str(parts[0]))):
            name = _PART.sub("", name).strip("-_. ") or (name if len(paths) > 1 else "")
        taken[name := name or UNNAMED_FUNCTION] += 1
        names[log] = name if taken[name] == 1 else f"{name}_{taken[name]}"
    return names
