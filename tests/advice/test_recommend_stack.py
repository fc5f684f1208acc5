"""Whole stacks: savings worked by hand, and plans tried on fresh seeds."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import lambdalab as ll
from lambdalab.advice.assessment import judge_of
from lambdalab.advice.objective import Limit, Objective
from lambdalab.advice.parts import applications_of
from lambdalab.advice.sample import Metric
from lambdalab.cli import app

MONTH_S = 730 * 3600
GB_S, HELD_GB_S = 0.0000166667, 0.0000041667


def function(rate_per_s=None, **fields):
    traffic = {"traffic": ll.Poisson(rate_per_s=rate_per_s)} if rate_per_s else {}
    return ll.Function(**{"memory_mb": 1024, "timeout_s": 30, "duration_s": 0.5} | traffic | fields)


def known(rate_per_s=None, cpu_share=0, **fields):
    return function(rate_per_s, cpu_share=cpu_share, memory_used_mb=200, **fields)


def p99s_s(scenario):
    return ll.simulate(scenario.replace(horizon_s=20_000), seed=987, progress=False).summary()["latency_p99_s"]


@pytest.fixture(scope="module")
def three():
    functions = {"small": known(1), "large": known(4), "unknown": function(2, memory_used_mb=200)}
    return ll.recommend(ll.Scenario(functions=functions))


def test_savings_are_ranked_and_add_up(three):
    each_usd = MONTH_S * 0.5 * (1024 - 256) / 1024 * GB_S
    assert three.met
    assert three.set == {"large.memory_mb": 256, "small.memory_mb": 256}
    assert three.savings["saving_usd"].to_dict() == pytest.approx({"large": 4 * each_usd, "small": each_usd}, rel=0.01)
    assert list(three.savings.index) == ["large", "small"]
    assert three.saving_usd == pytest.approx(three.savings["saving_usd"].sum())
    assert three.today_usd - three.monthly_usd == pytest.approx(three.saving_usd)
    assert three.functions["small"].set == {"small.memory_mb": 256}


def test_a_size_whose_speed_is_unknown_is_a_trial_and_no_advice(three):
    (trial,) = three.memory_trials
    assert (trial.function, trial.least_mb, trial.needs) == ("unknown", 320, ("cpu_share",))
    assert trial.most_saved_usd == pytest.approx(2 * MONTH_S * 0.5 * (1024 - 320) / 1024 * GB_S, rel=0.01)
    assert "Power Tuning" in repr(three)


def test_arm64_and_logs_are_priced_apart():
    advice = ll.recommend(ll.Scenario(functions={"api": function(1, log_bytes=10_000)}))
    further = {one.name: one.saving_usd for one in advice.further}
    assert advice.set == {}
    assert advice.headline.startswith("Keep today's settings")
    assert further["arm64"] == pytest.approx(0.2 * MONTH_S * 0.5 * GB_S, rel=0.01)
    assert further["logs"] == pytest.approx(MONTH_S * 10_000 / 2**30 * 0.5, rel=0.01)


def test_the_smallest_size_within_a_twentieth_is_chosen():
    """A fifth of the time computes, so 1,024 MB x 0.2 / 0.25 = 819 MB is 5% slower."""
    advice = ll.recommend(ll.Scenario(functions={"api": known(5, cpu_share=0.2)}))
    assert advice.set == {"api.memory_mb": 832}


def test_a_caller_and_its_callee_do_not_each_take_the_whole_allowance():
    spread = ll.LogNormal(median=0.3, p99=0.9)
    functions = {
        "api": known(5, cpu_share=0.1, duration_s=spread, steps=[ll.Step(calls="inner")]),
        "inner": known(cpu_share=0.1, duration_s=spread),
    }
    scenario = ll.Scenario(functions=functions)
    advice = ll.recommend(scenario)
    assert advice.saving_usd > 0.2 * advice.today_usd
    assert (p99s_s(advice.scenario) <= 1.05 * p99s_s(scenario)).all()


def test_provisioned_concurrency_goes_only_where_the_p99_does_not_need_it():
    bursts = ll.Burst(size=5, every_s=7200)
    functions = {
        "steady": function(2, provisioned=20, init_s=2),
        "bursty": function(provisioned=5, init_s=2, traffic=bursts),
    }
    advice = ll.recommend(ll.Scenario(functions=functions, horizon_s=86_400))
    assert advice.functions["bursty"].provisioned == 5
    assert advice.functions["steady"].provisioned <= 1
    assert advice.saving_usd == pytest.approx(20 * MONTH_S * HELD_GB_S, rel=0.1)


def test_a_table_keeps_what_its_traffic_needs_and_some_to_spare():
    table = ll.Dependency(latency_s=0.005, table=ll.Table(write_units=1000, read_units=50))
    scenario = ll.Scenario(
        functions={"api": function(7, duration_s=0, steps=[ll.Step(uses="Orders", write_units=10)])},
        dependencies={"Orders": table},
    )
    ((path, units),) = ll.recommend(scenario).set.items()  # no step says what is read, so that is left alone
    assert path == "dependencies.Orders.table.write_units"
    assert 100 <= units <= 130


def test_an_idle_table_goes_on_demand():
    table = ll.Dependency(latency_s=0.005, table=ll.Table(write_units=100, read_units=100))
    scenario = ll.Scenario(
        functions={"api": function(0.1, steps=[ll.Step(uses="Orders", write_units=1)])}, dependencies={"Orders": table}
    )
    assert not ll.recommend(scenario).scenario.dependencies["Orders"].table.is_provisioned()


@pytest.mark.parametrize(
    ("resource", "wait_s", "is_express"),
    [("lambda:invoke", 1, True), ("lambda:invoke", 200, False), ("lambda:invoke.waitForTaskToken", 1, False)],
)
def test_a_workflow_becomes_express_only_where_it_may(resource, wait_s, is_express):
    task = {"Type": "Task", "Resource": f"arn:aws:states:::{resource}", "Parameters": {"FunctionName": "work"}}
    states = {"Work": task | {"Next": "Rest"}, "Rest": {"Type": "Wait", "Seconds": wait_s, "End": True}}
    workflow = ll.Workflow(
        definition={"StartAt": "Work", "States": states},
        traffic=ll.Poisson(rate_per_s=1),
        waits={"Work": 1} if "Token" in resource else {},
    )
    advice = ll.recommend(ll.Scenario(functions={"work": function()}, workflows={"Flow": workflow}))
    assert advice.set == ({"workflows.Flow.type": "express"} if is_express else {})


def test_express_is_priced_apart_where_a_second_run_would_write_twice():
    states = {"Charge": {"Type": "Task", "Resource": "work", "End": True}}
    workflow = ll.Workflow(definition={"StartAt": "Charge", "States": states}, traffic=ll.Poisson(rate_per_s=1))
    work = function(steps=[ll.Step(latency_s=0.1, commits=True)])
    advice = ll.recommend(ll.Scenario(functions={"work": work}, workflows={"Flow": workflow}))
    assert advice.set == {}
    assert advice.further[0].name == "express"


def test_an_application_that_fails_today_is_named_and_the_rest_are_sized():
    advice = ll.recommend(ll.Scenario(functions={"full": known(10, reserved=2), "fine": known(1)}))
    assert not advice.met
    assert advice.set == {"fine.memory_mb": 256}
    assert advice.functions["full"].binding == "today"
    assert "1 of 2 functions could not be sized" in advice.headline


def test_functions_that_only_fail_together_need_the_accounts_limit_raised():
    functions = {"one": known(120), "two": known(120)}
    advice = ll.recommend(ll.Scenario(functions=functions, account=ll.Account(concurrency=110)))
    assert not advice.met
    assert advice.set["account.concurrency"] > 140


def test_an_unknown_that_has_no_bound_is_asked_for():
    advice = ll.recommend(ll.Scenario(functions={"api": known(1, unknown=["trigger"]), "fine": known(1)}))
    assert advice.needs == ("api.trigger",)
    assert advice.set == {"fine.memory_mb": 256}


def test_more_traffic_is_held_to_todays_p99():
    worker = function(2, trigger=ll.SQS(batch_size=1, maximum_concurrency=5, visibility_timeout_s=180))
    scenario = ll.Scenario(functions={"worker": worker})
    advice = ll.recommend(scenario, traffic=10)
    assert advice.met
    assert advice.set["worker.trigger.maximum_concurrency"] > 10
    assert p99s_s(advice.scenario)["worker"] <= 1.05 * p99s_s(scenario)["worker"]


def test_an_application_that_cannot_be_run_does_not_spare_the_others_their_joint_trial():
    """Each of the two has 100 calls in flight on average, and the account has room for 150."""
    task = {"Type": "Task", "Resource": "step", "End": True}
    unstarted = ll.Workflow(definition={"StartAt": "Only", "States": {"Only": task}})
    functions = {"a": known(50, duration_s=2), "b": known(50, duration_s=2), "step": known()}
    advice = ll.recommend(ll.Scenario(functions=functions, workflows={"W": unstarted}, account={"concurrency": 150}))
    assert advice.functions["step"].needs
    assert advice.set["account.concurrency"] > 200


def test_each_application_keeps_its_own_changes_and_limits():
    scenario = ll.Scenario(
        functions={"a": function(1, steps=[ll.Step(uses="db")]), "b": function(1, trigger=ll.SQS(max_receive_count=2))},
        dependencies={"db": ll.Dependency(latency_s=0.01), "idle": ll.Dependency(latency_s=0.01)},
        changes=[ll.Change(at_s=10, set={"db.latency_s": 1, "traffic": 2}), ll.Change(at_s=20, redrive="b")],
        unread=[{"name": "Firewall", "what": "It refuses.", "functions": ["b"], "safe_per_s": 5}],
    )
    first, second = applications_of(scenario)
    assert (list(first.dependencies), first.changes, first.unread) == (["db", "idle"], scenario.changes[:1], ())
    assert [dict(one.set) or one.redrive for one in second.changes] == [{"traffic": 2}, "b"]
    assert second.unread == scenario.unread


def test_an_overloaded_queue_is_priced_by_its_traffic_alone():
    worker = function(100, trigger=ll.SQS(batch_size=1, maximum_concurrency=25, visibility_timeout_s=180))
    advice = ll.recommend(ll.Scenario(functions={"worker": worker}), p99_s=5)
    assert advice.bill.loc["compute", "today"] == pytest.approx(100 * MONTH_S * 0.5 * GB_S, rel=0.02)


def test_the_command_sizes_every_function(tmp_path):
    ll.save_scenario(ll.Scenario(functions={"one": known(1), "two": known(2)}), tmp_path / "app.toml")
    arguments = ["recommend", str(tmp_path / "app.toml"), "--json", "-o", str(tmp_path / "better.toml")]
    answer = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert answer["met"]
    assert answer["set"] == {"one.memory_mb": 256, "two.memory_mb": 256}
    assert answer["today_usd"] - answer["monthly_usd"] == pytest.approx(answer["saving_usd"])
    assert answer["functions"]["two"]["memory_mb"] == 256
    assert ll.load_scenario(tmp_path / "better.toml").functions["one"].memory_mb == 256


def test_a_queues_long_waits_do_not_hide_the_p99_of_an_api_on_the_same_function():
    queue = ll.SQS(batch_size=100, batch_window_s=20, visibility_timeout_s=200)
    sources = {
        "jobs": ll.Source(trigger=queue, traffic=ll.Poisson(rate_per_s=1)),
        "web": ll.Source(traffic=ll.Poisson(rate_per_s=1)),
    }
    advice = ll.recommend(ll.Scenario(functions={"both": known(cpu_share=0.2, sources=sources)}))
    assert advice.set["both.memory_mb"] == 832


def test_a_fifo_queue_that_misses_its_target_is_not_tried_with_batches_that_aws_refuses():
    queue, traffic = ll.SQS(fifo_groups=1), ll.Burst(size=20)
    worker = ll.Function(per_record_s=0.2, timeout_s=10, trigger=queue, traffic=traffic)
    assert not ll.recommend(ll.Scenario(functions={"worker": worker}, horizon_s=60), p99_s=1).met


def test_a_function_that_is_kept_for_the_sake_of_others_is_named(three):
    kept = replace(three.functions["small"], set={}, binding="others", reason="Its caller would be slower.")
    text = replace(three, functions={**three.functions, "small": kept}).text()
    assert "small: Keep its settings, because a change would hurt other functions. Its caller would be slower." in text


def test_a_neighbour_at_its_p99_limit_does_not_block_a_saving():
    """An earlier answer has put `search` beyond its limit. That must not count against a smaller `mailer`."""
    query, spread = [ll.Step(uses="db")], ll.LogNormal(median=0.25, p99=0.6)
    search = function(10, memory_mb=2048, memory_used_mb=110, cpu_share=0.02, duration_s=spread, steps=query)
    mailer = function(memory_mb=1536, memory_used_mb=110, cpu_share=0.01, duration_s=0.8, steps=query)
    functions = {"search": search, "book": function(2, steps=[ll.Step(sends="mailer")])}
    functions["mailer"] = mailer.replace(trigger=ll.SQS(batch_size=1, visibility_timeout_s=180))
    limit = Limit("p99", Metric("functions", "search", "slow", limit_s=0.7), 1e-5, "", "today")
    stack = ll.Scenario(functions=functions, dependencies={"db": ll.Dependency(latency_s=0.02)})
    judge = judge_of(stack, Objective(targets=(limit,)), seed=0)
    earlier, cheaper = {"search.memory_mb": 256}, {"mailer.memory_mb": 512}
    assert not judge.copes(earlier)
    assert judge.targets_after(earlier, "search") == (limit,)
    held = judge.holding_to(targets=judge.targets_after(earlier, "mailer"), baseline=earlier)
    assert held.copes(earlier | cheaper)
    assert not held.copes({"search.memory_mb": 192})
