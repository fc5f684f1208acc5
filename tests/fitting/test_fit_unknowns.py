"""Imperfect exports give the right value, or list it as unknown."""

from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import lambdalab as ll
from lambdalab.model.distributions import mean_of
from lambdalab.observations.calls import Calls
from lambdalab.observations.deployments import revisions
from tests.fitting.fitting import logged, run, through_a_log

DAY_S = 86_400
FAULTS = Path(__file__).with_name("faults")
OFFICE = [0] * 9 + [1] * 8 + [0] * 7


def only(*tables, **options):
    return ll.fit(*tables, **options).functions["api"]


def rate_per_s(scenario):
    return scenario.functions["api"].traffic.expected_requests(scenario.horizon_s) / scenario.horizon_s


def deployed(old, new, span_s=3600):
    """A log on $LATEST, in which `new` replaces `old` half way."""
    runs = [run(span_s, seed, **settings).invocations() for seed, settings in enumerate((old, new))]
    later = runs[1].assign(start_s=runs[1].start_s + span_s, end_s=runs[1].end_s + span_s)
    later = later.assign(environment="new" + later.environment.astype(str), request_id="new" + later.request_id)
    return through_a_log(pd.concat([runs[0], later]))


def test_guesses_are_listed_until_they_are_given(tmp_path):
    log = logged(memory_used_mb=60)
    (tmp_path / "api.toml").write_text(ll.explain_fit(log).toml())
    unknown = ll.load_scenario(tmp_path / "api.toml").functions["api"].unknown
    assert set(unknown) == {"timeout_s", "architecture", "reserved", "traffic", "trigger"}
    assert only(log, timeout_s=30, architecture="arm64", reserved=9, trigger="sync", rest_of_day="same").unknown == ()
    assert "timeout_s" not in only(logged(duration_s=ll.LogNormal(median=2, p99=9), timeout_s=3)).unknown


def test_errors_that_only_the_metrics_count():
    result = run(error_rate=0.3)
    calls = result.invocations()
    api = only(
        through_a_log(calls.assign(outcome=calls.outcome.replace("error", "success"))), in_2027(result.metrics())
    )
    assert api.error_rate == approx((calls.outcome == "error").mean(), abs=0.001)


def in_2027(metrics):
    return metrics.assign(time_s=metrics.time_s + pd.Timestamp("2027-01-04").timestamp())


def test_throttled_requests_are_traffic():
    result = run(1200, traffic=ll.Poisson(rate_per_s=10), duration_s=ll.LogNormal(median=0.2, p99=0.6), reserved=2)
    api = only(result.invocations(), result.metrics(), trigger="sync")
    assert (api.traffic.kind, api.traffic.rate_per_s, api.reserved) == ("poisson", approx(10, rel=0.02), 2)
    assert not {"reserved", "trigger", "traffic.rate_per_s"} & set(api.unknown)
    assert "traffic.rate_per_s" in only(result.invocations()).unknown  # the log alone shows the ceiling


@pytest.mark.parametrize(
    ("ceiling", "account_limit", "reserved", "is_known"),
    [(9, None, 9, True), (10, None, 10, False), (10, 10, None, True), (10, 1000, 10, True), (100, 1000, 100, False)],
)
def test_a_ceiling_is_a_reservation_only_if_the_account_cannot_explain_it(ceiling, account_limit, reserved, is_known):
    metrics = run(600, traffic=ll.Poisson(rate_per_s=ceiling), duration_s=2, reserved=ceiling).metrics()
    api = only(metrics, trigger="sync", account_concurrency=account_limit)
    assert (api.reserved, "reserved" not in api.unknown) == (reserved, is_known)


def test_a_report_does_not_blame_a_reservation_that_may_be_the_accounts_limit():
    metrics = run(600, traffic=ll.Poisson(rate_per_s=10), duration_s=2, reserved=10).metrics()
    words = " ".join(str(ll.diagnose(ll.fit(metrics, trigger="sync", timeout_s=9))).split())
    assert "a concurrency limit of 10, which is api's own or the account's" in words
    assert "reserved concurrency" not in words
    assert "--account-concurrency" in words


@pytest.mark.parametrize(
    "kept",
    [
        lambda calls: calls.sample(frac=0.1, random_state=0).sort_index(),
        lambda calls: calls[calls.start_s < 20_000],
        lambda calls: calls[~calls.start_s.between(30_000, 33_000)],
    ],
    ids=["sampled", "cut off", "gap"],
)
def test_metrics_count_what_the_log_lacks(kept):
    result = run(DAY_S, traffic=ll.Daily(rate_per_s=0.2, swing=0.8, clump_size=4))
    log = kept(result.invocations())
    scenario = ll.fit(log, result.metrics())
    traffic = scenario.functions["api"].traffic
    assert (scenario.horizon_s, traffic.rate_per_s, traffic.swing) == approx((DAY_S, 0.2, 0.8), rel=0.05)
    peak = ll.simulate(scenario).totals()["api"]["peak_concurrency"]
    assert peak == approx(result.totals()["api"]["peak_concurrency"], rel=0.5)
    assert not {"traffic", "traffic.rate_per_s"} & set(scenario.functions["api"].unknown)
    assert {"traffic", "traffic.rate_per_s"} & set(only(log).unknown)


@pytest.mark.parametrize("trigger", [ll.Sync(), ll.Async(), ll.SQS(), ll.Stream()], ids=repr)
def test_no_log_says_what_triggers_its_function(trigger):
    result = run(1200, trigger=trigger, error_rate=0.05)
    assert "trigger" in only(result.invocations()).unknown
    assert "trigger" not in only(result.invocations(), trigger=trigger.kind).unknown
    measured = only(result.invocations(), result.metrics())  # only a synchronous one has no metric of its own
    assert (measured.trigger.kind, "trigger" in measured.unknown) == (trigger.kind, trigger.kind == "sync")


@pytest.mark.parametrize(
    "trigger", [ll.Stream(shards=2), ll.SQS(batch_size=100, batch_window_s=30), ll.SQS(maximum_concurrency=2)], ids=repr
)
def test_counted_messages_give_a_records_time_but_not_the_triggers_settings(trigger):
    traffic = ll.Ramp(at_s=[0, 3600], rate_per_s=[1, 20])
    result = run(trigger=trigger, traffic=traffic, duration_s=ll.LogNormal(median=0.3, p99=0.6), per_record_s=0.02)
    assert "trigger.batch_size" in only(result.invocations(), result.metrics()).unknown

    scenario = ll.fit(result.invocations(), result.metrics(), trigger=trigger, rest_of_day="same")
    api, found, true = scenario.functions["api"], ll.simulate(scenario, 1).totals()["api"], result.totals()["api"]
    assert api.per_record_s == approx(0.02, rel=0.15)
    assert not [key for key in api.unknown if key.startswith(("trigger", "traffic", "per_record"))]
    for figure in ("requests", "invocations", "latency_p99_s"):
        assert found[figure] == approx(true[figure], rel=0.15)


@pytest.mark.parametrize("every_s", [60, 900])
def test_messages_that_come_on_a_schedule_stay_bursts(every_s):
    traffic, trigger = ll.Burst(size=80, every_s=every_s), ll.SQS()
    result = run(6 * 3600, trigger=trigger, traffic=traffic, duration_s=0.3)
    assert only(result.invocations(), result.metrics(), trigger=trigger).traffic == traffic


def test_a_log_of_single_messages_does_not_show_when_they_came():
    trigger = ll.SQS(batch_size=1)
    log = logged(trigger=trigger, traffic=ll.Burst(size=200, every_s=300))
    assert "traffic.rate_per_s" in only(log, trigger=trigger).unknown


def test_batches_that_are_always_full_do_not_show_a_records_time():
    trigger = ll.SQS(batch_window_s=20)
    result = run(trigger=trigger, traffic=ll.Poisson(rate_per_s=20), per_record_s=0.02)
    assert "per_record_s" in only(result.invocations(), result.metrics(), trigger=trigger).unknown


@pytest.mark.parametrize(
    ("trigger", "advice"),
    [
        (ll.SQS(batch_window_s=20), "NumberOfMessagesSent"),
        (ll.Stream(), "IncomingRecords"),
        (ll.Stream(poll_s=0.25), "DynamoDB stream has no metric"),
    ],
    ids=repr,
)
def test_batches_are_never_taken_for_messages(trigger, advice):
    found = ll.explain_fit(logged(600, trigger=trigger, traffic=ll.Poisson(rate_per_s=5)), trigger=trigger)
    assert {"traffic.rate_per_s", "per_record_s"} <= set(found.scenario.functions["api"].unknown)
    (note,) = (note for note in found.notes if note.startswith("The rate"))
    assert advice in note
    assert ("IncomingRecords" in note) == (advice == "IncomingRecords")


@pytest.mark.parametrize(
    ("hourly", "days"), [(OFFICE, 1), (OFFICE, 2), (OFFICE, 1.5), ([0, 0, 1] + [0] * 21, 1), ([0, 0, 1] + [0] * 21, 3)]
)
def test_the_hours_of_a_log_are_not_the_whole_day(hourly, days):
    log = logged(days * DAY_S, traffic=ll.Daily(rate_per_s=0.05, hourly=hourly))
    assert ("traffic" in only(log).unknown) == (days == 1)
    scenario = ll.fit(log, rest_of_day="idle" if days == 1 else None)
    assert rate_per_s(scenario) == approx(0.05, rel=0.04)
    assert "traffic" not in scenario.functions["api"].unknown
    if days == 1:
        assert rate_per_s(ll.fit(log, rest_of_day="same")) == approx(0.05 * 24 / sum(hourly), rel=0.04)


@pytest.mark.parametrize(
    ("old", "key", "value"),
    [
        ({"duration_s": ll.LogNormal(median=0.6, p99=1.5)}, "duration_s.p99", 0.4),
        ({"error_rate": 0.2}, "error_rate", 0),
        ({"init_s": 3}, "init_s", 0.5),
    ],
)
def test_a_deployment_on_latest_is_found_and_the_new_code_fitted(old, key, value):
    traffic = {"traffic": ll.Clumps(rate_per_s=1, size=4)}
    log = deployed(old | traffic, traffic)
    new, _ = revisions(calls := Calls.of(log))
    assert calls.start_s[new[0]] - log.start_s.min() == approx(3600, abs=30)
    assert attrgetter(key)(only(log)) == approx(value, rel=0.06)


@pytest.mark.parametrize("rate_per_s", [0.002, 0.2])
def test_chance_and_drift_are_no_deployment(rate_per_s):
    log = run(2 * DAY_S, traffic=ll.Poisson(rate_per_s=rate_per_s), error_rate=0.05).invocations()
    assert len(revisions(Calls.of(log))) == 1
    if len(log) > 10_000:
        drift = 1 + 0.4 * np.sin(2 * np.pi * log.start_s / DAY_S)
        assert len(revisions(Calls.of(log.assign(duration_ms=log.duration_ms * drift)))) == 1


def test_sizes_that_may_have_run_different_code_teach_nothing_sure():
    log = deployed({"memory_mb": 512, "duration_s": 0.8}, {"memory_mb": 1024, "duration_s": 0.4}, 600)
    assert only(log.assign(version=np.where(log.memory_mb == 512, "1", "2"))).cpu_share is None
    assert "cpu_share" in only(log).unknown
    assert (
        only(deployed({"memory_mb": 512, "duration_s": 0.4}, {"memory_mb": 1024, "duration_s": 0.8}, 600)).cpu_share
        is None
    )


def test_metrics_show_that_the_log_is_of_older_code():
    result = run()
    metrics = result.metrics()
    metrics.loc[metrics.time_s >= 3000, "Duration"] *= 3
    log = result.invocations().query("start_s < 1200")
    assert "duration_s" in only(log, metrics).unknown
    assert "duration_s" not in only(log, result.metrics()).unknown


def test_the_pauses_of_a_schedule_are_no_holes_but_missing_turns_are():
    log = logged(DAY_S, traffic=ll.Burst(size=100, every_s=1800), duration_s=1)
    scenario = ll.fit(log)
    assert "traffic.rate_per_s" not in scenario.functions["api"].unknown
    assert rate_per_s(scenario) == approx(100 / 1800)
    cold_starts = ll.simulate(scenario).totals()["api"]["cold_starts"]
    assert cold_starts == approx((log.start_kind == "cold").sum(), rel=0.05)
    assert "traffic.rate_per_s" in only(log[~(log.start_s - log.start_s.min()).between(9_500, 19_000)]).unknown


def test_retries_of_throttled_events_do_not_soften_their_clumps():
    result = run(DAY_S, trigger=ll.Async(), traffic=ll.Burst(size=6, every_s=60), duration_s=0.05, reserved=3)
    fitted = ll.simulate(ll.fit(result.invocations(), result.metrics())).totals()["api"]
    assert fitted["throttle_share"] == approx(result.totals()["api"]["throttle_share"], abs=0.05)


def test_throttles_in_metrics_alone_show_clumps():
    result = run(traffic=ll.Clumps(rate_per_s=0.6, size=6), reserved=2)
    assert ll.simulate(ll.fit(result.metrics())).totals()["api"]["throttle_share"] == approx(4 / 6, abs=0.08)


def test_a_quiet_queues_log_is_not_taken_for_an_api():
    assert "trigger" in ll.fit(FAULTS / "sqs-log-as-api", timeout_s=30).functions["worker"].unknown


def test_a_quiet_queue_does_not_show_what_a_further_record_takes():
    folder = FAULTS / "quiet-queue"
    exports = {"template": folder / "template.yaml", "rest_of_day": "same"}
    payment = ll.fit(folder / "logs", folder / "metrics.json", **exports).functions["Payment"]
    assert (payment.unknown, payment.traffic.rate_per_s) == (("per_record_s",), approx(1, rel=0.02))

    told = ll.fit(folder / "logs", folder / "metrics.json", per_record_s=0.83, **exports)
    assert told.functions["Payment"].unknown == ()
    for times in (5, 8):  # the truth copes with the first, and not with the second
        found, true = (
            ll.simulate(one.scaled(times)).totals() for one in (told, ll.load_scenario(folder / "truth.toml"))
        )
        assert found["Payment"]["latency_mean_s"] == approx(true["Payment"]["latency_mean_s"], rel=0.25)


def test_a_sampled_log_of_provisioned_environments_leaves_the_rate_unknown():
    calls = run(DAY_S / 2, provisioned=5, duration_s=10, traffic=ll.Poisson(rate_per_s=0.1)).invocations()
    assert "traffic.rate_per_s" not in only(through_a_log(calls)).unknown
    sample = calls[np.random.default_rng(0).random(len(calls)) < 0.25]
    assert "traffic.rate_per_s" in only(through_a_log(sample)).unknown


def test_bursts_on_a_schedule_are_found_among_other_requests_in_the_metrics():
    traffic = ll.Mix(of=[ll.Poisson(rate_per_s=0.2), ll.Burst(size=60, every_s=900)])
    others, bursts = only(run(4 * 3_600, duration_s=2, reserved=50, traffic=traffic).metrics()).traffic.of
    assert (others.rate_per_s, bursts.size, bursts.every_s) == (approx(0.2, rel=0.1), approx(60, abs=2), 900)


@pytest.mark.parametrize("rate_per_s", [0.5, 2])
@pytest.mark.parametrize("faults", [{"record_error_rate": 0.2}, {"error_rate": 0.2}], ids=["records", "batches"])
def test_retried_messages_do_not_make_a_further_record_look_free(rate_per_s, faults):
    trigger = ll.SQS(partial_responses="record_error_rate" in faults, visibility_timeout_s=180)
    traffic, record_s = ll.Poisson(rate_per_s=rate_per_s), ll.LogNormal(median=0.8, p99=1.5)
    result = run(DAY_S, trigger=trigger, traffic=traffic, duration_s=0, per_record_s=record_s, **faults)
    api = only(result.invocations(), result.metrics(), trigger=trigger)
    assert "per_record_s" in api.unknown or mean_of(api.per_record_s) == approx(mean_of(record_s), rel=0.15)


@pytest.mark.parametrize("rate", [0, 0.2])
def test_more_batches_than_messages_are_a_sign_of_failing_records(rate):
    trigger = ll.SQS(partial_responses=True, batch_size=1)
    result = run(4 * 3600, trigger=trigger, record_error_rate=rate)
    api = only(result.invocations(), result.metrics(), trigger=trigger)
    assert (api.record_error_rate, "record_error_rate" in api.unknown) == (approx(rate, abs=0.01), rate > 0)


def test_a_workers_last_retries_do_not_make_the_traffic_end():
    api = ll.Function(duration_s=0.1, traffic=ll.Poisson(rate_per_s=1), steps=[ll.Step(sends="worker")])
    trigger = ll.SQS(batch_size=1, visibility_timeout_s=120, max_receive_count=2)
    worker = ll.Function(duration_s=0.1, trigger=trigger, error_rate=0.1)
    result = ll.simulate(ll.Scenario(functions={"api": api, "worker": worker}, horizon_s=7_200), record=True)
    assert result.invocations()["start_s"].max() > 7_260
    traffic = only(result.invocations(), result.metrics(), trigger={"api": ll.Sync(), "worker": trigger}).traffic
    assert (traffic.kind, traffic.rate_per_s) == ("poisson", approx(1, rel=0.03))
