"""A finding about a scenario names the real cause, and gives a fix that a simulation bears out."""

from pathlib import Path

import numpy as np
import pytest

import lambdalab as ll
from lambdalab import theory
from lambdalab.advice import diagnosis

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")


def load(name):
    return ll.load_scenario(Path(__file__).parent / "scenarios" / f"{name}.toml")


def scenario(horizon_s=600, others=None, **settings):
    return ll.Scenario(functions={"api": ll.Function(**settings), **(others or {})}, horizon_s=horizon_s)


def found(source):
    return {finding.kind: finding for finding in ll.diagnose(source).findings}


def applied(source, finding, seed=0):
    return ll.simulate(source.replace(finding.set), seed).totals()[finding.function]


def test_a_day_is_run_whole_and_its_throttles_cured():
    day = load("daily").replace(
        {"a.traffic.rate_per_s": 0.5, "a.duration_s": 20, "a.timeout_s": 60}
    )  # the same load, in fewer requests
    throttles = found(day)["throttles"]
    assert throttles.figures["throttles"] / (0.5 * 86_400) == pytest.approx(0.17, abs=0.01)
    assert list(throttles.set) == ["a.reserved"]
    assert max(throttles.after["throttles"], applied(day, throttles, seed=7)["throttles"]) <= 3


def test_a_saturated_step_is_one_problem():
    overload = load("database-overload").scaled(10)
    report = ll.diagnose(overload)
    (problem,) = (one for one in report.findings if one.level == "problem")
    assert (problem.kind, problem.cause) == ("saturated_step", "worker.steps.0.rate_limit_per_s")
    symptoms = {one.kind for one in report.findings if one.symptom_of == problem.cause}
    assert {"timeouts", "double_writes"} <= symptoms
    assert problem.before["double_writes"] > 1000
    assert applied(overload, problem, seed=7)["double_writes"] <= 0.001 * problem.after["requests"]
    assert not any("timeout_s" in path for path in report.set)


def test_a_step_with_room_is_not_blamed():
    assert found(load("database-overload")) == {}


def test_a_growing_backlog_is_a_problem_at_any_age():
    growing = load("growing-backlog").scaled(10)
    backlog = found(growing)["backlog"]
    assert (backlog.level, backlog.figures["growing"]) == ("problem", True)
    assert backlog.set["worker.trigger.maximum_concurrency"] > 400 * 0.276
    assert applied(growing.replace({"horizon_s": 2700}), backlog, seed=7)["latency_p99_s"] < 30


@pytest.mark.parametrize("trigger", [ll.SQS(batch_size=1, maximum_concurrency=10), ll.Stream(batch_size=1, shards=10)])
@pytest.mark.parametrize(
    ("traffic", "growing"),
    [
        (ll.Poisson(rate_per_s=11), True),
        (ll.Counts(counts=[660] * 10), True),
        (ll.Ramp(at_s=[0, 600], rate_per_s=[2, 14]), True),
        (ll.Poisson(rate_per_s=7), False),
        (ll.Mix(of=[ll.Poisson(rate_per_s=1), ll.Burst(size=2000, at_s=500)]), False),  # behind, but catching up
        (ll.Burst(size=1000, at_s=590), False),
    ],
    ids=lambda value: getattr(value, "kind", None),
)
def test_only_a_backlog_that_keeps_growing_is_said_to(trigger, traffic, growing):
    backlog = found(scenario(duration_s=1, trigger=trigger, traffic=traffic)).get("backlog")
    assert bool(backlog and backlog.figures["growing"]) == growing


def test_a_trigger_that_aws_refuses_is_a_problem():
    short = load("short-visibility")
    (finding,) = (one for one in ll.diagnose(short).findings if one.level == "problem")
    assert finding.set == {"worker.trigger.visibility_timeout_s": 6 * 300}
    assert found(short.replace(finding.set)) == {}


def test_dead_letters_that_rest_on_an_assumption_get_a_range():
    outage = load("assumed-dead-letters")
    findings = found(outage)
    figures = (findings.get("dead_letters") or findings["possible_losses"]).figures
    assert figures["low"] == 0
    assert figures["high"] == pytest.approx(2400, rel=0.15)
    assert "platform.sqs_backs_off" in figures["assumptions"]
    assert "It is caused by the outage of" in findings["timeouts"].evidence
    assert findings["timeouts"].set == {}


def test_an_assumption_that_the_scenario_states_is_not_varied():
    stated = load("assumed-dead-letters").replace({"platform.sqs_backs_off": True})
    assert all("platform.sqs_backs_off" not in one.figures.get("assumptions", ()) for one in found(stated).values())


def test_losses_under_other_assumptions_are_not_an_all_clear():
    possible = found(load("assumed-dead-letters").replace({"platform.sqs_returns_to": "back"}))["possible_losses"]
    assert possible.figures["high"] > 1000


def test_a_fix_does_not_starve_a_neighbour():
    web = {"web": ll.Function(duration_s=1, traffic=ll.Poisson(rate_per_s=100))}
    shared = scenario(120, web, duration_s=1, reserved=20, traffic=ll.Poisson(rate_per_s=60))
    shared = shared.replace({"account.concurrency": 180})
    after = ll.simulate(shared.replace(found(shared)["throttles"].set)).totals()
    assert after["web"]["throttles"] + after["api"]["throttles"] <= 2


def test_a_reservation_beside_a_busy_neighbour_is_raised_and_not_removed():
    caller = ll.Function(duration_s=1, traffic=ll.Poisson(rate_per_s=150), steps=[ll.Step(calls="api", count=0.01)])
    source = scenario(60, {"caller": caller}, duration_s=1, reserved=10, traffic=ll.Poisson(rate_per_s=20))
    least = next(limit for limit in range(10, 100) if theory.erlang_b(21.5, limit) < 0.001)
    assert least <= ll.diagnose(source).set["api.reserved"] <= 1.4 * least


def test_less_memory_is_advised_only_where_it_is_known_to_be_no_slower():
    fields = {"memory_mb": 1024, "memory_used_mb": 80, "duration_s": 1, "traffic": ll.Steady(rate_per_s=1)}
    assert found(scenario(cpu_share=0, **fields))["memory_oversized"].set == {"api.memory_mb": 128}
    for doubt in ({"cpu_share": 1}, {}, {"cpu_share": 0, "unknown": ["timeout_s"]}):
        assert found(scenario(**fields, **doubt))["memory_oversized"].set == {}


def test_a_saving_that_would_be_slower_is_taken_in_part():
    """A tenth of the time is CPU. At 704 MB a call takes 0.9 + 0.1 * 1024 / 704 = 1.045 s, and at 640 MB 1.06 s."""
    fields = {"memory_mb": 1024, "memory_used_mb": 80, "duration_s": 1, "traffic": ll.Steady(rate_per_s=1)}
    saving = found(scenario(cpu_share=0.1, **fields))["memory_oversized"]
    saved_usd = 730 * 3600 * (1 - 1.046 * 704 / 1024) * 0.0000166667
    assert saving.set == {"api.memory_mb": 704}
    assert f"That saves ${saved_usd:.2f} a month" in saving.fix


def test_a_caller_and_its_callee_share_the_five_per_cent():
    sized = {"memory_mb": 1024, "memory_used_mb": 80, "duration_s": 1, "timeout_s": 30, "cpu_share": 0.1}
    api = ll.Function(**sized, traffic=ll.Steady(rate_per_s=1), steps=[ll.Step(calls="inner")])
    chain = ll.Scenario(functions={"api": api, "inner": ll.Function(**sized)})
    plan = ll.diagnose(chain).set
    before, after = (ll.simulate(one).summary()["latency_p99_s"] for one in (chain, chain.replace(plan)))
    assert 1.03 < after["api"] / before["api"] <= 1.05


def test_a_scenario_too_large_to_search_still_gets_its_verdict(monkeypatch):
    monkeypatch.setattr(diagnosis, "SEARCH_EVENTS", 0)
    report = ll.diagnose(scenario(duration_s=1, reserved=1, traffic=ll.Burst(size=5)))
    assert (report.copes, report.copes_with_plan, report.set) == (False, None, {})
    assert report.findings[0].level == "problem"
    assert any("too large" in note for note in report.notes)


def troubled(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    step = ll.Step(
        latency_s=ll.LogNormal(median=0.1, p99=pick(0.3, 1.5)),
        commits=pick(True, False),
        failure_rate=pick(0, 0, 0.03),
        rate_limit_per_s=pick(None, 8, 25),
        over_limit=pick("queue", "throttle"),
    )
    trigger = [
        ll.Sync(retry=ll.Retry(attempts=pick(1, 3), timeout_s=pick(None, 1))),
        ll.Async(max_age_s=pick(60, 21_600)),
        ll.SQS(batch_size=pick(1, 10), max_receive_count=pick(1, 3), maximum_concurrency=pick(None, 2, 20)),
        ll.Stream(batch_size=pick(5, 100), max_retries=pick(1, 5)),
    ][seed % 4]
    traffic = pick(ll.Poisson(rate_per_s=12), ll.Burst(size=400, every_s=100), ll.Clumps(rate_per_s=5, size=20))
    fields = {"timeout_s": pick(1, 3, 10), "reserved": pick(None, 2, 10), "init_s": 0.5, "duration_s": 0.05}
    return scenario(300, steps=[step], trigger=trigger, traffic=traffic, **fields)


@pytest.mark.parametrize("seed", range(8))
def test_a_plan_does_what_it_says_and_no_harm(seed):
    made = troubled(seed)
    report = ll.diagnose(made)
    before, after = (ll.simulate(one).totals()["api"] for one in (made, made.replace(report.set)))
    for finding in (one for one in report.findings if one.after):
        assert finding.set.items() <= report.set.items()
        assert all(finding.after[key] == after[key] for key in ("failed", "throttles", "timeouts", "double_writes"))
    failed = before["failed"] + before["unfinished"]
    assert after["failed"] + after["unfinished"] <= failed + 3 * failed**0.5
    assert report.copes or report.set


def test_a_plan_that_cures_a_failure_cuts_no_memory():
    roomy = {"memory_mb": 1024, "memory_used_mb": 80, "cpu_share": 0, "duration_s": 1, "timeout_s": 10}
    others = {"web": ll.Function(traffic=ll.Steady(rate_per_s=1), **roomy)}
    throttled = scenario(600, others, duration_s=1, reserved=2, traffic=ll.Poisson(rate_per_s=3))
    plan = ll.diagnose(throttled).set
    assert set(plan) == {"api.reserved"}
    assert ll.diagnose(throttled.replace(plan)).set == {"web.memory_mb": 128}


def idly_provisioned(**settings):
    return ll.Function(duration_s=0.1, init_s=0.001, provisioned=10, traffic=ll.Poisson(rate_per_s=1), **settings)


def test_a_plan_that_cures_a_failure_keeps_provisioned_concurrency():
    busy = {"duration_s": 1, "reserved": 2, "traffic": ll.Poisson(rate_per_s=5)}
    assert list(ll.diagnose(scenario(600, {"idle": idly_provisioned()}, **busy)).set) == ["api.reserved"]


@pytest.mark.parametrize(("unknown", "plan"), [((), {"api.provisioned": 0}), (("init_s",), {})])
def test_provisioned_concurrency_is_removed_only_if_the_cold_start_is_known(unknown, plan):
    # With a call every five minutes, many would start cold.
    rare = idly_provisioned(unknown=unknown).replace(traffic=ll.Poisson(rate_per_s=1 / 300))
    assert ll.diagnose(ll.Scenario(functions={"api": rare}, horizon_s=86_400)).set == plan


def behind_a_reservation(rate_per_s, connections):
    traffic, query = ll.Poisson(rate_per_s=rate_per_s), ll.Step(uses="db")
    api = ll.Function(duration_s=0.01, init_s=5, reserved=2, traffic=traffic, steps=[query])
    return ll.Scenario(
        functions={"api": api}, dependencies={"db": ll.Dependency(latency_s=0.4, connections=connections)}
    )


def test_a_masked_limit_that_the_plan_never_meets_is_no_problem():
    # By Erlang B, a load of 0.82 needs 6 environments. With no reservation, a slow cold start would open more than 7.
    source = behind_a_reservation(rate_per_s=2, connections=7)
    report = ll.diagnose(source)
    assert [one.is_masked for one in report.diagnosis.assessment.causes] == [False, True]
    assert [one.cause for one in report.findings if one.cause] == ["api.reserved"]
    assert report.set in ({"api.reserved": 6}, {"api.reserved": 7})


def test_a_limit_that_a_reservation_masks_is_not_named_first():
    source = behind_a_reservation(rate_per_s=10, connections=6)
    found = ll.headroom(source)
    assert found.bottleneck == "api.reserved"
    report = ll.diagnose(source)
    reservation, connections = (one for one in report.findings if one.cause)
    assert (reservation.cause, connections.cause) == ("api.reserved", "dependencies.db.connections")
    assert "proxy" in connections.fix
    assert "proxy" not in reservation.fix
    assert reservation.set == connections.set == report.set


@pytest.mark.parametrize("partial_responses", [False, True])
@pytest.mark.parametrize(
    ("trigger", "limit"),
    [(ll.Stream(shards=2, batch_size=10), "max_retries"), (ll.SQS(fifo_groups=2, batch_size=10), "max_receive_count")],
)
def test_a_bad_record_is_set_aside_and_not_spread_over_more_capacity(trigger, limit, partial_responses):
    trigger = trigger.replace(partial_responses=partial_responses)
    source = scenario(7_200, per_record_s=0.02, poison=[100], trigger=trigger, traffic=ll.Steady(rate_per_s=1))
    keys = {path.rpartition(".")[2] for path in ll.diagnose(source).set}
    assert limit in keys
    assert keys.isdisjoint({"shards", "parallelization_factor", "fifo_groups"})
