"""Each incident as a finding, with those that only follow from it as its symptoms."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from lambdalab.advice.findings import findings, gravest_first
from lambdalab.advice.findings.data import FunctionData, ReportData
from lambdalab.observations.calm import passing
from lambdalab.observations.incidents import Figure, Incident, Move
from lambdalab.support.finding import Finding
from lambdalab.support.formats import counted, number, percent, seconds

MOST_NAMED, MOST_MOVES = 3, 8
FIGURES: dict[Figure, tuple[str, Callable[[float], str]]] = {
    "requests": ("requests", number),
    "duration_s": ("mean duration", seconds),
    "error_share": ("errors", percent),
    "throttled_share": ("throttles", percent),
    "age_s": ("oldest message", seconds),
}
_HAPPENED: dict[Figure, str] = {
    "requests": "had a spike of traffic",
    "duration_s": "slowed down",
    "error_share": "had errors",
    "throttled_share": "was throttled",
    "age_s": "fell behind",
}
_CAUSES = {
    "slow_dependency": (
        "Its traffic did not rise first, and no deployment shows at that moment. Most likely something that it calls "
        "was slow.",
        "Find what {name} calls that was slow then, and give that call a time limit. A longer timeout would only hold "
        "environments for longer.",
    ),
    "traffic_spike": (
        "The traffic rose before anything else, or with it.",
        "Find who sent it. If it can come again, make room for it, or hold it back with a queue or a throttle.",
    ),
    "deployment": (
        "New code or settings took over just then.",
        "Find what that deployment changed. Release to a small share of the traffic first, with an alarm to roll back.",
    ),
    "poison_message": (
        "One message stayed the oldest and kept failing while others went through, so most likely it was a bad one.",
        "Limit the retries, and give the trigger a dead-letter queue or a failure destination.",
    ),
}
_ALTERNATIVES: dict[Figure, str] = {
    "duration_s": "a slow dependency",
    "error_share": "a failing dependency or bad requests",
    "throttled_share": "a lowered limit or a function that is not in the exports",
    "age_s": "a paused trigger or records that the handler reports as failed",
}


def with_incidents(functions: list[FunctionData], data: ReportData) -> list[Finding]:
    """The findings of logs. One that the calm hours do not raise is a symptom, and gives no advice of its own."""
    found = findings(functions)
    if not data.incidents:
        return found
    lasting = {(one.function, one.kind): one for one in findings(data.calm) if one.level != "note"}
    causes = [
        _finding(incident, f"incidents.{index}", data.fit_command) for index, incident in enumerate(data.incidents)
    ]
    cause_of = {  # of each function: the worst incident that it had a part in
        move.function: cause.cause
        for incident, cause in sorted(zip(data.incidents, causes, strict=True), key=lambda pair: pair[1].harm)
        for move in (incident.moves if passing([incident]) else ())
    }

    def placed(one: Finding) -> Finding:
        if one.level not in ("problem", "warning") or one.function not in cause_of:
            return one
        if calm := lasting.get((one.function, one.kind)):
            return replace(calm, evidence=f"{calm.evidence} That leaves out the incidents.")
        return replace(one, level="note", fix="The incident caused it.", symptom_of=cause_of[one.function])

    return gravest_first([*causes, *map(placed, found)])


def as_dict(incident: Incident) -> dict[str, Any]:
    """For the JSON."""
    return {
        "start_utc": _utc(incident.start_s),
        "end_utc": _utc(incident.end_s),
        "recovered_utc": _utc(incident.recovered_s),
        "is_over": incident.is_over,
        "function": incident.first.function,
        "metric": incident.metric_of(incident.first),
        "affected": list(incident.affected),
        "cause": incident.cause,
        "limit": incident.limit,
        "errors": {name: incident.count(name, "errors") for name in incident.affected},
        "throttles": {name: incident.count(name, "throttles") for name in incident.affected},
        "timeline": [
            {
                "start_utc": _utc(incident.grid.time_s(move.run.start)),
                "end_utc": _utc(incident.grid.time_s(move.run.stop)),
                "function": move.function,
                "metric": incident.metric_of(move),
                "usual": move.usual,
                "level": move.level,
            }
            for move in incident.moves
        ],
    }


def _finding(incident: Incident, path: str, fit_command: str) -> Finding:
    first = incident.first
    until = f"to {clock(incident.end_s, incident)} UTC" if incident.is_over else "UTC until the exports end"
    title = f"It {_HAPPENED[first.figure]} from {_utc(incident.start_s):%d %b %H:%M} {until}"
    if others := [name for name in incident.affected if name != first.function]:
        title += f", and {others[0] if len(others) == 1 else counted(len(others), 'other function')} suffered too"
    why, fix = _CAUSES[incident.cause] if incident.cause else _open_cause(incident)
    fix = fix.format(name=first.function)
    if passing([incident]):
        fix += (
            f" To see which settings would have prevented the harm, replay it: `{fit_command} -o app.toml`, and then "
            "`lambdalab report app.toml`."
        )
    lines = [f"{span(move, incident)}  {move.function}: {change(move, incident)}" for move in incident.moves]
    more_lines = [f"and {len(lines) - MOST_MOVES:,} more, which --json lists"] * (len(lines) > MOST_MOVES)
    failures = sum(incident.count(name, kind) or 0 for name in incident.affected for kind in ("errors", "throttles"))
    attempts = sum(np.nansum([own.invocations, own.throttles]) for own in incident.signals.values())
    return Finding(
        first.function,
        "incident",
        "problem",
        title,
        " ".join([why, *_limit(incident), *_harm(incident)]),
        fix,
        "incident",
        {"timeline": lines[:MOST_MOVES] + more_lines},
        harm=float(failures / max(attempts, 1)),
        cause=path,
    )


def _open_cause(incident: Incident) -> tuple[str, str]:
    """The evidence and the fix, where the exports do not tell the cause."""
    alternatives = _ALTERNATIVES[incident.first.figure]
    if incident.was_deployed is None:
        why = f"The exports cannot tell a deployment from {alternatives}, since the log holds too little of that time."
        return why, "See whether {name} was deployed then, and read its own messages of that time."
    why = f"No deployment shows at that moment. The cause may have been {alternatives}."
    return why, "Read the messages that {name} logged then, and see what changed around it."


def _limit(incident: Incident) -> Iterator[str]:
    if incident.limit == "account.concurrency":
        yield "It filled the account's concurrency, which the functions share."
    elif incident.limit:
        yield f"{incident.limit.removesuffix('.reserved')} met its reserved concurrency."
    elif any(move.figure == "throttled_share" for move in incident.moves):
        yield "The exports do not show which limit throttled it."
    elif all(incident.count(name, "throttles") is None for name in incident.signals):
        yield "Other functions may have been throttled; export the Throttles metric to see."


def _harm(incident: Incident) -> Iterator[str]:
    for name in incident.affected[: MOST_NAMED + 1]:
        counts = ((incident.count(name, "errors"), "error"), (incident.count(name, "throttles"), "throttle"))
        if harm := " and ".join(counted(count, what) for count, what in counts if count):
            yield f"{name} had {harm}."


def change(move: Move, incident: Incident) -> str:
    """As in "mean duration 18 s, usually 340 ms"."""
    label, spell = FIGURES[move.figure]
    each = f" in {seconds(incident.grid.period_s)}" if move.figure == "requests" else ""
    return f"{label} {spell(move.level)}{each}, usually {spell(move.usual)}"


def span(move: Move, incident: Incident) -> str:
    return " to ".join(clock(incident.grid.time_s(period), incident) for period in (move.run.start, move.run.stop))


def clock(time_s: float, incident: Incident) -> str:
    """With the date, if that is not the one on which the incident began."""
    time = _utc(time_s)
    return f"{time:%H:%M}" if time.date() == _utc(incident.start_s).date() else f"{time:%d %b %H:%M}"


def _utc(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)
