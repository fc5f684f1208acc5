"""The headline figures of either table."""

from typing import Any

import pandas as pd

from lambdalab.aws.invocations import COLD_KINDS, OUTCOMES


def totals(table: pd.DataFrame) -> dict[str, Any]:
    """The totals of an invocations or metrics table, ready for JSON. What the table cannot tell is None.

    `errors` includes `timeouts` and `handler_errors`; `cold_starts` includes `failed_init_cold_starts`, and leaves
    out `preinitialised`. Where only some rows can tell, a total is of those rows; but no errors among
    them is None, not 0.

    Examples
    --------
    >>> from lambdalab.io.tables import invocations_table
    >>> figures = totals(invocations_table({"duration_ms": [20.0, 30.0], "start_kind": ["cold", "warm"]}))
    >>> figures["sum_duration_ms"], figures["cold_starts"], figures["errors"]
    (50, 1, None)
    """
    return _of_metrics(table) if "period_s" in table else _of_invocations(table)


def _of_invocations(table: pd.DataFrame) -> dict[str, Any]:
    def count(column: str, *values: str) -> int | None:
        return None if len(table) and table[column].isna().all() else int(table[column].isin(values).sum())

    def failures(*outcomes: str) -> int | None:
        seen = count("outcome", *outcomes)
        return None if hidden and not seen else seen

    hidden = ("errors_hidden" in table and table["errors_hidden"].any()) or table["outcome"].isna().any()
    return {
        "kind": "logs",
        "invocations": len(table),
        "cold_starts": count("start_kind", *COLD_KINDS),
        "preinitialised": count("start_kind", "preinitialised"),
        "timeouts": count("outcome", "timeout"),
        "errors": failures(*(outcome for outcome in OUTCOMES if outcome != "success")),
        "sum_duration_ms": _number(table.duration_ms.sum(min_count=1)),
        "sum_billed_ms": _number(table.billed_ms.sum(min_count=1)),
        "environments": len(table[["function", "environment"]].dropna(subset="environment").drop_duplicates()) or None,
        "first_report_utc": _utc(table.end_s.min()),
        "handler_errors": failures("error"),
        "failed_init_cold_starts": count("start_kind", "init_retried"),
    }


def _of_metrics(table: pd.DataFrame) -> dict[str, Any]:
    known = table.reindex(columns=["Invocations", "Errors", "Throttles", "Duration", "ConcurrentExecutions"])
    sums = known.sum(min_count=1)
    return {
        "kind": "metrics",
        "invocations": _number(sums.Invocations),
        "cold_starts": None,
        "preinitialised": None,
        "timeouts": None,
        "errors": _number(sums.Errors),
        "sum_duration_ms": _number((known.Duration * known.Invocations).sum(min_count=1)),
        "sum_billed_ms": None,
        "environments": None,
        "first_report_utc": None,
        "throttles": _number(sums.Throttles),
        "max_concurrency": _number(known.ConcurrentExecutions.max()),
        "period_s": _number(table.period_s.max()),
        "datapoints": int(table.time_s.nunique()),
        "first_datapoint_utc": _utc(table.time_s.min()),
    }


def _number(value: float) -> float | None:
    if pd.isna(value):
        return None
    return int(value) if value == int(value) else round(float(value), 3)


def _utc(time_s: float) -> str | None:
    if pd.isna(time_s):
        return None
    return pd.Timestamp(round(time_s * 1e3), unit="ms").isoformat(timespec="milliseconds") + "Z"
