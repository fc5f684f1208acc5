"""Searches simulate only a part of a stack. They must answer as they would on the whole."""

import math

import numpy as np
import pytest

import lambdalab as ll
from benchmarks.stacks import stack
from lambdalab.advice.assessment import Assessment, judge_of
from lambdalab.advice.objective import Objective, p99_limits
from lambdalab.advice.parameters import parameters_of
from lambdalab.advice.parts import FlowGraph, applications_of, scenario_of
from lambdalab.advice.plan import Fix
from lambdalab.advice.sizing import by_parts
from lambdalab.advice.sizing.application import ApplicationSizing, Asked, Saving
from lambdalab.advice.workload import shown_horizon_s
from lambdalab.aws.prices import Prices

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


def test_a_function_that_others_keep_warm_is_not_blamed_for_a_rare_callers_failures():
    """Alone, the rare caller would wait for a cold start each time, and time out. Erlang: 0.4% of it is throttled."""
    auth = [ll.Step(calls="auth")]
    functions = {
        "rare": api(0.002, 2, steps=auth, timeout_s=3, reserved=1),
        "busy": api(1, steps=auth, timeout_s=30),
        "auth": ll.Function(duration_s=0.01, init_s=5),
    }
    assert [cause.parameter.path for cause in Assessment(ll.Scenario(functions=functions)).causes] == ["rare.reserved"]


def test_a_p99_from_end_to_end_is_judged_with_all_that_keeps_a_worker_warm():
    """Alone, the rare sender would often find the worker cold."""
    mail = [ll.Step(sends="mail")]
    functions = {
        "rare": api(0.002, 2, steps=mail, reserved=1, timeout_s=30),
        "busy": api(1, steps=mail),
        "mail": ll.Function(duration_s=0.01, init_s=5, trigger=ll.Async()),
    }
    scenario = ll.Scenario(functions=functions)
    assessment = Assessment(scenario, objective=Objective(targets=p99_limits(scenario, 4, end_to_end=True)))
    assert [cause.parameter.path for cause in assessment.causes] == ["rare.reserved"]


def test_a_dependency_may_have_the_name_of_a_function():
    functions = {
        "a": api(1, steps=[ll.Step(uses="orders")]),
        "b": api(1, steps=[ll.Step(sends="orders")]),
        "orders": ll.Function(duration_s=0.1, trigger=ll.Async()),
    }
    scenario = ll.Scenario(functions=functions, dependencies={"orders": ll.Dependency(latency_s=0.01)})
    assert set(scenario_of(scenario, FlowGraph(scenario).through(["a"])).functions) == set(functions)


def test_a_dependency_that_nothing_uses_is_never_a_suspect():
    scenario = ll.Scenario(functions={"a": api(1)}, dependencies={"old": ll.Dependency(rate_limit_per_s=5)})
    assert not [one.path for one in parameters_of(scenario) if "old" in one.path]


def test_the_reader_of_a_stream_keeps_its_table_if_nothing_in_the_stack_writes_to_it():
    functions = {"a": api(1), "reader": api(1, trigger=ll.Stream(table="orders"))}
    scenario = ll.Scenario(functions=functions, dependencies={"orders": ll.Dependency(table=ll.Table())})
    assert [list(one.dependencies) for one in applications_of(scenario)] == [[], ["orders"]]


def test_parts_that_together_would_provision_more_than_the_account_allows_ask_for_a_higher_limit():
    """Each needs 20 environments, and 100 must stay unreserved."""
    function = ll.Function(
        duration_s=0.2, init_s=5, traffic=ll.Burst(size=20, every_s=1800), steps=[ll.Step(uses="db")]
    )
    scenario = ll.Scenario(
        functions={"a": function, "b": function},
        dependencies={"db": ll.Dependency(latency_s=0.01)},
        account=ll.Account(concurrency=130),
    )
    advice = ll.recommend(scenario, p99_s=1, jobs=1)
    assert not advice.met
    assert advice.set == {"a.provisioned": 20, "b.provisioned": 20, "account.concurrency": 140}


def test_a_function_whose_traffic_is_unknown_still_takes_its_reservation_from_the_rest():
    """The other has 100 calls in flight on average, and is left 100."""
    functions = {"a": api(50, 2, timeout_s=30), "b": api(0, reserved=900, unknown=["traffic"])}
    advice = ll.recommend(ll.Scenario(functions=functions), p99_s=3, jobs=1)
    assert not advice.met
    assert advice.set["account.concurrency"] > 1_000


@pytest.mark.parametrize("is_met", [True, False])
def test_the_changes_of_parts_must_hold_together_whether_or_not_every_function_meets_its_target(is_met):
    """With less memory there are 80 calls in flight, and by Erlang's formula a limit of 100 refuses 0.4% of them."""
    settings = {"memory_mb": 1_024, "cpu_share": 1, "timeout_s": 30, "steps": [ll.Step(uses="db")]}
    functions = {name: api(10, 0.5, **settings) for name in ("a", "b")}
    dependencies = {"db": ll.Dependency(latency_s=0.001)}
    scenario = ll.Scenario(functions=functions, dependencies=dependencies, account=ll.Account(concurrency=100))
    sizing = ApplicationSizing(scenario, Asked(5, 0.001, 1, 8_000, Prices(), seed=0, jobs=1), functions)
    sizing.decided.answers["a"] = ll.Recommendation("a", 5, 0.001, 1, (), met=is_met)
    sizing.decided.savings.extend(Saving(Fix(name, {f"{name}.memory_mb": 128}), 1) for name in functions)
    assert not sizing.judge.contended(sizing.changes)
    assert not by_parts._holds_as_a_whole(sizing, sharing=[])


def test_a_stream_s_reader_keeps_a_table_that_no_step_writes_to():
    functions = {"api": api(1), "reader": api(1, trigger=ll.Stream(table="orders"))}
    scenario = ll.Scenario(functions=functions, dependencies={"orders": ll.Dependency(table=ll.Table())})
    parts = [(list(one.functions), list(one.dependencies)) for one in applications_of(scenario)]
    assert parts == [(["api"], []), (["reader"], ["orders"])]


def test_a_workflow_that_calls_no_function_is_searched_and_blamed(tmp_path):
    put = {"Type": "Task", "Resource": "arn:aws:states:::dynamodb:putItem", "Parameters": {"TableName": "orders"}}
    definition = {"StartAt": "Put", "States": {"Put": put | {"End": True}}}
    scenario = ll.Scenario(
        functions={"api": api(1)},
        workflows={"Save": ll.Workflow(definition=definition, traffic=ll.Steady(rate_per_s=4))},
        dependencies={"orders": ll.Dependency(table=ll.Table(write_units=2, read_units=1))},
    )
    assert ll.headroom(scenario).multiple == pytest.approx(2 / 4, rel=0.1)
    report = ll.diagnose(scenario)
    assert {one.function for one in report.findings if one.level == "problem"} == {"Save"}
    assert report.set["dependencies.orders.table.write_units"] >= 4
    report.save(tmp_path / "report.html")
    assert "Save" in (tmp_path / "report.html").read_text()


def test_a_schedule_that_holds_nothing_within_the_horizon_is_weighed_over_its_day():
    function = api(1, provisioned=ll.Schedule(at_hour=[0, 8], count=[0, 2]))
    advice = ll.recommend(ll.Scenario(functions={"api": function}, horizon_s=300), function="api")
    assert advice.met
    assert advice.provisioning["today"].busy_share == pytest.approx(0.1 / 2, rel=0.05)


@pytest.mark.parametrize("question", [ll.diagnose, ll.headroom, ll.recommend])
def test_traffic_that_would_take_hours_to_search_is_refused(question):
    with pytest.raises(ll.InputError, match="over the limit of 1,000,000,000 requests"):
        question(ll.Scenario(functions={"api": api(5)}), traffic=1e6)


def test_each_of_several_causes_is_shown_with_the_neighbours_that_it_starves():
    """The database's queue holds every free environment of the account, so most of `web`'s requests are throttled."""
    functions = {
        "orders": api(40, timeout_s=20, steps=[ll.Step(uses="db")]),
        "web": api(5),
        "search": api(20, duration_s=1, reserved=22),
    }
    database = ll.Dependency(latency_s=0.1, workers=3)
    stack = ll.Scenario(functions=functions, dependencies={"db": database}, account={"concurrency": 150})
    hurt = {one.parameter.path: {each.subject for each in one.violations} for one in Assessment(stack).causes}
    assert list(hurt) == ["dependencies.db.workers", "search.reserved"]
    assert hurt["dependencies.db.workers"] >= {"orders", "web"}
    assert hurt["search.reserved"] == {"search"}
