"""Growth that needs a new key on each call, such as a cache or a file for each user."""

import re
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

from lambdalab.local.environment import Invocation
from lambdalab.local.probing.answers import Path
from lambdalab.local.probing.result import shortened
from lambdalab.local.probing.runner import FLOORS, LONG_RUN_CALLS, MAX_CALLS, Runner, WarmRun, exhausted, run_warm
from lambdalab.local.probing.variants import renewed, value_paths

CHECK = "growth with new keys"
_MOST_TRIED_ALONE, _BUDGET_MS = 40, 20_000  # further values are changed together
_CALLS_EACH = 3
# A field of such a name takes only a few values, so what is kept for each of them has a bound.
_FEW_VALUES = re.compile(
    r"(region|method|type|kind|action|operation|status|level|lang|language|locale|currency|country|timezone|format"
    r"|stage|version|source|sourcearn|table|table_?name|model|model_?name)$",
    re.IGNORECASE,
)


def key_paths(event: Any) -> list[Path]:
    """The places in an event that may hold a key."""
    return [path for path in value_paths(event) if not (path and _FEW_VALUES.search(str(path[-1])))]


def run_with_new_keys(runner: Runner, events: list[Any], warm: WarmRun) -> WarmRun | None:
    """A run in which the values that make anything grow are new on every call; None if no value does."""
    affordable = int(_BUDGET_MS / (_CALLS_EACH * warm.calls[-1].duration_ms + 1))
    alone = min(affordable, _MOST_TRIED_ALONE) // len(events)
    growing: list[tuple[Any, list[Path]]] = []
    rejected: dict[str, None] = {}
    numbers = count(1)
    with runner.environment() as environment:
        for event in filter(key_paths, events):
            paths, found = key_paths(event), []
            refused_anyway = _is_refused(runner.call(environment, event, {"memory": False}, warm.extra_s)[0])
            for group in filter(None, [*([path] for path in paths[:alone]), paths[alone:]]):
                tried = WarmRun(extra_s=warm.extra_s)
                for _ in range(_CALLS_EACH):
                    tried.serve(runner, environment, renewed(event, group, next(numbers)), {"memory": True})
                last = tried.calls[-1]
                ran_out = exhausted(last) or last.outcome == "out_of_memory"
                if ran_out or _rose(tried):
                    found += group
                if all(map(_is_refused, tried.calls)) and not (refused_anyway or ran_out):
                    rejected[_name(group[0])] = None
            growing += [(event, found)] if found else []
    if len(rejected) == len({_name(path) for event in events for path in key_paths(event)}):
        runner.skip(CHECK, "the handler rejects new values")
    elif rejected:
        names = shortened(", ".join(rejected))
        note = f"the handler rejects new values of {names}; to test it, give a second event with another value"
        runner.notes[note] = None
    if not growing:
        return None
    if runner.calls + LONG_RUN_CALLS >= MAX_CALLS:
        runner.skip(CHECK, f"it would pass the cap of {MAX_CALLS:,} calls")
        return None

    def new_events() -> Iterator[Any]:
        while True:
            yield from (renewed(event, paths, next(numbers)) for event, paths in growing)

    with runner.environment() as environment:
        result = run_warm(runner, environment, new_events(), len(growing), LONG_RUN_CALLS)
    result.new_keys = list(dict.fromkeys(_name(path) for _, paths in growing for path in paths))
    return result


def _rose(run: WarmRun) -> bool:
    rises = {name: [later - earlier for earlier, later in pairwise(used)] for name, used in run.used.items()}
    return any(rises[name] and min(rises[name]) >= FLOORS[name] / 2 for name in rises)


def _is_refused(call: Invocation) -> bool:
    code = call.response.get("statusCode") if isinstance(call.response, dict) else None
    return bool(call.error) or (isinstance(code, int) and code >= 400)


def _name(path: Path) -> str:
    return ".".join(map(str, path)) or "the event"
