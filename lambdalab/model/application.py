"""An application as a graph: which source calls or sends to which, and what each uses.

Everything here takes what `Scenario.nodes` gives: each source and workflow, as a function in the short form.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from lambdalab.model.base import FieldError, FrozenDict
from lambdalab.model.dependencies import Dependency
from lambdalab.model.distributions import mean_of
from lambdalab.model.function import Function, function_of
from lambdalab.model.steps import Step
from lambdalab.model.triggers import Stream, Sync
from lambdalab.support.errors import unknown

MAX_LOOP = 12  # functions in one loop that Lambda cuts off

Functions = Mapping[str, Function]


class Link(NamedTuple):
    """One step's way to a function or a dependency."""

    source: str
    index: int  # type: ignore[assignment]
    step: Step
    # "calls", "sends" or "uses"; "streams": it writes to a table whose stream the target reads; or "authorizer": the
    # source's gateway calls the target, so the step is only a stand-in, and its index is -1.
    kind: str
    target: str


class Nodes(FrozenDict):
    """Each source and workflow by name, as a function in the short form. The links between them are found once."""

    @cached_property
    def _links(self) -> list[Link]:
        readers, found = stream_readers(self), []
        for name, function in self.items():
            if isinstance(function.trigger, Sync) and (authorizer := function.trigger.authorizer):
                found.append(Link(name, -1, Step(calls=authorizer.function), "authorizer", authorizer.function))
            for index, step in enumerate(function.steps):
                if step.calls is not None:
                    found.append(Link(name, index, step, "calls", step.calls))
                for target in step.sends:
                    found.append(Link(name, index, step, "sends", target))
                if step.uses is not None:
                    found.append(Link(name, index, step, "uses", step.uses))
                if step.uses in readers and step.may_write():
                    found += [Link(name, index, step, "streams", target) for target in readers[step.uses]]
        return found


def links(functions: Functions) -> Iterator[Link]:
    """Every call, send and use, and every way through a table's stream."""
    return iter((functions if isinstance(functions, Nodes) else Nodes(functions))._links)


def stream_readers(functions: Functions) -> dict[str, list[str]]:
    """The functions that read each table's stream, by the table's name."""
    readers: dict[str, list[str]] = {}
    for name, function in functions.items():
        if isinstance(function.trigger, Stream) and function.trigger.table:
            readers.setdefault(function.trigger.table, []).append(name)
    return readers


def successors(functions: Functions) -> dict[str, list[str]]:
    """The functions that each one calls or sends to."""
    graph: dict[str, list[str]] = {name: [] for name in functions}
    for link in links(functions):
        if link.kind != "uses":
            graph[link.source].append(link.target)
    return graph


def connected(functions: Functions, function: str) -> frozenset[str]:
    """The sources, functions and dependencies that are wired to a function, whichever way and however far."""
    neighbours: dict[str, set[str]] = {}
    pairs = [
        *((name, function_of(name)) for name in functions),
        *((one.source, one.target) for one in links(functions)),
        *((table, reader) for table, readers in stream_readers(functions).items() for reader in readers),
    ]
    for one, other in pairs:
        neighbours.setdefault(one, set()).add(other)
        neighbours.setdefault(other, set()).add(one)
    return reachable(neighbours, function)


def depth_first(graph: Mapping[str, Iterable[str]], starts: Iterable[str]) -> Iterator[list[str]]:
    """For each start, the nodes that it leads to and that no earlier start did. Each comes after those beyond it."""
    seen = set()
    for start in starts:
        finished = []
        path = [] if start in seen else [(start, iter(graph.get(start, ())))]
        seen.add(start)
        while path:
            for name in path[-1][1]:
                if name not in seen:
                    seen.add(name)
                    path.append((name, iter(graph.get(name, ()))))
                    break
            else:
                finished.append(path.pop()[0])
        yield finished


def reachable(graph: Mapping[str, Iterable[str]], start: str) -> frozenset[str]:
    """The nodes that some path leads to from `start`, and that one itself."""
    return frozenset(next(depth_first(graph, [start])))


def loops(graph: Mapping[str, list[str]]) -> list[list[str]]:
    """The strongly connected components that hold a cycle, by Kosaraju's algorithm."""
    passing = {target for targets in graph.values() for target in targets if graph[target]}  # others are in no cycle
    graph = {name: [one for one in targets if one in passing] for name, targets in graph.items() if name in passing}
    sources = defaultdict(list)
    for name, targets in graph.items():
        for target in targets:
            sources[target].append(name)
    finished = list(chain.from_iterable(depth_first(graph, graph)))
    components = filter(None, depth_first(sources, reversed(finished)))
    return [sorted(names) for names in components if len(names) > 1 or names[0] in graph[names[0]]]


def detected_loops(functions: Functions) -> list[list[str]]:
    """The loops that Lambda can see, since its count passes through each of their triggers."""
    graph = successors(functions)
    return loops({name: graph[name] if source.trigger.stops_loops() else [] for name, source in functions.items()})


def guarded_functions(functions: Functions, loop: Iterable[str]) -> list[str]:
    """The functions of a loop's sources that do not allow recursion."""
    return list({function_of(name): None for name in loop if functions[name].recursion == "terminate"})


def check_wiring(
    functions: Functions,
    dependencies: Collection[str],
    entries: Collection[str],
    workflows: Collection[str],
    path_of: Callable[[str, str], str],
) -> None:
    """Refuses unknown names, links that a trigger cannot take, and functions that nothing feeds."""
    for link in links(functions):
        if fault := _fault_of(link, functions, dependencies, workflows):
            key = "trigger.authorizer.function" if link.kind == "authorizer" else f"steps.{link.index}.{link.kind}"
            raise FieldError(f"functions.{path_of(link.source, key)}", fault)
    fed = first_entries(functions, [*entries, *workflows])  # a workflow that nothing starts is `Scenario.missing`
    for name in functions:
        if not fed[name]:
            raise FieldError(
                f"functions.{path_of(name, 'traffic')}",
                f"is required, since nothing feeds {name!r}",
                "add it, or a step that calls or sends to it from a function that has traffic",
            )
    for loop in detected_loops(functions):
        if len(guarded := guarded_functions(functions, loop)) > MAX_LOOP:
            raise FieldError(
                f"functions.{guarded[0]}.recursion",
                f"{len(guarded)} functions in one loop is over the limit of {MAX_LOOP}",
                "set recursion = 'allow' on all but a few of them",
            )


def _fault_of(
    link: Link, functions: Functions, dependencies: Collection[str], workflows: Collection[str]
) -> str | None:
    """Why a link cannot be followed, and what to do about that."""
    what, known = ("dependency", dependencies) if link.kind == "uses" else ("function", functions)
    if link.target not in known:
        if link.target in functions or link.target in dependencies:
            verb = "calls or sends" if link.kind == "uses" else "uses"
            return f"{link.target!r} is not a {what}; reach it with {verb}"
        if not known:
            return f"unknown dependency {link.target!r}; add it to dependencies"
        return unknown(what, link.target, known)
    if link.kind == "uses" or link.target in workflows:  # which can be started, or started and waited for
        return None
    trigger = functions[link.target].trigger
    if isinstance(trigger, Sync) == bool(link.step.calls):
        return None
    if named := [name for name in functions if name.startswith(f"{link.target}.")]:
        remedy = f"one of its sources: {', '.join(named):.200}"
    elif link.kind == "authorizer":
        remedy = "a function whose trigger is sync"
    elif link.kind == "calls":
        remedy = "sends, or move that trigger into its sources so that it can be called too"
    else:
        remedy = "calls, or give it an async, sqs or stream trigger"
    return f"the trigger of {link.target!r} is {trigger.kind}; use {remedy}"  # type: ignore[attr-defined]


def first_entries(functions: Functions, entries: Iterable[str]) -> dict[str, list[str]]:
    """For each function, the entries that reach it, but no more than two: enough to tell one from several."""
    graph, found = successors(functions), dict[str, list[str]]({name: [] for name in functions})
    for entry in entries:
        left = [entry]
        while left:
            if len(known := found[name := left.pop()]) < 2 and entry not in known:
                known.append(entry)
                left += graph[name]
    return found


def request_time_s(functions: Functions, dependencies: Mapping[str, Dependency], name: str) -> float:
    """About how long a request holds an environment, in a full batch and with no waiting or failure anywhere."""
    known: dict[str, float] = {}

    def of(name: str, depth: int) -> float:
        if name not in known and depth < MAX_LOOP:
            function, known[name] = functions[name], 0.0
            shared_s = mean_of(function.duration_s) / getattr(function.trigger, "batch_size", 1)
            total_s = function.slowdown() * (shared_s + mean_of(function.per_record_s))
            for step in function.steps:
                each_s = mean_of(step.latency_s) + (of(step.calls, depth + 1) if step.calls else 0)
                each_s += mean_of(dependencies[step.uses].latency_s) if step.uses else 0
                count = mean_of(step.count)
                total_s += each_s * (count if step.parallel == 1 or count < 1 else math.ceil(count / step.parallel))
            known[name] = total_s
        return known.get(name, 0.0)

    return of(name, 0)
