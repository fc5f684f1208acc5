"""Searches simulate only a part of a stack. They must answer as they would on the whole."""

import math

import numpy as np
import pytest

import lambdalab as ll
from benchmarks.stacks import stack
from lambdalab.advice.assessment import judge_of
from lambdalab.advice.objective import Objective
from lambdalab.advice.parts import FlowGraph, scenario_of
from lambdalab.advice.workload import shown_horizon_s

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")


def api(rate_per_s, duration_s=0.1, **settings):
    return ll.Function(traffic=ll.Poisson(rate_per_s=rate_per_s), duration_s=duration_s, **settings)


def test_a_part_holds_every_flow_through_it_and_those_that_share_a_limit():
    functions = {
        "a": api(1, steps=[ll.Step(uses="db"), ll.Step(sends="mail")]),
        "b": api(1, steps=[ll.Step(sends="mail")]),
        "c": api(1, steps=[ll.Step(uses="db")]),
        "mail": ll.Function(duration_s=1, trigger=ll.Async()),
    }
    graph = FlowGraph(ll.Scenario(functions=functions, dependencies={"db": ll.Dependency(latency_s=0.01)}))
    assert graph.through(["b"]) == {"b", "mail"}
    assert graph.through(["mail"]) == {"a", "b", "db", "mail"}
    assert graph.through(["c"]) == {"c", "db"}
    assert graph.through(["c"], sharing=[["a", "c"]]) == {"a", "c", "db", "mail"}


def random_application(rng):
    """Functions that call or send to later ones, some with a second source, and a change to one of them."""
    names, functions = [f"f{index}" for index in range(7)], {}
    targets = {name: rng.choice(["", "", "queue"]) for name in names}
    for index, name in enumerate(names):
        later = [one for one in names[index + 1 :] if rng.random() < 0.25]
        steps = [ll.Step(sends=f"{one}.queue") if targets[one] else ll.Step(calls=one) for one in later]
        steps += [ll.Step(uses="db")] * (rng.random() < 0.4)
        queue = ll.Source(trigger=ll.SQS(), traffic=ll.Poisson(rate_per_s=0.2))
        functions[name] = api(
            0.5, ll.Exponential(mean=0.2), steps=steps, sources={"queue": queue} if targets[name] else {}
        )
    changes = [ll.Change(at_s=at_s, set={f"{rng.choice(names)}.duration_s": 1}) for at_s in (10, 30)]
    dependencies = {"db": ll.Dependency(latency_s=0.01)}
    return ll.Scenario(functions=functions, dependencies=dependencies, changes=changes, horizon_s=60)


@pytest.mark.parametrize("seed", range(6))
def test_a_function_gets_the_same_requests_in_its_part_as_in_the_whole(seed):
    scenario = random_application(np.random.default_rng(seed))
    graph, whole = FlowGraph(scenario), ll.simulate(scenario, seed).totals()
    for name in scenario.functions:
        part = ll.simulate(scenario_of(scenario, graph.through([name])), seed).totals()
        assert part[name]["requests"] == whole[name]["requests"] > 0


def test_a_part_ignores_changes_to_the_rest_and_keeps_the_numbers_of_its_own():
    changes = [ll.Change(at_s=5, set={"a.duration_s": 1}), ll.Change(at_s=9, set={"b.duration_s": 2})]
    judge = judge_of(ll.Scenario(functions={"a": api(1), "b": api(1)}, changes=changes), Objective(), seed=0)
    variant = judge.through(["b"]).experiment.variant({"a.reserved": 1, "changes.0.at_s": 6, "changes.1.at_s": 7})
    assert list(variant.functions) == ["b"]
    assert [(phase.at_s, phase.settings.duration_s) for phase in variant.timeline()][-1] == (7, 2)


def erlang_b(servers, load):
    terms = [load**count / math.factorial(count) for count in range(servers + 1)]
    return terms[-1] / sum(terms)


def test_each_overloaded_function_of_a_heavy_stack_is_a_cause_and_is_cured():
    """Each function has 5 calls in flight on average, and Erlang's formula gives the share that its limit refuses."""
    reserved = {f"f{index}": 8 if index % 4 == 0 else 30 for index in range(12)}
    scenario = ll.Scenario(functions={name: api(25, 0.2, reserved=count) for name, count in reserved.items()})
    report = ll.diagnose(scenario)
    tight = {f"{name}.reserved" for name, count in reserved.items() if erlang_b(count, 5) > 0.001}
    assert {one.cause for one in report.findings if one.cause} == set(report.set) == tight
    least = next(count for count in range(8, 30) if erlang_b(count, 5) <= 0.001)
    assert all(least <= count <= 1.4 * least for count in report.set.values())


def test_the_headroom_of_a_stack_is_that_of_its_weakest_queue():
    """A hundred at a time, of 5 s each, are 20 messages a second."""
    queue = ll.SQS(batch_size=1, maximum_concurrency=100)
    functions = {f"api{index}": api(30) for index in range(8)} | {"worker": api(4, 5, trigger=queue, timeout_s=30)}
    found = ll.headroom(ll.Scenario(functions=functions))
    assert found.bottleneck == "worker.trigger.maximum_concurrency"
    assert found.multiple == pytest.approx(5, rel=0.07)


def test_parts_that_together_would_use_up_the_connections_are_sized_as_one():
    """Alone, each could be slower and still find connections. With less memory, both together could not."""
    settings = {"memory_mb": 1_024, "memory_used_mb": 60, "cpu_share": 0.9, "steps": [ll.Step(uses="db")]}
    functions = {name: api(10, 0.2, timeout_s=30, **settings) for name in ("a", "b")}
    scenario = ll.Scenario(functions=functions, dependencies={"db": ll.Dependency(latency_s=0.001, connections=45)})
    advice = ll.recommend(scenario, p99_s=5)
    assert advice.met
    assert advice.set
    after = ll.simulate(advice.scenario, seed=99).summary()
    assert after["failed"].sum() <= 0.001 * after["requests"].sum()


def test_a_report_shows_some_minutes_of_heavy_steady_traffic_and_all_of_any_other():
    heavy = stack(30, seed=0, is_one_application=True).scaled(12)
    assert 300 <= shown_horizon_s(heavy) < 600
    assert shown_horizon_s(heavy.scaled(0.01)) == 3_600
    assert shown_horizon_s(heavy.replace({"changes": [ll.Change(at_s=3_000, set={"traffic": 2})]})) == 3_600
