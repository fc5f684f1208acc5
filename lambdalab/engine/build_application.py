"""The part of a run's state that joins functions to each other and to their dependencies."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from lambdalab.engine.application_state import DependencyState, Flow, Job, LinkedStep, ListNode, Message, Thread, Writes
from lambdalab.engine.build_tables import new_table
from lambdalab.engine.rules.counters import Counting, new_counters
from lambdalab.engine.rules.limits import TokenBucket
from lambdalab.engine.rules.quantiles import quantiles_of
from lambdalab.engine.runtime.slabs import Slab
from lambdalab.engine.runtime.structs import Struct
from lambdalab.engine.size import MemoryBudgets
from lambdalab.engine.state import AuthorizerState, EndpointState, FunctionState, SourceState, StepState, World
from lambdalab.engine.triggers.build import NO_LIMIT
from lambdalab.model import application
from lambdalab.model.dependencies import Dependency
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.steps import Endpoint
from lambdalab.model.triggers import Sync
from lambdalab.support.errors import InputError

MAX_CONNECTIONS = 62  # dependencies of one function: an environment has a bit for each


class Needs(NamedTuple):
    """What a function needs of the engine at some time in the run, so must be given from the start."""

    flows: bool
    keyed: bool
    traced: bool
    reprovisions: bool
    redrives: bool
    record_times: bool
    step_quotas: bool
    caller_quotas: bool


def needs_of(scenario: Scenario) -> dict[str, Needs]:
    """By function. Each of its sources is given all that any of them needs."""
    joined = {
        name for link in application.links(scenario.nodes) if link.kind != "uses" for name in (link.source, link.target)
    } | scenario.workflows.keys()
    redriven, needs = {change.redrive for change in scenario.changes}, {}
    for name in scenario.functions | scenario.workflows:
        sources = scenario.sources_of(name)
        versions = [one for source in sources for one in scenario.versions(source)]
        steps, triggers = [step for one in versions for step in one.steps], [vars(one.trigger) for one in versions]
        flows, redrives = not joined.isdisjoint(sources), not redriven.isdisjoint(sources)
        keyed = flows or any(step.uses or step.count != 1 for step in steps)
        reprovisions = any(one.provisioned != versions[0].provisioned_at_start() for one in versions)
        fronted = any(one.get("gateway") or one.get("delay_s") or one.get("filter_share", 1) < 1 for one in triggers)
        needs[name] = Needs(
            flows=flows,
            keyed=keyed,
            traced=keyed or reprovisions or fronted or redrives,
            reprovisions=reprovisions,
            redrives=redrives,
            record_times=any(one.per_record_s for one in versions),
            step_quotas=any(step.retry.quota for step in steps),
            caller_quotas=any("retry" in trigger and trigger["retry"].quota for trigger in triggers),
        )
    return needs


def endpoint_fields(endpoint: Endpoint) -> dict[str, Any]:
    """Fields of `EndpointState`."""
    per_s, queues = endpoint.rate_limit_per_s, endpoint.over_limit == "queue"
    repeat_failure_rate = getattr(endpoint, "repeat_failure_rate", None)
    outages = [(outage.start_s, outage.end_s, outage.hangs) for outage in endpoint.outages]
    return {
        "failure_rate": endpoint.failure_rate,
        "repeat_failure_rate": endpoint.failure_rate if repeat_failure_rate is None else repeat_failure_rate,
        "queues": queues,
        # A queue serves one call at a time; a throttling dependency counts by the second.
        "rate_limit": TokenBucket(1 if queues else max(1, per_s), per_s) if per_s else None,
        "outages": np.array(outages, np.float64) if outages else None,
        "outage_count": len(outages),
    }


def dependency_fields(dependency: Dependency) -> dict[str, Any]:
    """The fields of `DependencyState` that a change can set, apart from its endpoint's."""
    return {
        "latency": quantiles_of(dependency.latency_s),
        "workers": dependency.workers or NO_LIMIT,
        "connections": NO_LIMIT if dependency.connections is None else dependency.connections,
        "borrow_timeout_s": dependency.proxy.borrow_timeout_s if dependency.proxy else 0.0,
    }


def linked_list(items: Iterable[Struct]) -> ListNode | None:
    first = None
    for item in reversed(list(items)):
        first = ListNode(next=first, item=item)
    return first


def steps_from(step: StepState | None) -> Iterator[Any]:
    """A step and those that follow it."""
    while step:
        yield step
        step = step.next


def join(
    scenario: Scenario, world: World, sources: Mapping[str, SourceState], counting: Counting, budgets: MemoryBudgets
) -> dict[str, DependencyState]:
    """Points each step at what it reaches, and returns the dependencies."""
    world.flows, world.writes = Slab(Flow, budgets.in_flight), Slab(Writes, budgets.in_flight)
    world.messages, world.threads = (Slab(item, budgets.in_flight, weight=2) for item in (Message, Thread))
    world.jobs = Slab(Job, budgets.in_flight, weight=2)
    dependencies = {
        name: DependencyState(
            endpoint=EndpointState(**endpoint_fields(dependency)),
            per_environment=dependency.connections_per_environment,
            proxied=dependency.proxy is not None,
            table=dependency.table and new_table(dependency.table, scenario.platform, budgets),
            swept_s=-math.inf,
            counters=new_counters(counting, budgets.periods),
            **dependency_fields(dependency),
        )
        for name, dependency in scenario.dependencies.items()
    }
    readers = application.stream_readers(scenario.nodes)
    for name, built in sources.items():
        linked: LinkedStep
        steps = scenario.nodes[name].steps if built.keyed else ()
        for step, linked in zip(steps, steps_from(built.handler.steps), strict=False):
            targets = readers.get(step.uses or "", ()) if step.write_units else step.sends
            linked.targets = linked_list(sources[target] for target in targets)
            if len(step.sends) == 1 and (poller := sources[step.sends[0]].poller):
                linked.send_limit = poller.sends
            if step.calls:
                linked.callee = sources[step.calls]
            if len(step.sends) == 1 and step.sends[0] in scenario.workflows:  # so that it hears of a refusal
                linked.callee, linked.only_starts = sources[step.sends[0]], True
            if step.uses:
                linked.dependency = dependencies[step.uses]
            if step.uses and name not in scenario.workflows:
                _add_connection(function_of(name), built.function, linked)
    _join_authorizers(scenario, sources)
    if any(source.flow_counters for source in sources.values()):
        _number_loops(scenario, sources)
        _number_entries(scenario, sources)
    return dependencies


def _add_connection(name: str, function: FunctionState, step: LinkedStep) -> None:
    """Gives the step its function's bit for the dependency. The first step to use one adds that bit."""
    known: Any = function.connections
    while known and known.dependency is not step.dependency:
        known = known.next_connection
    if known:
        step.connection_bit = known.connection_bit
        return
    known = step.next_connection = function.connections  # type: ignore[assignment]
    step.connection_bit, function.connections = 2 * known.connection_bit if known else 1, step
    if step.connection_bit >> MAX_CONNECTIONS:
        raise InputError(f"{name}: its steps use more dependencies than the limit of {MAX_CONNECTIONS}; join some")
    step.dependency.users = ListNode(next=step.dependency.users, item=function)


def _join_authorizers(scenario: Scenario, sources: Mapping[str, SourceState]) -> None:
    """The routes of an API that have the same authorizer share its cache."""
    shared: dict[tuple[Any, ...], AuthorizerState] = {}
    for name, source in scenario.sources().items():
        if isinstance(source.trigger, Sync) and (authorizer := source.trigger.authorizer):
            key, tokens = (source.trigger.api or (name,), authorizer), authorizer.tokens or 0
            if key not in shared:
                shared[key] = AuthorizerState(
                    source=sources[authorizer.function],
                    cache_s=authorizer.cache_s,
                    tokens=tokens,
                    cached_until_s=np.zeros(tokens),
                )
            sources[name].authorizer = shared[key]


def _number_loops(scenario: Scenario, sources: Mapping[str, SourceState]) -> None:
    for number, loop in enumerate(application.detected_loops(scenario.nodes), 1):
        guarded = application.guarded_functions(scenario.nodes, loop)
        for name in loop:
            sources[name].loop_number = number
            if function_of(name) in guarded:
                sources[name].lineage_unit = 1 << 5 * guarded.index(function_of(name))
    graph = application.successors(scenario.nodes)
    stopped = {name for name, source in sources.items() if source.lineage_unit}
    unseen = [loop for loop in application.loops(graph) if not all(sources[name].loop_number for name in loop)]
    allowed = application.loops({name: [] if name in stopped else targets for name, targets in graph.items()})
    for name in itertools.chain(*unseen, *allowed):
        sources[name].loops_for_ever = True


def _number_entries(scenario: Scenario, sources: Mapping[str, SourceState]) -> None:
    """A source that several entries reach keeps an account of what it does for each."""
    entries = [name for name in scenario.entries() if sources[name].flow_counters]
    for number, name in enumerate(entries):
        sources[name].entry_number = number
    for name, reaching in application.first_entries(scenario.nodes, entries).items():
        if len(reaching) > 1:
            sources[name].use_by_entry = np.zeros((len(entries), 2))
