"""An invocations table, written as the log that Lambda would have left."""

import hashlib
import os
import re
from collections.abc import Iterator
from string import Formatter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

from lambdalab.aws import log_lines
from lambdalab.aws.limits import MIN_MEMORY_MB
from lambdalab.io.output import check_output
from lambdalab.support.errors import InputError

AHEAD_S = 120.0  # how long before its first invocation an init done ahead is shown to end

_RUNTIME = "Runtime Version: python:3.13.v71\tRuntime Version ARN: arn:aws:lambda:eu-west-1::runtime:" + "0" * 64
_TRACEBACK = '[ERROR] RuntimeError: simulated\nTraceback (most recent call last):\n  File "/var/task/app.py", line 1'
_STATUSES = {
    "timeout": log_lines.TIMEOUT_STATUS,
    "crash": log_lines.ERROR_STATUS.format(error_type="Runtime.ExitError"),
    "out_of_memory": log_lines.ERROR_STATUS.format(error_type="Runtime.OutOfMemory"),
}
_CHUNK_LINES = 200_000
_FUNCTION_DIGITS = 12  # the end of a request id stands for its function, so that logs written apart share no id


def write_log(
    invocations: pd.DataFrame, path: str | os.PathLike[str], start: str = "2027-01-04", *, force: bool = False
) -> None:
    """Write invocations as ``aws logs tail`` would print them, so that `read_logs` gives them back.

    Parameters
    ----------
    invocations
        The invocations table, with times counted from 0. A log holds times to the millisecond and durations to a
        hundredth of one. Environments get stream names, and request ids that are not UUIDs get such. A report must
        state the memory used: where that is unknown it says 0 MB, which is read back as unknown.
    path
        The file to write, packed if its name ends in ``.gz``.
    start
        The date and time, in UTC, of time 0.
    force
        Replace a file that is not an earlier log of a simulation.

    Examples
    --------
    >>> import tempfile
    >>> from lambdalab.logs import read_logs
    >>> from lambdalab.io.tables import invocations_table
    >>> table = invocations_table({"function": ["api"], "start_s": [0.0], "end_s": [0.25], "duration_ms": [250.0]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_log(table, f"{folder}/api.log.gz")
    ...     read_logs(folder)[["function", "duration_ms"]]
      function  duration_ms
    0      api        250.0
    """
    if invocations[["start_s", "end_s", "duration_ms"]].isna().any(axis=None):
        raise InputError(
            "a log needs start_s, end_s and duration_ms for every invocation; drop the rows that lack them"
        )
    try:
        zero_s = pd.Timestamp(start).timestamp()
    except ValueError:
        raise InputError(f"start: {start!r} is not a date; write it as 2027-01-04 or 2027-01-04T09:30") from None
    # Every simulated log starts with a made-up request id that begins alike.
    first_id = _request_ids(pd.Series(["first"]), pd.Series(["function"]))[0].as_py()[:-_FUNCTION_DIGITS]
    check_output(path, (), force, re.compile(first_id.encode()))
    try:
        with xopen(os.fspath(path), "wb", threads=0) as file:
            file.writelines(log_blocks(invocations, zero_s))
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}); choose another place") from None


def log_blocks(invocations: pd.DataFrame, zero_s: float) -> Iterator[pa.Buffer]:
    """The bytes of the log, some lines at a time. `zero_s` is the Unix time of time 0."""
    rows = invocations.sort_values("start_s", kind="stable", ignore_index=True)
    for lines in _lines(rows, zero_s) if len(rows) else ():
        _, offsets, text = lines.buffers()
        yield text[: np.frombuffer(offsets, np.int64)[len(lines)]]


def _lines(rows: pd.DataFrame, zero_s: float) -> Iterator[pa.Array]:
    """The log in time order, some lines at a time."""
    kind, provisioned = rows.start_kind, rows.provisioned.fillna(False).to_numpy(bool)
    start_s, end_s = rows.start_s.to_numpy() + zero_s, rows.end_s.to_numpy() + zero_s
    init_s = rows.init_ms.fillna(0).to_numpy() / 1e3
    environments = (
        rows.groupby(["function", "environment"], observed=True, dropna=False, sort=False).ngroup().to_numpy()
    )
    firsts = np.unique(environments, return_index=True)[1]
    waited, restored, retried = (
        kind.isin(k).to_numpy() for k in (["cold", "restored"], ["restored"], ["init_retried"])
    )
    held = provisioned & np.isin(np.arange(len(rows)), firsts)
    ahead = (kind == "preinitialised").to_numpy() | held
    invoked_s = np.minimum(start_s + np.where(waited | retried, init_s, 0), end_s)
    init_began_s = np.where(ahead, start_s - init_s - AHEAD_S, start_s)
    streams, versions = _streams(rows.iloc[firsts], init_began_s[firsts], set(rows.function[provisioned]))
    statuses = _strings([_STATUSES.get(outcome, "") for outcome in rows.outcome.cat.categories] + [""])
    fields = {
        "request_id": _request_ids(rows.request_id, rows.function),
        "version": versions.take(environments),
        "init_ms": 1e3 * init_s,
        "duration_ms": rows.duration_ms.to_numpy(),
        "billed_ms": rows.billed_ms.fillna(np.ceil(rows.duration_ms)).to_numpy(),
        "memory_mb": rows.memory_mb.fillna(MIN_MEMORY_MB).to_numpy(),
        "memory_used_mb": rows.memory_used_mb.fillna(0).to_numpy(),
        "status": statuses.take(rows.outcome.cat.codes.to_numpy() % len(statuses)),
    }
    everyone, shows_init = np.ones(len(rows), bool), kind.isin(["cold", "preinitialised"]).to_numpy()
    # Each kind of line: the rows that have one, its time, and its text. Lines of one moment keep this order.
    events = [
        ((waited & ~restored) | retried | ahead, init_began_s, f"INIT_START {_RUNTIME}"),
        (restored, start_s, f"RESTORE_START {_RUNTIME}"),
        (held, start_s - AHEAD_S, log_lines.INIT_REPORT),
        (restored, invoked_s, log_lines.RESTORE_REPORT),
        (retried, invoked_s, log_lines.INIT_REPORT + log_lines.PHASE.format(phase="init") + log_lines.TIMEOUT_STATUS),
        (everyone, invoked_s, log_lines.START),
        ((rows.outcome == "error").to_numpy(), end_s, _TRACEBACK),
        (everyone, end_s, log_lines.END),
        (~shows_init & ~restored, end_s, log_lines.REPORT + "{status}"),
        (shows_init, end_s, log_lines.REPORT + log_lines.INIT_DURATION + "{status}"),
        (restored, end_s, log_lines.REPORT + log_lines.RESTORE_DURATION + "{status}"),
    ]
    row = np.concatenate([np.flatnonzero(has) for has, _, _ in events])
    event = np.repeat(np.arange(len(events)), [has.sum() for has, _, _ in events])
    time_ms = np.round(np.concatenate([time_s[has] for has, time_s, _ in events]) * 1e3).astype(np.int64)
    order = np.lexsort([row, time_ms])
    for chunk in np.array_split(order, len(order) // _CHUNK_LINES + 1):
        texts, places = [], []
        for index, (_, _, template) in enumerate(events):
            places.append(np.flatnonzero(event[chunk] == index))
            at, times = row[chunk[places[-1]]], pa.array(time_ms[chunk[places[-1]]], pa.timestamp("ms"))
            stamps = pc.binary_replace_slice(times.cast(pa.large_string()), 10, 11, "T")
            texts.append(
                _join(stamps, "000+00:00 ", streams.take(environments[at]), " ", *_filled(template, fields, at), "\n")
            )
        yield pa.concat_arrays(texts).take(np.argsort(np.concatenate(places), kind="stable"))


def _filled(template: str, fields: dict[str, Any], rows: np.ndarray) -> Iterator[Any]:
    """`str.format` for many rows at once: the parts of their lines."""
    for text, name, spec, _ in Formatter().parse(template):
        yield text
        if name:
            values = fields[name].take(rows)
            yield _fixed(values) if spec == ".2f" else _whole(values) if spec else values


def _streams(firsts: pd.DataFrame, began_s: np.ndarray, provisioned: set[str]) -> tuple[pa.Array, pa.Array]:
    """Each environment's stream name and version."""
    streams, versions = [], []
    days = pd.to_datetime(began_s, unit="s").strftime("%Y/%m/%d")
    for day, function, version, environment in zip(
        days, firsts.function, firsts.version, firsts.environment, strict=True
    ):
        name = "" if pd.isna(function) else str(function)
        if not re.fullmatch(r"[\w.-]*", name, re.ASCII):
            raise InputError(f"{name!r} cannot stand in a stream's name; use only letters, digits, - and _")
        versions.append(str(version) if pd.notna(version) else "1" if function in provisioned else "$LATEST")
        digest = hashlib.blake2b(f"{name} {environment}".encode(), digest_size=16).hexdigest()
        streams.append(f"{day}/{name}[{versions[-1]}]{digest}")
    return _strings(streams), _strings(versions)


def _request_ids(given: pd.Series, functions: pd.Series) -> pa.Array:
    """UUIDs that are equal where one function's given ids are."""
    codes, _ = pd.factorize(given)
    owners, names = pd.factorize(functions, use_na_sentinel=False)
    codes, _ = pd.factorize(np.where(codes < 0, -1 - np.arange(len(given)), codes + len(given) * owners))
    digits = np.frombuffer(b"0123456789abcdef", np.uint8)[
        np.random.default_rng(0).integers(16, size=(codes.max() + 1, 36), dtype=np.uint8)
    ]
    digits[:, [8, 13, 18, 23]], digits[:, 14] = ord("-"), ord("4")
    endings = [hashlib.sha256(str(name).encode()).hexdigest()[:_FUNCTION_DIGITS].encode() for name in names]
    ids = digits[codes]
    ids[:, -_FUNCTION_DIGITS:] = np.array([list(ending) for ending in endings], np.uint8)[owners]
    made = pa.LargeStringArray.from_buffers(len(ids), pa.py_buffer(36 * np.arange(len(ids) + 1)), pa.py_buffer(ids))
    return pc.if_else(given.str.fullmatch(r"[0-9a-f-]{36}").to_numpy(bool), _strings(given), made)


def _strings(values: Any) -> pa.Array:
    array = pa.array(values, pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _join(*parts: Any) -> pa.Array:
    typed = [pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*typed)


def _whole(values: np.ndarray) -> pa.Array:
    return pa.array(np.round(values).astype(np.int64)).cast(pa.large_string())


def _fixed(values: np.ndarray) -> pa.Array:
    """With two decimals."""
    units, hundredths = np.divmod(np.round(values * 100), 100)
    return _join(_whole(units), ".", pc.ascii_lpad(_whole(hundredths), 2, "0"))
