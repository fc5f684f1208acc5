"""A part of a scenario, as a scenario of its own. It takes less time to simulate than the whole.

A part is a set of names: of functions, of workflows and of the dependencies that they use.
"""

from collections.abc import Collection, Iterable
from itertools import chain

from lambdalab.advice.paths import parse
from lambdalab.model.application import connected, depth_first, links
from lambdalab.model.changes import Change
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario

_TABLES = ("functions", "dependencies", "workflows")


class FlowGraph:
    """Which functions and workflows each one's requests come from, and which they lead to."""

    def __init__(self, scenario: Scenario) -> None:
        self.names = frozenset(name for table in _TABLES for name in getattr(scenario, table))
        self._functions = frozenset(scenario.functions)
        self._before: dict[str, set[str]] = {name: set() for name in self.names}
        self._after: dict[str, set[str]] = {name: set() for name in self.names}
        # Some functions cannot be simulated with only a part of their requests. A function's sources share its
        # environments, and a part that has a dependency also has any function or workflow of the same name.
        self._indivisible = {name for name, function in scenario.functions.items() if function.sources}
        self._indivisible |= scenario.dependencies.keys() & {*scenario.functions, *scenario.workflows}
        for link in links(scenario.nodes):
            source, target = function_of(link.source), function_of(link.target)
            self._before[target].add(source)
            self._after[source].add(target)
            if link.kind in ("calls", "authorizer"):  # without its other callers, each would wait for cold starts
                self._indivisible.add(target)
        for name, reader in scenario.sources().items():
            if table := getattr(reader.trigger, "table", None):
                self._after[function_of(name)].add(table)

    def upstream(self, names: Iterable[str]) -> frozenset[str]:
        """These, and all that leads to them."""
        return _reached(self._before, map(function_of, names))

    def through(self, names: Iterable[str], sharing: Iterable[Collection[str]] = ()) -> frozenset[str]:
        """The part that holds every flow through these sources, functions, workflows or dependencies.

        Each group in `sharing` competes for one limit. So a part that has one of the group gets the flows of all.
        A scenario needs a function. So flows that pass through none, as a workflow's may, get the whole.
        """
        groups = [frozenset(map(function_of, group)) for group in sharing]
        whole_load = self.upstream(self.names.intersection(map(function_of, names)))
        while True:
            part = _reached(self._after, whole_load)
            rivals = {name for group in groups if not group.isdisjoint(part) for name in group & self.names}
            rivals |= part & self._indivisible
            if rivals <= whole_load:
                return self.names if part.isdisjoint(self._functions) else part
            whole_load |= self.upstream(rivals)


def _reached(graph: dict[str, set[str]], starts: Iterable[str]) -> frozenset[str]:
    return frozenset(chain.from_iterable(depth_first(graph, starts)))


def applications_of(scenario: Scenario) -> list[Scenario]:
    """The parts that share nothing but the account. A table that no function is wired to goes with the first."""
    parts: list[frozenset[str]] = []
    for name in scenario.functions:
        if not any(name in part for part in parts):
            parts.append(connected(scenario.nodes, name))
    if len(parts) == 1:
        return [scenario]
    parts[0] |= {*scenario.dependencies, *scenario.workflows}.difference(*parts)
    return [scenario_of(scenario, part) for part in parts]


def scenario_of(scenario: Scenario, part: frozenset[str]) -> Scenario:
    """The scenario with only that part. Each of its `changes` keeps its number."""
    tables = {table: {name: one for name, one in getattr(scenario, table).items() if name in part} for table in _TABLES}
    unread = [
        limit.replace(functions=[name for name in limit.functions if name in part], safe_per_s=0)
        if not part.issuperset(limit.functions or scenario.functions)  # the others' traffic is no longer seen
        else limit
        for limit in scenario.unread
        if not limit.functions or not part.isdisjoint(limit.functions)
    ]
    changes = [_within(change, scenario, part) for change in scenario.changes]
    while changes and changes[-1] is None:
        changes.pop()
    nothing = Change(at_s=0, until_s=0, set={"traffic": 1})
    return scenario.replace(tables | {"unread": unread, "changes": [change or nothing for change in changes]})


def _within(change: Change, scenario: Scenario, part: frozenset[str]) -> Change | None:
    """What a change does to a part. None if that is nothing."""
    settings = {path: value for path, value in change.set.items() if is_within(scenario, path, part)}
    if change.redrive and function_of(change.redrive) in part:
        return change.replace(set=settings)
    return change.replace(set=settings, redrive=None, rate_per_s=None) if settings else None


def is_within(scenario: Scenario, path: str, part: frozenset[str]) -> bool:
    """Whether a dotted path of the whole scenario sets something that a part has."""
    if path == "traffic":  # which a change may multiply
        return True
    table, *keys = parse(scenario, path).keys
    if table == "changes" and keys:
        if keys[1:2] == ["set"]:
            return is_within(scenario, keys[2], part)
        return _within(scenario.changes[int(keys[0])], scenario, part) is not None
    return table not in _TABLES or not keys or keys[0] in part
