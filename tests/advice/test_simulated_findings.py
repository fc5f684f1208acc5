import json

import pytest

import lambdalab as ll
from lambdalab.advice.assessment import Assessment
from lambdalab.advice.findings import from_run
from lambdalab.logs import write_log


def scenario(horizon_s=600, account=None, **settings):
    return ll.Scenario(functions={"api": ll.Function(**settings)}, horizon_s=horizon_s, account=account or ll.Account())


def found(source):
    report = ll.diagnose(source)
    json.dumps(report.to_dict(), allow_nan=False)
    assert "nan" not in report.to_html().lower()
    return {finding.kind: finding for finding in report.findings}


@pytest.mark.parametrize("trigger", [ll.Sync(), ll.Async(), ll.SQS(), ll.Stream(shards=2)], ids=lambda one: one.kind)
def test_a_healthy_run_has_no_findings(trigger):
    duration_s = ll.LogNormal(median=0.1, p99=0.4)
    assert found(scenario(duration_s=duration_s, init_s=0.3, traffic=ll.Poisson(rate_per_s=10), trigger=trigger)) == {}


def test_a_run_with_no_traffic():
    assert found(scenario(duration_s=1, traffic=ll.Poisson(rate_per_s=0))) == {}


@pytest.mark.parametrize(
    ("limit", "throttles", "settings"),
    [
        ("reserved", 4, {"reserved": 2, "traffic": ll.Burst(size=6)}),
        ("account", 5, {"account": ll.Account(concurrency=10), "traffic": ll.Burst(size=15)}),
        ("scaling", 200, {"account": ll.Account(concurrency=5000), "traffic": ll.Burst(size=1200)}),
        ("rate", 30 * 600 - 20, {"reserved": 2, "traffic": ll.Steady(rate_per_s=50)}),
    ],
)
def test_throttles_name_their_limit(limit, throttles, settings):
    figures = found(scenario(duration_s=0.005, **settings))["throttles"].figures
    assert (figures["limit"], figures["throttles"]) == (limit, pytest.approx(throttles, rel=0.001))


def test_spillover_names_its_limit():
    fast = found(scenario(60, duration_s=0.027, provisioned=5, traffic=ll.Steady(rate_per_s=71)))["spillover"]
    assert fast.figures["limit"] == "rate"
    assert "at least 8" in fast.fix
    slow = found(scenario(60, duration_s=1, provisioned=5, traffic=ll.Steady(rate_per_s=10)))["spillover"]
    assert slow.figures == {"limit": "concurrency", "spilt": 300}


def test_throttles_dead_letter_healthy_messages():
    queue = ll.SQS(batch_size=1, visibility_timeout_s=20, max_receive_count=1)
    run = scenario(duration_s=10, timeout_s=15, reserved=5, traffic=ll.Burst(size=25), trigger=queue)
    finding = found(run)["dead_letters"]
    assert finding.figures == {"dead_letters": ll.simulate(run).totals()["api"]["dead_letters"], "lost": 0}
    assert (finding.level, finding.symptom_of) == ("note", "api.reserved")
    assert "maximum_concurrency" in finding.fix


def test_retries_write_twice_and_events_are_lost():
    steps = [ll.Step(name="export", latency_s=0.1, commits=True)]
    findings = found(scenario(steps=steps, error_rate=1, traffic=ll.Burst(size=4), trigger=ll.Async()))
    assert findings["double_writes"].figures["double_writes"] == 4
    assert findings["given_up"].figures == {"dead_letters": 0, "lost": 4}


def test_callers_that_stop_waiting_are_seen_though_lambda_counts_no_error():
    caller = ll.Sync(retry=ll.Retry(attempts=1, timeout_s=60))
    findings = found(scenario(duration_s=70, timeout_s=300, traffic=ll.Burst(size=3), trigger=caller))
    assert findings["callers_gave_up"].figures["failed"] == 3


def test_a_poison_record_makes_a_backlog():
    findings = found(scenario(duration_s=0.1, poison=[50], traffic=ll.Steady(rate_per_s=1), trigger=ll.Stream()))
    assert findings["backlog"].level == "problem"
    assert findings["backlog"].figures["unfinished"] == pytest.approx(550, abs=1)


def test_idle_provisioned_is_priced_against_the_same_traffic_without_it():
    hourly = scenario(
        86_400, duration_s=1, init_s=5, memory_mb=1024, provisioned=1, traffic=ll.Steady(rate_per_s=1 / 3600)
    )
    figures = found(hourly)["idle_provisioned"].figures
    assert figures["cold_starts_avoided_per_month"] == pytest.approx(730 * 23 / 24)  # the first call finds it warm
    assert figures["usd_per_month_without"] == pytest.approx(
        730 * ((1 + 5 * 23 / 24) * 0.0000166667 + 0.2e-6 + 267 * 0.5 / 2**30)
    )
    assert figures["idle_usd_per_month"] == pytest.approx(730 * 3600 * 0.0000041667, rel=0.002)


def test_the_cold_starts_that_a_log_says_are_avoided_are_near_the_simulators(tmp_path):
    run = scenario(3 * 86_400, duration_s=1, init_s=0.2, provisioned=3, traffic=ll.Poisson(rate_per_s=0.003))
    run = run.replace({"platform.idle_s": 300})
    write_log(ll.simulate(run, record=True).invocations(), tmp_path / "api.log")
    logged, simulated = (found(source)["idle_provisioned"].figures for source in (tmp_path, run))
    for figure in ("cold_starts_avoided_per_month", "usd_per_month_without"):
        assert logged[figure] == pytest.approx(simulated[figure], rel=0.05)


def test_a_simulated_leak_is_found_in_the_run_and_in_its_log(tmp_path):
    leaky = {"memory_mb": 512, "memory_used_mb": 112, "memory_leak_mb": 0.8, "out_of_memory": "timeout"}
    result = ll.simulate(scenario(1800, duration_s=0.2, traffic=ll.Poisson(rate_per_s=5), **leaky), record=True)
    write_log(result.invocations(), tmp_path / "api.log")
    for source in (result, tmp_path):
        figures = found(source)["memory_growth"].figures
        assert figures["invocations_to_limit"] == pytest.approx(500, rel=0.02)
        assert figures["timeouts_at_full_memory"] == figures["timeouts"] > 0


def test_a_file_a_scenario_and_its_results_give_one_report(tmp_path):
    run = scenario(900, duration_s=0.5, reserved=2, error_rate=0.1, traffic=ll.Poisson(rate_per_s=3))
    ll.save_scenario(run, tmp_path / "api.toml")
    report = ll.diagnose(tmp_path / "api.toml", seed=4).to_dict()
    for result in (ll.simulate(run, 4), ll.simulate(run, 4, record=True)):
        assert ll.diagnose(result).to_dict() == report
    assert sum(line["cost_usd"] for line in report["bill"]) == pytest.approx(result.totals()["api"]["cost_usd"])
    with pytest.raises(ll.InputError, match="states this itself"):
        ll.diagnose(run, timeout_s=5)


def test_a_large_run_is_reported_from_its_counters(monkeypatch):
    run = scenario(900, duration_s=0.5, init_s=1, reserved=2, error_rate=0.1, traffic=ll.Poisson(rate_per_s=3))
    whole = ll.diagnose(run).to_dict()
    monkeypatch.setattr(from_run, "MOST_ROWS", 1000)
    assert list(found(run)) == ["throttles", "errors"]
    assert "memory_tight" in found(run.replace({"api.memory_used_mb": 120}))
    counted = ll.diagnose(run).to_dict()
    assert any("rest on its first" in note for note in counted["notes"])
    assert all(counted[key] == whole[key] for key in ("invocations", "errors", "handler_errors", "throttles", "bill"))


@pytest.mark.parametrize(("reserved", "advice"), [(1, 2), (3, 3), (1_100, 1_000)])
def test_the_advised_maximum_concurrency_is_one_that_aws_allows(reserved, advice):
    queue = ll.SQS(batch_size=1, visibility_timeout_s=900, max_receive_count=1)
    settings = {"duration_s": 600, "timeout_s": 900, "reserved": reserved, "traffic": ll.Burst(size=3 * advice)}
    run = scenario(account=ll.Account(concurrency=2_000), trigger=queue, **settings)
    assert found(run)["throttles"].set["api.trigger.maximum_concurrency"] == advice


BACKLOG = {"duration_s": 1, "traffic": ll.Burst(size=1000)}
POISONED = {"duration_s": 1, "poison": [3], "traffic": ll.Burst(size=10)}


@pytest.mark.parametrize(
    ("settings", "trigger", "key", "left"),
    [
        (BACKLOG, ll.SQS(batch_size=1, maximum_concurrency=2, retention_s=60), "trigger.maximum_concurrency", 0),
        (BACKLOG | {"reserved": 2}, ll.Async(max_age_s=60), "reserved", 0),
        (BACKLOG, ll.Stream(batch_size=1, max_age_s=60), "trigger.parallelization_factor", 0),
        (POISONED, ll.SQS(max_receive_count=2), "trigger.partial_responses", 1),
        (POISONED, ll.Stream(max_retries=2), "trigger.partial_responses", 1),
        (
            {"duration_s": 20, "timeout_s": 60, "traffic": ll.Burst(size=5)},
            ll.SQS(visibility_timeout_s=5, max_receive_count=2),
            "trigger.visibility_timeout_s",
            0,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")
def test_the_plan_stops_the_loss(settings, trigger, key, left):
    made = scenario(trigger=trigger, **settings)
    report = ll.diagnose(made)
    assert f"api.{key}" in report.set
    assert any(key in finding.fix for finding in report.findings if finding.level == "problem")
    assert ll.simulate(made).totals()["api"]["failed"] > left
    assert ll.simulate(made.replace(report.set)).totals()["api"]["failed"] == left


def test_a_batch_too_large_for_the_timeout_is_not_blamed_on_init():
    trigger = ll.SQS(max_receive_count=3, visibility_timeout_s=180)
    findings = found(scenario(per_record_s=4, init_s=1, timeout_s=30, traffic=ll.Burst(size=500), trigger=trigger))
    assert findings["timeouts"].set["api.trigger.batch_size"] < 7  # as many as there is time for
    assert "cold_starts" not in findings
    assert "committed" not in findings["duplicates"].evidence


def test_a_handler_that_always_hangs_is_not_blamed_on_init():
    findings = found(scenario(duration_s=60, init_s=1, timeout_s=30, traffic=ll.Steady(rate_per_s=0.1)))
    assert findings["timeouts"].chapter == "backoff"


def test_a_run_of_one_hour_of_a_daily_cycle_is_judged_as_a_day_and_gives_no_month():
    hour = scenario(3600, duration_s=0.1, reserved=1, traffic=ll.Daily(rate_per_s=0.5, hourly=[1] * 12 + [9] * 12))
    report = ll.diagnose(ll.simulate(hour))
    assert "part_of_cycle" in [one.kind for one in report.findings]
    assert report.copes is False  # at the peak, which that hour misses
    assert report.bill["month_usd"].isna().all()
    assert "part_of_cycle" not in found(hour)


def test_a_scenario_of_part_of_a_day_has_a_range_and_gets_no_smaller_size():
    settings = {"memory_mb": 1024, "memory_used_mb": 100, "duration_s": 0.5, "timeout_s": 30, "unknown": ["traffic"]}
    hours = scenario(7200, traffic=ll.Steady(rate_per_s=1), **settings)
    month_usd = 730 * 3600 * (0.5 * 0.0000166667 + 0.2e-6 + 267 * 0.5 / 2**30)
    assert ll.diagnose(hours).month_range_usd == pytest.approx((month_usd / 12, month_usd), rel=0.01)
    assert "if this pace holds" in found(hours)["memory_oversized"].evidence
    assert ll.diagnose(hours.replace({"api.cpu_share": 0})).set == {}


def test_errors_name_the_dependency_that_refused_the_calls():
    api = ll.Function(duration_s=0.1, traffic=ll.Poisson(rate_per_s=5), steps=[ll.Step(uses="db")])
    db = ll.Dependency(latency_s=0.01, rate_limit_per_s=4)
    result = ll.simulate(ll.Scenario(functions={"api": api}, dependencies={"db": db}, horizon_s=600))
    refused = result.dependency_totals()["db"]["refused"]
    assert f"It uses db, which refused {refused:,} calls." in found(result)["errors"].evidence


def test_an_authorizers_failures_are_not_callers_who_gave_up():
    trigger = ll.Sync(gateway="rest", authorizer={"function": "auth", "cache_s": 0})
    api = ll.Function(duration_s=0.1, traffic=ll.Poisson(rate_per_s=5), trigger=trigger)
    functions = {"api": api, "auth": ll.Function(duration_s=0.01, error_rate=0.05)}
    findings = found(ll.simulate(ll.Scenario(functions=functions, horizon_s=600)))
    assert findings["errors"].function == "auth"
    assert "callers_gave_up" not in findings


def test_a_message_that_waits_for_its_next_try_is_no_backlog():
    trigger = ll.SQS(visibility_timeout_s=400, max_receive_count=5)
    retried = scenario(duration_s=0.1, error_rate=0.02, traffic=ll.Poisson(rate_per_s=5), trigger=trigger)
    backlog = found(retried)["backlog"]
    assert (backlog.level, "visibility timeout" in backlog.fix) == ("note", True)

    # Two environments take 1,000 s for these, and a little more to poll.
    trigger = ll.SQS(batch_size=1, maximum_concurrency=2)
    backlog = found(scenario(duration_s=1, traffic=ll.Burst(size=2_000), trigger=trigger))["backlog"]
    assert (backlog.level, backlog.figures["oldest_s"]) == ("warning", pytest.approx(1_050, abs=60))


@pytest.mark.parametrize("partial_responses", [False, True])
@pytest.mark.parametrize("receives", [1, 2])
def test_a_steps_tight_timeout_is_blamed_however_its_failures_are_reported(partial_responses, receives):
    """A tenth of the calls take longer than the timeout."""
    step = ll.Step(latency_s=ll.LogNormal(median=0.1, p99=0.5), retry=ll.Retry(timeout_s=0.25, attempts=1))
    trigger = ll.SQS(visibility_timeout_s=180, max_receive_count=receives, partial_responses=partial_responses)
    traffic = ll.Poisson(rate_per_s=20)
    report = ll.diagnose(scenario(duration_s=0.02, timeout_s=30, traffic=traffic, trigger=trigger, steps=[step]))
    assert (report.copes, report.findings[0].cause) == (False, "api.steps.0.retry.timeout_s")
    assert report.set["api.steps.0.retry.timeout_s"] > 0.5


def test_a_disabled_trigger_is_to_be_enabled():
    report = ll.diagnose(scenario(duration_s=0.1, traffic=ll.Poisson(rate_per_s=1), trigger=ll.SQS(enabled=False)))
    assert (report.copes, report.set, report.copes_with_plan) == (False, {"api.trigger.enabled": True}, True)


@pytest.mark.parametrize(("day_rate_per_s", "copes"), [(2.5, True), (4.2, False)])
def test_a_day_that_ends_in_a_quiet_night_must_be_worked_off_within_the_day(day_rate_per_s, copes):
    """Two environments serve under 2 messages a second. For half of the day, none comes."""
    day = ll.Ramp(at_s=[0, 43_200, 43_200, 86_400], rate_per_s=[day_rate_per_s, day_rate_per_s, 0, 0])
    trigger = ll.SQS(batch_size=1, maximum_concurrency=2)
    assert Assessment(scenario(86_400, duration_s=1, traffic=day, trigger=trigger)).copes is copes


@pytest.mark.parametrize(("batch_size", "bisect", "batch_s"), [(100, False, 20), (100, True, None), (10, False, None)])
def test_a_batch_that_cannot_finish_is_found_before_any_fills(batch_size, bisect, batch_s):
    trigger = ll.Stream(batch_size=batch_size, bisect=bisect)
    findings = found(scenario(per_record_s=0.2, timeout_s=3, traffic=ll.Poisson(rate_per_s=0.1), trigger=trigger))
    assert [one.figures["batch_s"] for one in findings.values()] == [pytest.approx(batch_s)] * bool(batch_s)


def test_the_plan_cures_what_it_can_and_says_what_still_fails():
    """No setting lets `slow` finish, since it takes longer than Lambda's longest timeout."""
    traffic = ll.Poisson(rate_per_s=1)
    functions = {
        "api": ll.Function(duration_s=2, reserved=1, traffic=traffic),
        "slow": ll.Function(duration_s=2_000, timeout_s=900, traffic=traffic.scaled(0.1)),
    }
    report = ll.diagnose(ll.Scenario(functions=functions))
    assert (list(report.set), report.copes_with_plan) == (["api.reserved"], False)
    assert "It still does not cope with these changes: 100% of slow's requests fail." in report.explanation.effect()
