"""`simulate`, with its default outputs: beside the peers, on workloads of other shapes, and on applications."""

import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import lambdalab as ll
from benchmarks import application, peers, workflow, workloads
from benchmarks.figures import Figure, median_of, on_one_core

REQUESTS = 10_000_000
ROUNDS = 3
LIKE_REAL_STACKS = ("20 deep", "1,000 wide", "a saturated database", "SQS FIFO")
# Name, model, requests to time on S and on L, and the target on one core.
PEERS = (
    ("a tight `heapq` loop", peers.heapq_loop, (1_000_000, 1_000_000), 10),
    ("SimPy", peers.simpy_model, (150_000, 150_000), 100),
    ("SimFaaS", peers.simfaas_model, (100_000, 20_000), 2),
)


def _counts(scenario: ll.Scenario) -> dict[str, Any]:
    """An event is a try, of a function or a dependency, or the end of the work that it started."""
    result = ll.simulate(scenario, seed=1, progress=False)
    totals = result.summary().sum().to_dict()
    calls = sum(one["calls"] for one in result.dependency_totals().values())
    return totals | {"events": totals["receives"] + totals["invocations"] + 2 * calls}


def _timed(scenario: ll.Scenario, cores: int = 1) -> tuple[float, dict[str, Any]]:
    """CPU time on one core, or wall time with a second."""
    work = partial(_counts, scenario)
    return median_of(ROUNDS, partial(on_one_core, work)) if cores == 1 else median_of(ROUNDS, work, time.perf_counter)


def _per_s(scenario: ll.Scenario, cores: int = 1) -> float:
    taken_s, counts = _timed(scenario, cores)
    return counts["requests"] / taken_s


def _steady(name: str, scale: float) -> ll.Scenario:
    load = peers.WORKLOADS[name]
    return workloads.like_the_peers(load, REQUESTS * scale / load.rate_per_s)


def check_same(peer: str, load: peers.Workload, horizon_s: float, theirs: peers.Answer) -> None:
    """The peer's answers must lie among ours, over seeds. SimFaaS draws a cold call's time whole, so gets leeway."""
    ours = ll.sweep(workloads.like_the_peers(load, horizon_s), {"drain_s": [0]}, replications=20, raw=True, jobs=1)
    for name in ("cold_share", "mean_concurrency"):
        leeway = 4 * ours[name].std() + (0.4 * ours[name].mean() if peer == "SimFaaS" and load.warm_s < 1 else 0)
        if abs(getattr(theirs, name) - ours[name].mean()) > leeway:
            raise AssertionError(f"{peer} gives {name} {getattr(theirs, name):g}, and we give {ours[name].mean():g}")


@cache
def _peer_per_s(number: int, workload: str, scale: float) -> float:
    (peer, model, sizes, _), load = PEERS[number], peers.WORKLOADS[workload]
    horizon_s = sizes[workload == "L"] * scale / load.rate_per_s
    cpu_s, answer = median_of(1 if peer == "SimFaaS" else ROUNDS, partial(model, load, horizon_s))
    check_same(peer, load, horizon_s, answer)
    return answer.requests / cpu_s


@cache
def _steady_per_s(name: str, scale: float) -> float:
    return _per_s(_steady(name, scale))


def _ratio(job: str, ours: float, theirs: float, least: float | None, unit: str = "requests") -> Figure:
    return Figure(job, ours / theirs, "×", least, detail=f"{ours / 1e6:.3g} million {unit}/s, to {theirs:,.0f}")


def against_peers(scale: float) -> Iterator[Figure]:
    ll.simulate(_steady("L", 1e-4)).summary()  # loads the engine
    for name in peers.WORKLOADS:
        both = _per_s(_steady(name, scale), cores=2)
        yield _ratio(f"{name} on two cores, against {PEERS[0][0]}", both, _peer_per_s(0, name, scale), 15)
        for number, (peer, *_, target) in enumerate(PEERS):
            theirs = _peer_per_s(number, name, scale)
            yield _ratio(f"{name} on one core, against {peer}", _steady_per_s(name, scale), theirs, target)
    loop_per_s = _peer_per_s(0, "L", scale)
    for name, scenario in workloads.real_traffic(REQUESTS * scale).items():
        both, one = _per_s(scenario, cores=2), _per_s(scenario)
        detail = f"{both / 1e6:.3g} million requests/s; on one core {one / loop_per_s:.3g}×"
        yield Figure(f"{name}, on two cores, against the loop", both / loop_per_s, "×", 12, detail=detail)


def _against_l(name: str, build: Callable[[float], ll.Scenario], size: float, scale: float) -> Figure:
    """Start-up is set aside by taking a run of a twentieth the size from the whole one."""
    l_events_per_s = 2 * _steady_per_s("L", scale)
    (whole_s, whole), (start_s, start) = _timed(build(size)), _timed(build(size / 20))
    events, requests = ((whole[count] - start[count]) / (whole_s - start_s) for count in ("events", "requests"))
    least = 0.4 if name in LIKE_REAL_STACKS else 1 / 3
    return Figure(name, events / l_events_per_s, "× L", least, detail=f"{requests / 1e6:.1f} million requests/s")


def _each_against_l(family: Callable[[float], dict[str, ll.Scenario]], size: float, scale: float) -> Iterator[Figure]:
    built = cache(family)
    for name in built(size):
        yield _against_l(name, lambda size, name=name: built(size)[name], size, scale)  # type: ignore[misc]


def other_workloads(scale: float) -> Iterator[Figure]:
    yield from _each_against_l(workloads.shapes, 2_500 * scale, scale)
    yield _against_l("one call an hour", workloads.hourly, 20, scale)
    yield from _each_against_l(workloads.triggers, 1_500 * scale, scale)


def workflow_against_simpy(scale: float) -> Figure:
    ours_s, ours = median_of(ROUNDS, lambda: on_one_core(partial(workflow.with_lambdalab, 12, 20_000 * scale, 0)))
    theirs_s, theirs = median_of(ROUNDS, partial(workflow.with_simpy, 12, 500 * scale, 0))
    job = "A workflow on one core, against SimPy"
    return _ratio(job, ours.executions / ours_s, theirs.executions / theirs_s, 20, "executions")


def applications(scale: float) -> Iterator[Figure]:
    loop_per_s = _peer_per_s(0, "L", scale)
    taken_s, counts = _timed(workloads.api_queue_database(1_000 * scale), cores=2)
    flows_per_s = counts["requests"] / 2 / taken_s
    yield _ratio("API, queue, worker and database, against the `heapq` loop", flows_per_s, loop_per_s, 2, "flows")

    ours_s, ours = median_of(ROUNDS, partial(application.with_lambdalab, 80, 12_000 * scale, 0), time.perf_counter)
    theirs_s, theirs = median_of(ROUNDS, partial(application.with_simpy, 80, 200 * scale, 0))
    yield _ratio("The example shop, against SimPy", ours.flows / ours_s, theirs.flows / theirs_s, 50, "flows")
    yield workflow_against_simpy(scale)
    yield from _each_against_l(workloads.applications, 1_000 * scale, scale)

    for count in (1_000, 10_000):
        taken_s, _ = _timed(workloads.many_functions(max(1, round(count * scale))))
        yield Figure(f"{count * scale:,.0f} functions, with 100 requests each", taken_s, " s", most=3)
