"""Scenario to log to `fit` gives the scenario back."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

import lambdalab as ll
from lambdalab.fitting.durations import fit_times
from lambdalab.model.distributions import sampler_of
from tests.fitting.fitting import assert_close, fitted, logged, run, through_a_log

DAY_S = 86_400


def draws(value):
    return sampler_of(value, np.random.default_rng(0))(200_000)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_scenario_is_recovered(seed):
    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    idle_s, life_s, median_s, size = between(200, 900), between(4_000, 9_000), between(0.05, 2), int(rng.integers(2, 7))
    traffic = [
        ll.Poisson(rate_per_s=3 / idle_s),
        ll.Clumps(rate_per_s=3 * size / idle_s, size=size, spread_s=between(0.02, 1)),
        ll.Daily(rate_per_s=5 / idle_s, swing=between(0.6, 0.9), peak_hour=between(2, 22)),
    ][seed % 3]
    platform = ll.Platform(
        idle_s=ll.Uniform(low=idle_s, high=1.3 * idle_s) if seed % 2 else idle_s,
        lifetime_s=ll.Uniform(low=life_s, high=1.2 * life_s),
        replaced_ahead=rng.choice([0, 0.5, 1]),
    )
    truth = {
        "duration_s": ll.LogNormal(median=median_s, p99=median_s * between(1.5, 5)),
        "init_s": between(0.2, 5),
        "first_call_s": median_s * between(2, 5),
        "error_rate": between(0.02, 0.1),
        "memory_mb": int(rng.integers(128, 3000)),
        "memory_used_mb": int(rng.integers(40, 120)),
    }
    scenario = ll.fit(logged(12 * DAY_S, seed, platform, traffic=traffic, timeout_s=60, **truth))
    api, found = scenario.functions["api"], scenario.platform.lifecycle()

    assert scenario.horizon_s == approx(12 * DAY_S, rel=0.01)
    requests = [one.expected_requests(scenario.horizon_s) for one in (api.traffic, traffic)]
    assert requests[0] == approx(requests[1], rel=0.1)
    if api.traffic.kind != "times" or traffic.kind != "clumps":  # if clumps meet by chance, their peak is replayed
        assert_close(api.traffic, traffic, 0.12)
    assert_close(api.duration_s, truth.pop("duration_s"), 0.05)
    assert api.error_rate == approx(truth.pop("error_rate"), rel=0.25)
    assert {key: getattr(api, key) for key in truth} == approx(truth, rel=0.05)
    assert np.median(draws(found.idle_s)) == approx(np.median(draws(platform.idle_s)), rel=0.2)


@pytest.mark.parametrize("traffic", [ll.Poisson(rate_per_s=0.003), ll.Clumps(rate_per_s=0.01, size=5)], ids=repr)
def test_the_idle_limit_is_fitted_only_if_the_log_rules_the_preset_out(traffic):
    assert ll.fit(logged(3 * DAY_S, traffic=traffic)).platform == ll.Platform()
    platform = {"idle_s": ll.Uniform(low=500, high=560), "spare_kept": 0.5}  # spares outlast the limit
    assert ll.fit(logged(3 * DAY_S, 0, platform, traffic=traffic)).platform.idle_s == approx(530, rel=0.03)


def test_old_age_is_not_taken_for_idleness():
    platform = {"idle_s": float("inf"), "lifetime_s": 3000, "replaced_ahead": 0}
    assert ll.fit(logged(2 * DAY_S, 0, platform, traffic=ll.Poisson(rate_per_s=0.005))).platform.idle_s > 900


def test_separate_logs_share_the_idle_limit_and_keep_their_own_rates():
    quiet = logged(DAY_S, 1, {"idle_s": 500}, traffic=ll.Poisson(rate_per_s=0.003))
    busy = logged(2 * DAY_S, 2, {"idle_s": 500}, traffic=ll.Poisson(rate_per_s=0.1))
    later = busy.assign(function="busy", start_s=busy.start_s + 9 * DAY_S, end_s=busy.end_s + 9 * DAY_S)
    scenario = ll.fit(quiet.assign(function="quiet"), later)
    assert scenario.platform.idle_s == approx(500, rel=0.04)
    rates = {name: function.traffic.rate_per_s for name, function in scenario.functions.items()}
    assert rates == approx({"quiet": len(quiet) / DAY_S, "busy": 0.1}, rel=0.02)


def test_a_short_log_leaves_the_platform_alone():
    found = ll.explain_fit(logged(200, traffic=ll.Poisson(rate_per_s=50)))
    assert found.scenario.platform == ll.Platform()


def test_a_log_with_no_stream_names_still_shows_the_idle_limit():
    log = logged(DAY_S, 0, {"idle_s": 700}, traffic=ll.Poisson(rate_per_s=0.003)).assign(environment=None)
    assert ll.fit(log).platform.idle_s == approx(700, rel=0.03)


@pytest.mark.parametrize(("init_s", "first_call_s"), [(4.8, 0), (0.2, 3)])
def test_slow_init_or_slow_first_call_under_provisioned_concurrency(init_s, first_call_s):
    settings = {"init_s": init_s, "first_call_s": first_call_s, "provisioned": 1}
    found = ll.explain_fit(logged(7 * DAY_S, traffic=ll.Poisson(rate_per_s=1 / 3600), **settings))
    assert {key: getattr(found.scenario.functions["api"], key) for key in settings} == approx(settings, rel=0.03)
    backtest = found.backtest(5).loc["api"]
    assert backtest.loc["cold_starts", ["logged", "replayed"]].tolist() == [0, 0]
    assert backtest.loc["first_invocations", "logged"] > 50


def test_timeouts_are_censored_not_dropped():
    duration_s = ll.LogNormal(median=2, p99=9)
    api = fitted(duration_s=duration_s, timeout_s=3, traffic=ll.Poisson(rate_per_s=3))
    assert api.timeout_s == 3
    assert_close(api.duration_s, duration_s, 0.05)


def test_a_rare_slow_tail_is_kept_in_a_short_curve():
    duration_s = ll.Empirical(values=[0.01, 0.02, 0.3, 0.5, 8], quantiles=[0, 0.8, 0.8, 0.995, 1])
    log = logged(duration_s=duration_s, timeout_s=5, traffic=ll.Poisson(rate_per_s=10))
    curve, shares = ll.fit(log).functions["api"].duration_s, [0.5, 0.9, 0.99]
    assert len(curve.values) <= 18
    assert np.quantile(draws(curve), shares) == approx(np.quantile(draws(duration_s), shares), rel=0.05)
    assert (draws(curve) > 5).mean() == approx((log.outcome == "timeout").mean(), rel=0.15)


@given(st.lists(st.floats(0, 900), min_size=1, max_size=60), st.integers(0, 5))
def test_any_times_give_a_distribution(times_s, cut_off):
    values = draws(fit_times(np.array(times_s), cut_off, 900))
    assert np.isfinite(values).all()
    assert cut_off or min(times_s) * 0.99 - 1e-4 <= np.median(values) <= max(times_s) * 1.01 + 1e-4


def test_init_over_the_cap():
    assert fitted(DAY_S, init_s=13, traffic=ll.Poisson(rate_per_s=0.002), duration_s=0.2).init_s == approx(13, rel=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {"snapstart": ll.SnapStart(restore_s=0.4)},
        {"warm_at_start": 3, "traffic": ll.Poisson(rate_per_s=10)},
        {"provisioned": 3, "traffic": ll.Poisson(rate_per_s=10)},
        {"duration_s": 0.25, "first_call_s": 0},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_settings_that_the_log_proves(settings):
    api = fitted(1200, **settings)
    proved = {key: value for key, value in settings.items() if key != "traffic"}
    assert {key: getattr(api, key) for key in proved} == proved


@pytest.mark.parametrize("ending", ["crash", "timeout"])
def test_a_leak_explains_its_own_failures(ending):
    api = fitted(1200, memory_used_mb=60, memory_leak_mb=0.5, out_of_memory=ending, timeout_s=3)
    assert (api.memory_used_mb, api.memory_leak_mb) == approx((60, 0.5), rel=0.02)  # reports give whole megabytes
    assert (api.out_of_memory, api.crash_rate, api.duration_s.kind) == (ending, 0, "lognormal")


def test_a_local_run(tmp_path, monkeypatch):
    (tmp_path / "nap.py").write_text("import time\ndef handler(event, context):\n    time.sleep(0.02)\n")
    monkeypatch.chdir(tmp_path)
    with ll.local.Environment("nap.handler") as environment:
        for _ in range(8):
            environment.invoke({})
    calls = environment.invocations()
    (function,) = ll.fit(calls).functions.values()
    assert function.init_s == approx(calls.init_ms[0] / 1000, rel=0.001)
    assert 0.02 <= np.median(draws(function.duration_s)) <= 1.001 * calls.duration_ms.max() / 1000


def test_asynchronous_retries_are_not_traffic():
    log = logged(trigger=ll.Async(max_retries=1), error_rate=0.1, crash_rate=0.02, poison_rate=0.1)
    api = ll.fit(log, trigger="async").functions["api"]
    assert "trigger.max_retries" in api.unknown
    assert api.traffic.rate_per_s == approx(1, rel=0.05)
    assert (api.error_rate, api.crash_rate, api.poison_rate) == approx((0.1, 0.02, 0.1), rel=0.25)


def test_an_event_that_ran_three_times_proves_the_retries():
    api = ll.fit(logged(600, trigger=ll.Async(), poison_rate=0.1), trigger="async").functions["api"]
    assert api.trigger == ll.Async(max_retries=2)
    assert "trigger.max_retries" not in api.unknown


def at_sizes(sizes_mb, **settings):
    runs = [run(300, seed, memory_mb=size, **settings).invocations() for seed, size in enumerate(sizes_mb)]
    moved = [
        rows.assign(start_s=rows.start_s + 300 * at, end_s=rows.end_s + 300 * at, request_id=None)
        for at, rows in enumerate(runs)
    ]
    return through_a_log(
        pd.concat([rows.assign(environment=rows.environment.astype(str) + f"-{at}") for at, rows in enumerate(moved)])
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_several_memory_sizes_give_the_cpu_share(threads):
    code = {"duration_s": ll.LogNormal(median=1, p99=1.3), "cpu_share": 0.7, "measured_at_mb": 1024, "threads": threads}
    found = ll.explain_fit(at_sizes([256, 2048, 3538, 8000, 1024], **code))
    api = found.scenario.functions["api"]
    assert (api.memory_mb, api.measured_at_mb, api.threads) == (1024, 1024, threads)
    assert (api.cpu_share, api.duration_s.median, api.traffic.rate_per_s) == approx((0.7, 1, 1), rel=0.06)
    assert any("1,024 MB" in note for note in found.notes)
    assert abs(found.backtest(3).loc[("api", "mean_duration_s"), "replayed_error"]) < 0.02


@pytest.mark.parametrize("sizes_mb", [[512], [2048, 4096]])
def test_the_cpu_share_is_never_guessed(sizes_mb):
    assert ll.fit(at_sizes(sizes_mb, cpu_share=0.7, measured_at_mb=512)).functions["api"].cpu_share is None


def test_the_current_version_is_fitted_and_not_a_canary():
    log = run(duration_s=0.1).invocations()
    for newer, expected_s in ((log.start_s > 3500, 0.3), ((log.start_s > 1800) & (log.index % 10 == 0), 0.1)):
        mixed = log.assign(version=np.where(newer, "2", "1"), duration_ms=np.where(newer, 300, 100))
        assert ll.fit(mixed).functions["api"].duration_s == expected_s


def test_assumed_limits_invent_no_timeout_or_throttle():
    api = ll.Function(duration_s=8, timeout_s=60, traffic=ll.Ramp(at_s=[0, 60], rate_per_s=[0, 200]))
    scenario = ll.Scenario(functions={"api": api}, horizon_s=120, account=ll.Account(concurrency=5000))
    totals = ll.simulate(ll.fit(ll.simulate(scenario, record=True).invocations())).totals()["api"]
    assert totals["peak_concurrency"] > 1500
    assert totals["timeouts"] == totals["throttles"] == 0


def test_metrics_alone_give_a_coarser_scenario():
    traffic = ll.Daily(rate_per_s=2, swing=0.7, peak_hour=15)
    found = ll.explain_fit(run(DAY_S, traffic=traffic, error_rate=0.02, reserved=3, init_s=0).metrics())
    api = found.scenario.functions["api"]
    assert_close(api.traffic, traffic, 0.02)
    assert_close(api.duration_s, ll.LogNormal(median=0.1, p99=0.4), 0.1)
    assert (api.error_rate, api.reserved) == approx((0.02, 3), rel=0.05)
    assert found.values().loc["api.init_s", "source"] == "assumed"
    assert abs(found.backtest(2).loc[("api", "throttles"), "replayed_error"]) < 0.2


def test_metrics_add_the_ceiling_that_a_log_cannot_show():
    result = run(traffic=ll.Clumps(rate_per_s=0.6, size=6), reserved=2)
    found = ll.explain_fit(result.invocations(), result.metrics())
    assert found.scenario.functions["api"].reserved == 2
    assert ll.simulate(found.scenario).totals()["api"]["throttle_share"] == approx(4 / 6, abs=0.06)
