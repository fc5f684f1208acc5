"""What the page can ask, and the answers. Both are JSON, and nothing in a question is ever run as code."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from pydantic_core import to_json

from lambdalab import engine
from lambdalab.lab import charts, editing, timeline
from lambdalab.lab.controls import MOST_SHOWN, controls_of
from lambdalab.lab.source import ScenarioSource, load, opened, shareable
from lambdalab.simulation.picture import guesses_of, picture
from lambdalab.simulation.result import Result, json_of
from lambdalab.simulation.simulate import simulate_checked
from lambdalab.simulation.stopping import Stop, check_not_stopped, stoppable
from lambdalab.simulation.summary import COLUMNS
from lambdalab.support.errors import InputError
from lambdalab.support.formats import counted, number, percent, seconds

Answer = dict[str, Any]
Progress = Callable[[float], None]

# A column of the summary, with its label and format, and the column that gives its share.
_HEADLINES: dict[str, tuple[str, Callable[[Any], str], str | None]] = {
    "requests": ("Requests", number, None),
    "failed": ("Failed", number, "failed_share"),
    "throttles": ("Throttles", number, "throttle_share"),
    "cold_starts": ("Cold starts", number, "cold_share"),
    "latency_p50_s": ("Median latency", seconds, None),
    "latency_p99_s": ("p99 latency", seconds, None),
    "peak_concurrency": ("Peak concurrency", number, None),
    "cost_usd": ("Cost in this run", lambda usd: f"${number(usd)}", None),
}
_WARM_UP = """
dependencies.db.latency_s = { kind = "lognormal", median = 0.01, p99 = 0.1 }
[functions.worker]
traffic = { kind = "poisson", rate_per_s = 10 }
trigger = { kind = "sqs" }
steps = [{ uses = "db" }]
"""


def answer(question: str, progress: Progress, stop: Stop) -> str:
    """The answer to `{"ask": NAME, "toml": ..., "files": ..., "seed": ..., ...arguments}`.

    It is `{"error": MESSAGE}` for a mistake of the reader's, and `{"stopped": true}` soon after `stop` is set.
    `progress` is called now and then during a run, with the share of the horizon that has passed.

    Examples
    --------
    >>> from threading import Event
    >>> answer('{"ask": "check", "toml": "horizon = 60"}', print, Event())
    '{"error":"horizon: unknown key \\'horizon\\'; did you mean \\'horizon_s\\'?"}'
    """
    try:
        found = stoppable(lambda: _answer(progress, **json.loads(question)), stop)
    except InputError as error:
        found = {"error": str(error)}
    except InterruptedError:
        found = {"stopped": True}
    return to_json(found, inf_nan_mode="null").decode()


def _answer(
    progress: Progress,
    ask: str,
    toml: str,
    files: Sequence[tuple[str, str]] = (),
    seed: str = "0",
    p99: str = "",
    **arguments: Any,
) -> Answer:
    source = ScenarioSource(toml, tuple((name, content) for name, content in files))
    match ask:
        case "open":
            return {"toml": opened(source.files, toml)}
        case "edit":
            return _edit(source, **arguments)
        case "check":
            return _check(source)
        case "run":
            return _run(source, _seed_of(seed), progress)
        case "timeline":
            return timeline.timeline_of(load(source).scenario, _seed_of(seed), **arguments)
    from lambdalab.lab import advice  # which takes a while to load, and which the first run need not wait for

    return {"advise": advice.advise, "headroom": advice.headroom}[ask](source, _seed_of(seed), _target_of(p99))


def warm_up() -> None:
    """Answer once. A browser optimises the engine only between calls, so a first run that was long would be slow."""
    _run(ScenarioSource(_WARM_UP), 0, lambda share: None)


def _seed_of(text: str) -> int:
    if not re.fullmatch(r"\s*-?[0-9]{1,40}\s*", text):
        raise InputError(f"seed: must be a whole number, not {text!r:.60}")
    return int(text)


def _target_of(text: str) -> float | None:
    if not text.strip():
        return None
    with suppress(ValueError):
        if 0 < (p99_s := float(text)) < math.inf:
            return p99_s
    raise InputError(f"the p99 target must be a number of seconds above 0, such as 0.5, not {text!r:.60}")


def _edit(source: ScenarioSource, edits: Sequence[tuple[editing.KeyPath, Any]]) -> Answer:
    """One edit that is refused does not lose the others."""
    refusal = None
    for _, alike in groupby(edits, key=lambda edit: edit[0]):
        *_, (path, value) = alike  # a slider sends every value that it passes
        try:
            source = source._replace(toml=editing.edited(source, path, value))
        except InputError as error:
            refusal = str(error)
    return {"toml": source.toml, "refusal": refusal}


def _check(source: ScenarioSource) -> Answer:
    """The scenario's controls and warnings, and its text for a link."""
    loaded = load(source)
    warnings = loaded.warnings
    if max(len(loaded.scenario.functions), len(loaded.scenario.dependencies)) > MOST_SHOWN:
        warnings = [*warnings, f"Only the first {MOST_SHOWN} functions and dependencies have controls and charts."]
    return controls_of(loaded) | {"warnings": warnings[-MOST_SHOWN:], "shareable": shareable(source)}


def _run(source: ScenarioSource, seed: int, progress: Progress) -> Answer:
    _, template, scenario, _ = load(source)
    period_s = charts.period_for(scenario.horizon_s)
    engine.check_size(scenario, period_s, False)

    def report(now_s: float) -> None:
        check_not_stopped()
        progress(now_s / scenario.horizon_s)

    result = simulate_checked(scenario, seed, period_s, False, report)
    totals, dependencies = result.totals(), [*scenario.dependencies][:MOST_SHOWN]
    # A function whose traffic or duration is only a stand-in has no results.
    guesses = {
        name: template.functions[name].lacking if template else dict.fromkeys(guesses_of(result, name), "")
        for name in totals
    }
    known = {name: one for name, one in totals.items() if not guesses[name]}
    is_application = template or len(scenario.nodes) > 1 or dependencies
    return {
        "said": _said(known, result.workflow_totals(), len(totals) - len(known)) if known else _said_of_none(guesses),
        "functions": [
            (name, _of_function(result, name, known[name]) if name in known else None)
            for name in [*totals][:MOST_SHOWN]
        ],
        "left_out": [(name, _why_left_out(name, guesses[name])) for name in [*totals][:MOST_SHOWN] if guesses[name]],
        "charts": [chart for name in dependencies for chart in charts.dependency_charts(result, name) if known],
        "marks": charts.marks(scenario),
        "picture": picture(result) if is_application else "",
        "summary": result._repr_html_() if known == totals else "",
        "json": json_of(result),
    }


def _why_left_out(name: str, reasons: Mapping[str, str]) -> str:
    lacking = (f"{key} ({reason})" if reason else key for key, reason in reasons.items())
    return f"{name} is not simulated. It lacks {', '.join(lacking)}."


def _said_of_none(guesses: Mapping[str, Mapping[str, str]]) -> str:
    if any("traffic" in key or "duration" in key for reasons in guesses.values() for key in reasons):
        return "Nothing is simulated yet. Fill in what is marked unknown."
    return _why_left_out(*next(iter(guesses.items())))


def _said(totals: Mapping[str, Mapping[str, Any]], workflows: Mapping[str, Mapping[str, Any]], left_out: int) -> str:
    """A run in one line, which stays in view. Failures are not added up, as a request may pass several functions."""
    name, worst = max(totals.items(), key=lambda item: item[1]["failed"])
    throttles, unfinished, double_writes = (
        sum(one[column] for one in totals.values()) for column in ("throttles", "unfinished", "double_writes")
    )
    is_alone = len(totals) == 1 and not left_out
    failed = f"{worst['failed']:,} failed{'' if is_alone else f' in {name}'} ({percent(worst['failed_share'])})"
    failed_executions = sum(one["failed"] for one in workflows.values())
    harms = {
        failed: worst["failed"],
        f"{counted(failed_executions, 'workflow execution')} failed": failed_executions,
        f"{unfinished:,} never finished": unfinished,
        f"{double_writes:,} wrote twice": double_writes,
        counted(throttles, "throttle"): throttles,
    }
    figures = [words for words, count in harms.items() if count] or ["nothing failed"]
    if is_alone:
        figures += [f"p99 {seconds(worst['latency_p99_s'])}"] if worst["succeeded"] else []
        return f"Simulated {counted(worst['requests'], 'request')}: {', '.join(figures)}."
    functions = f"{len(totals):,} of {len(totals) + left_out:,} functions" if left_out else f"{len(totals):,} functions"
    return f"Simulated {functions}: {', '.join(figures)}."


def _of_function(result: Result, name: str, summary: dict[str, Any]) -> Answer:
    headlines = [
        {
            "label": label,
            "meaning": COLUMNS[column].replace("`", ""),
            "text": formatted(summary[column]),
            "share": percent(summary[share]) if share and summary[column] else "",
        }
        for column, (label, formatted, share) in _HEADLINES.items()
    ]
    unfinished = f"Still waiting when the run stopped: {counted(summary['unfinished'], 'request')}."
    return {
        "headlines": headlines,
        "note": f"{unfinished} The latencies leave those out." if summary["unfinished"] else "",
        "charts": charts.function_charts(result, name),
        "window": timeline.window_of(result, name),
    }
