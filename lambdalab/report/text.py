"""The report's wording that the terminal and the page share, and the terminal's summary."""

import math
from collections.abc import Iterator, Mapping
from itertools import groupby, islice
from typing import Any

from lambdalab.advice import wording
from lambdalab.advice.findings import Finding
from lambdalab.report.contents import NO_TIMESTAMPS, Contents
from lambdalab.support.display import TextTable, wrapped
from lambdalab.support.formats import (
    IF_AS_BUSY,
    counted,
    dollars,
    milliseconds,
    number,
    percent,
    printable,
    seconds,
    some_of,
)

MOST_FUNCTIONS = 10
MOST_IDS = 3
MOST_ALIKE = 2
FROM_LOGS_ONLY = ("timeouts", "cold_starts", "preinitialised")

COLUMNS = {
    "invocations": ("Invocations", number),
    "logged_invocations": ("Logged", number),
    "errors": ("Errors", number),
    "timeouts": ("Timeouts", number),
    "throttles": ("Throttles", number),
    "cold_starts": ("Cold starts", number),
    "preinitialised": ("Inits ahead", number),
    "duration_p50_ms": ("Median run", milliseconds),
    "duration_p99_ms": ("p99 run", milliseconds),
    "duration_max_ms": ("Longest", milliseconds),
}


def is_partial(figures: Mapping[str, Any]) -> bool:
    """Whether a function's log lacks some of the invocations that its metrics count."""
    return bool(0 < figures["logged_invocations"] < (figures["invocations"] or 0))


def is_of_part(figures: Mapping[str, Any], key: str) -> bool:
    """Whether a count is of only the logged part of a function's invocations."""
    from_log = key in FROM_LOGS_ONLY or (key == "errors" and figures.get("errors_among") != figures["invocations"])
    return from_log and figures[key] is not None and is_partial(figures)


def cell(figures: Mapping[str, Any], key: str) -> str:
    """One figure. One that a partial log gives is marked as such."""
    if key == "duration_p99_ms" and figures["duration_max_ms"] >= 0 and math.isnan(figures[key]):
        return "too few"
    return COLUMNS[key][1](figures[key]) + (" logged" if is_of_part(figures, key) else "")


def month_range(report: Contents) -> str:
    """What a month costs either way, if the input shows only part of a day."""
    if not report.month_range_usd:
        return ""
    low, high = (f"{_at_least(report)}{dollars(usd)}" for usd in report.month_range_usd)
    return f"This is part of a day: {_month(report)} costs {low} if the rest is idle, and {high} {IF_AS_BUSY}."


def _month(report: Contents) -> str:
    """Exports show no use of other services, which a scenario's bill includes."""
    return "a month" if report.simulated else "a month of Lambda and its logs alone"


def _at_least(report: Contents) -> str:
    return "at least " if report.unpriced else ""


def known_columns(rows: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Those that at least one row can fill, and that add something."""
    needless = {
        "logged_invocations": not any(is_partial(row) for row in rows.values()),
        "duration_max_ms": not any(
            row["duration_max_ms"] >= 0 and math.isnan(row["duration_p99_ms"]) for row in rows.values()
        ),
    }
    return {
        key: column
        for key, column in COLUMNS.items()
        if not needless.get(key) and any(column[1](row[key]) != "unknown" for row in rows.values())
    }


def alike(findings: list[Finding]) -> Iterator[tuple[Finding, list[Finding]]]:
    """The first finding of each kind and level, with the rest, which are shown briefly. Symptoms are left out."""
    own = (finding for finding in findings if not finding.symptom_of)
    for _, group in groupby(own, lambda finding: (finding.level, finding.cause or finding.kind)):
        first, *rest = group
        yield first, rest


def application(report: Contents) -> list[TextTable]:
    """An application's flows and dependencies."""
    flows = {"requests": "Requests", "completed": "Completed", "lost": "Lost", "unfinished": "Unfinished"}
    tables = {
        "Flows from": (
            report.flows,
            {key: (heading, number) for key, heading in flows.items()}
            | {"latency_p99_s": ("p99 to the end", seconds), "cost_usd": ("Cost", dollars)},
        ),
        "Dependency": (
            report.dependencies,
            {
                "calls": ("Calls", number),
                "refused": ("Refused", number),
                "peak_connections": ("Most connections", number),
                "utilisation": ("Busy", percent),
                "wait_p99_s": ("p99 wait", seconds),
            },
        ),
    }
    return [
        TextTable(
            [
                [title, *(heading for heading, _ in columns.values())],
                *(
                    [printable(name), *(spell(row[key]) for key, (_, spell) in columns.items())]
                    for name, row in rows.items()
                ),
            ]
        )
        for title, (rows, columns) in tables.items()
        if rows
    ]


def summary(report: Contents, verbose: bool) -> str:
    """The answer, what to do and the evidence. What cannot change the answer comes last, and only if `verbose`."""
    blocks = [wrapped(report.headline if report.simulated else f"{report.headline} {_covered(report)}", "")]
    if report.diagnosis:
        blocks.append(report.explanation.what_to_do(report.file_text))
    to_act_on = [one for one in report.findings if one.level != "note"]
    in_full = [one for one in to_act_on if verbose or one.level == to_act_on[0].level]
    blocks += [_finding(report, finding, rest) for finding, rest in alike(in_full)]
    blocks.append(_listed("Less urgent", _titles(to_act_on[len(in_full) :])))
    if report.headroom and (verbose or report.copes):
        blocks.append(wrapped(report.headroom.beyond, ""))
    if not report.has_incident:  # whose reader has other things to do
        blocks.append(wrapped(_cost(report), ""))
    blocks.append(_listed("Notes", report.caveats))
    if verbose:
        heading = [f"{report.span}:"] if report.simulated else []
        blocks.append(heading + _table(report.functions))
        blocks += [[TextTable(table.rows[: MOST_FUNCTIONS + 1]).text()] for table in application(report)]
        blocks.append(_listed("Minor findings", _titles([one for one in report.findings if one.level == "note"])))
        prices = f"Prices are for {report.prices.region}, {report.prices.date}, with no free tier."
        blocks.append(_listed("Assumptions", [prices, *report.assumptions]))
    else:
        more = ["the other findings"] if any(not one.symptom_of for one in report.findings[len(in_full) :]) else []
        blocks.append(wording.more_with_verbose([*more, "each function's figures", "the assumptions"]))
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _titles(findings: list[Finding]) -> list[str]:
    """A line for each finding, but for only the first few of a kind."""
    lines = []
    for first, rest in alike(findings):
        lines += [f"{one.function}: {one.title}." for one in (first, *rest[:MOST_ALIKE])]
        lines += [f"And {len(rest) - MOST_ALIKE:,} more like it."] if len(rest) > MOST_ALIKE else []
    return lines


def _covered(report: Contents) -> str:
    return "The exports have no timestamps." if report.span == NO_TIMESTAMPS else f"The exports cover {report.span}."


def _listed(heading: str, items: list[str]) -> list[str]:
    return [f"{heading}:", *(line for item in items for line in wrapped(f"- {item}"))] if items else []


def _finding(report: Contents, finding: Finding, rest: list[Finding]) -> list[str]:
    lines = wrapped(f"{finding.level.upper()} {finding.function}: {finding.title}", "")
    lines += wrapped(finding.evidence)
    lines += wrapped(f"Fix: {finding.fix}")
    if timeline := finding.figures.get("timeline"):  # which shows the symptoms
        lines += ["  Timeline:", *(f"    {printable(line)}" for line in timeline)]
    else:
        lines += [line for one in wording.symptoms(finding, report.findings) for line in wrapped(f"Symptom: {one}")]
    if runs := finding.figures.get("runs_by_request_id"):
        lines += wrapped(f"Request ids: {some_of(runs, MOST_IDS)}")
    lines += wrapped(f'The chapter "{finding.chapter_title}" explains it.')
    for other in rest[:MOST_ALIKE]:
        own_fix = f" {other.fix}" if other.fix != finding.fix else ""
        lines += wrapped(f"Also {other.function}: {other.title}. {other.evidence}{own_fix}")
    return lines + (wrapped(f"And {len(rest) - MOST_ALIKE:,} more like it.") if len(rest) > MOST_ALIKE else [])


def _cost(report: Contents) -> str:
    if report.bill.empty:
        return "The cost is unknown."
    month_usd = report.bill["month_usd"].sum(skipna=False)
    if report.month_range_usd:
        return month_range(report)
    if math.isnan(month_usd):
        what = "This period" if report.simulated else "For Lambda and its logs alone, this period"
        return f"{what} cost {_at_least(report)}{dollars(report.bill['cost_usd'].sum())}."
    cost = f"{_at_least(report)}{dollars(month_usd)}"
    if report.simulated:
        return f"A month at this traffic costs {cost}."
    return (
        f"For Lambda and its logs alone, a month at this traffic costs {cost}. "
        "The figures of `check` and `recommend` also count any API, queue, table and workflow."
    )


def _table(functions: Mapping[str, Mapping[str, Any]]) -> list[str]:
    columns = known_columns(functions)
    rows = [["Function", *(heading for heading, _ in columns.values())]]
    for name, figures in islice(functions.items(), MOST_FUNCTIONS):
        rows.append([printable(name), *(cell(figures, key) for key in columns)])
    lines = [TextTable(rows).text()]
    if len(functions) > MOST_FUNCTIONS:
        lines.append(f"and {counted(len(functions) - MOST_FUNCTIONS, 'quieter function')}; -o and --json give them all")
    return lines
