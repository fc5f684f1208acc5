"""Inputs on which the commands once contradicted each other, or gave advice that did not hold."""

import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

import lambdalab as ll
from lambdalab.advice.assessment import Assessment
from lambdalab.advice.diagnosis import Diagnosis
from lambdalab.advice.explanation import Explanation
from lambdalab.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")
SHOP = ll.load_scenario(ll.example("shop.toml"))
FITTED = Path(__file__).parents[1] / "fitting" / "faults"


def load(name):
    return ll.load_scenario(Path(__file__).parent / "faults" / f"{name}.toml")


def problems(report):
    return [finding for finding in report.findings if finding.level == "problem"]


@pytest.mark.parametrize("seed", range(4))
def test_a_quiet_functions_own_errors_are_not_put_down_to_load(seed):
    busy = ll.Function(duration_s=0.05, traffic=ll.Poisson(rate_per_s=100))
    quiet = ll.Function(duration_s=0.05, error_rate=0.004, traffic=ll.Poisson(rate_per_s=0.3))
    scenario = ll.Scenario(functions={"busy": busy, "quiet": quiet})
    assert Assessment(scenario, seed).copes is True
    # Erlang B: one environment refuses 13% of these calls.
    throttled = scenario.replace({"quiet.reserved": 1, "quiet.duration_s": 0.5})
    assert Assessment(throttled, seed).copes is False


def copes(scenario, seed):
    return Assessment(scenario, seed).copes


@pytest.mark.parametrize("seed", range(3))
def test_the_shop_at_six_times_has_one_problem_on_every_seed(seed):
    found = Diagnosis(SHOP.scaled(6), seed, None, with_plan=False)
    assert (found.copes, [one.cause for one in problems(found)]) == (False, ["dependencies.db.connections"])


def test_the_shops_report_agrees_with_its_headroom_and_its_plan_holds():
    report = ll.diagnose(SHOP, traffic=6)
    room = report.headroom
    assert (report.copes, room.copes, room.bottleneck) == (False, False, problems(report)[0].cause)
    assert "It fails at 6 times today's traffic. The most that it takes is 5." in room.headline
    fixed = SHOP.scaled(6).replace(report.set)
    assert copes(fixed, seed=1)
    flows = ll.simulate(fixed, seed=2).flow_totals()["api"]
    assert flows["completed"] == flows["requests"]
    assert "6 times today&#39;s traffic" in report.to_html()


def test_steady_traffic_has_one_headroom_at_any_horizon():
    multiples = {ll.headroom(load("slow-init").replace(horizon_s=horizon_s)).multiple for horizon_s in (60, 86_400)}
    assert len(multiples) == 1
    assert 8 <= multiples.pop() <= 10  # the reservation of 20 allows 200 requests a second


def test_failures_of_a_cold_opening_are_no_problem_for_steady_traffic():
    minute = load("slow-init").scaled(5).replace(horizon_s=60)
    assert ll.simulate(minute).totals()["api"]["failed_share"] > 0.05
    report = ll.diagnose(minute)
    assert (report.copes, problems(report)) == (True, [])


def test_a_short_horizon_gets_a_multiple_that_holds():
    short = load("short-horizon")
    at_most = short.scaled(ll.headroom(short).multiple)
    runs = ll.sweep(at_most.replace(horizon_s=3600), [{}], replications=10, seed=100, jobs=1)
    assert (runs.failed_share <= 0.001).all()
    assert copes(at_most, seed=5)


def test_a_plan_has_one_value_for_each_key():
    report = ll.diagnose(load("two-values"))
    assert {"spillover", "idle_provisioned"} <= {finding.kind for finding in report.findings}
    assert all(finding.set.items() <= report.set.items() for finding in report.findings)
    levels = {finding.kind: finding.level for finding in report.findings}
    to_act_on = {kind for kind in ("spillover", "idle_provisioned") if levels[kind] != "note"}
    assert to_act_on == {"idle_provisioned" if report.set.get("api.provisioned") == 0 else "spillover"}


def test_a_plan_clears_the_problem():
    tangle = load("fix-does-not-clear")
    found = Diagnosis(tangle, 0, None)
    assert (found.copes, found.copes_with_plan) == (False, True)
    assert copes(tangle.replace(found.plan), seed=3)


def test_recommend_mends_a_trigger_that_aws_refuses():
    advice = ll.recommend(load("refused-trigger"), p99_s=5)
    assert advice.set == {"worker.trigger.visibility_timeout_s": 360}
    assert "keep" not in advice.headline


def worker(steps, dependencies=None, **settings):
    function = ll.Function(steps=steps, **settings)
    return ll.Scenario(functions={"f": function}, dependencies=dependencies or {}, horizon_s=600)


def test_two_ways_of_writing_a_records_time_get_one_plan():
    queue = {"timeout_s": 4, "trigger": ll.SQS(max_receive_count=3), "traffic": ll.Burst(size=200)}
    plans = [ll.diagnose(worker([step], **queue)).set for step in ({"latency_s": 1}, {"latency_s": 0.1, "count": 10})]
    assert plans[0] == plans[1]
    assert plans[0]["f.trigger.batch_size"] <= 3


def test_a_rate_limit_on_a_step_and_on_a_dependency_get_one_plan():
    queue = {"trigger": ll.SQS(batch_size=1, max_receive_count=2), "traffic": ll.Burst(size=600, every_s=300)}
    limit = {"latency_s": 0.5, "rate_limit_per_s": 10}
    on_step, on_dependency = worker([limit], **queue), worker([{"uses": "db"}], {"db": limit}, **queue)
    assert ll.diagnose(on_step).set == ll.diagnose(on_dependency).set
    assert ll.diagnose(on_step).set["f.trigger.maximum_concurrency"] <= 7  # 5 keep it just busy, by Little's law


def test_findings_are_ordered_by_harm():
    functions = {
        f"f{index}": ll.Function(duration_s=0.1, error_rate=0.015, traffic=ll.Poisson(rate_per_s=5))
        for index in range(4)
    }
    functions["rare"] = ll.Function(duration_s=0.1, error_rate=0.3, traffic=ll.Poisson(rate_per_s=0.05))
    assert ll.diagnose(ll.Scenario(functions=functions)).findings[0].function == "rare"
    functions["rare"] = functions["rare"].replace(error_rate=0.95)
    report = ll.diagnose(ll.Scenario(functions=functions))
    assert (report.copes, report.findings[0].cause) == (False, "rare.error_rate")
    assert "No setting cures it" in report.findings[0].fix


def test_a_busy_fifo_queue_gets_an_answer():
    found = ll.check(Path(__file__).parent / "faults" / "busy-fifo.toml")
    assert (found.copes, found.fails()) == (False, True)


def test_the_plan_is_toml_that_can_be_pasted():
    capped = ll.SQS(batch_size=1, maximum_concurrency=2)
    scenario = worker([{"latency_s": 1}], trigger=capped, traffic=ll.Poisson(rate_per_s=5))
    found = Diagnosis(scenario, 0, None)
    _, toml = Explanation(found).plan_as_typed("")
    pasted = scenario.settings()["functions"]["f"] | tomllib.loads(toml)["functions"]["f"]
    assert ll.Function(**pasted) == scenario.replace(found.plan).functions["f"]


def test_an_unknown_is_needed_only_where_it_could_overturn_the_verdict():
    quiet = FITTED / "quiet-queue" / "app.toml"
    busy = ll.diagnose(quiet, traffic=8)
    assert (busy.copes, busy.headroom) == (None, None)
    assert "Payment.per_record_s" in busy.needs
    assert "--per-record" in str(busy)
    assert "Nothing here needs action" not in str(busy)


def test_a_log_does_not_say_what_triggers_its_function():
    fitted = ll.fit(FITTED / "sqs-log-as-api" / "worker.log.gz", timeout_s=30)
    advice = ll.recommend(fitted, p99_s=5, traffic=200)
    assert (advice.met, "trigger" in advice.needs) == (False, True)
    assert "--trigger" in advice.reason


def test_a_little_more_traffic_keeps_a_templates_problem(tmp_path):
    inputs = [str(ll.example(name)) for name in ("template.yaml", "orders.log.gz")]
    CliRunner().invoke(app, ["import", *inputs, "-o", str(tmp_path / "app.toml")], catch_exceptions=False)
    reports = [ll.diagnose(tmp_path / "app.toml", traffic=traffic) for traffic in (1, 1.01)]
    assert [[one.kind for one in problems(report)] for report in reports] == [["throttled_to_dead_letters"]] * 2
    assert [(report.copes, report.headroom) for report in reports] == [(None, None)] * 2


@pytest.mark.parametrize(("rate_per_s", "level"), [(1, "note"), (0.003, "warning")])
def test_cold_starts_need_action_only_if_they_go_on_once_it_is_warm(rate_per_s, level):
    api = ll.Function(duration_s=2, init_s=3, timeout_s=10, traffic=ll.Poisson(rate_per_s=rate_per_s))
    report = ll.diagnose(ll.Scenario(functions={"api": api}, horizon_s=120 / rate_per_s))
    assert [one.level for one in report.findings if one.kind == "cold_starts"] == [level]


def test_the_findings_cover_a_whole_day_whatever_the_horizon():
    queue = ll.SQS(batch_size=1, maximum_concurrency=2, visibility_timeout_s=180)
    worker = ll.Function(timeout_s=30, duration_s=5, trigger=queue, traffic=ll.Daily(rate_per_s=0.35, swing=0.9))
    hour, day = (ll.diagnose(ll.Scenario(functions={"w": worker}, horizon_s=one)) for one in (3600, 86_400))
    assert [one.title for one in hour.findings] == [one.title for one in day.findings]
    assert "backlog" in [one.kind for one in hour.findings]


def test_a_cause_that_a_change_sets_says_so():
    api = ll.Function(duration_s=0.05, reserved=10, traffic=ll.Poisson(rate_per_s=5))
    cut = ll.Change(at_s=600, until_s=900, set={"api.reserved": 1})
    evidence = ll.diagnose(ll.Scenario(functions={"api": api}, changes=[cut], horizon_s=1200)).findings[0].evidence
    assert "Change number 1 sets it at 10 min" in evidence
    assert "All 1 of its reserved" in evidence
