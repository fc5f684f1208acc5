"""What befalls a scenario during a run, in words: its outages, changes and deployments. Figures mark them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from lambdalab.model.changes import Change, is_multiple
from lambdalab.model.scenario import Scenario
from lambdalab.support.formats import number, seconds


class Event(NamedTuple):
    """`owner` is a path such as "dependencies.db". `until_s` is infinite for a change that lasts."""

    owner: str
    what: str
    at_s: float
    until_s: float

    @property
    def when(self) -> str:
        if self.until_s == self.at_s:
            return f"at {self.at_s:,.10g} s"
        return f"from {self.at_s:,.10g} s" + (f" to {self.until_s:,.10g} s" if self.until_s < math.inf else " on")


def events_of(scenario: Scenario) -> list[Event]:
    """In order of time."""
    return sorted(_events(scenario), key=lambda event: event.at_s)


def _events(scenario: Scenario) -> Iterator[Event]:
    for name, dependency in scenario.dependencies.items():
        yield from (Event(f"dependencies.{name}", "is down", one.start_s, one.end_s) for one in dependency.outages)
    for name, node in scenario.nodes.items():
        for step in node.steps:
            what = f"cannot reach {step.name or step.uses or step.calls or 'what it calls'}"
            yield from (Event(scenario.owner_of(name), what, one.start_s, one.end_s) for one in step.outages)
    for name, function in scenario.functions.items():
        yield from (Event(f"functions.{name}", "is deployed", at_s, at_s) for at_s in function.deploy_at_s)
    for change in scenario.changes:
        yield from events_of_change(scenario, change)


def events_of_change(scenario: Scenario, change: Change) -> Iterator[Event]:
    """One for each setting that it changes."""
    until_s = math.inf if change.until_s is None else change.until_s
    if change.redrive:
        yield Event(scenario.owner_of(change.redrive), "is sent its dead letters", change.at_s, change.at_s)
    for path, value in change.set.items() if until_s > change.at_s else ():
        keys = ["the application", path] if path == "traffic" else scenario.full_path(path).split(".")
        length = 1 if len(keys) == 2 else 2
        yield Event(".".join(keys[:length]), _in_words(".".join(keys[length:]), value), change.at_s, until_s)


def _in_words(key: str, value: Any) -> str:
    if is_multiple(key, value):
        return f"has {number(value)} times the traffic"
    if not isinstance(value, int | float):
        return f"has another {key}"
    if key in ("error_rate", "failure_rate") and value == 1:
        return "is down"
    return f"takes {seconds(value)}" if key in ("duration_s", "latency_s") else f"has {key} = {number(value)}"
