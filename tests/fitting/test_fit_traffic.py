"""Cycles and clumps are found where they are, and only there."""

import re

import numpy as np
import pytest

import lambdalab as ll
from lambdalab.fitting.backtest import backtest_text
from lambdalab.fitting.logged_traffic import simple_traffic
from lambdalab.fitting.window import Window
from tests.fitting.fitting import fitted, logged, run


def to_the_second(log):
    end_s = np.floor(log.end_s)
    return log.assign(end_s=end_s, start_s=end_s - log.duration_ms / 1000)


def test_independent_arrivals_show_no_cycle_or_clump():
    rng, kinds = np.random.default_rng(0), []
    for _ in range(300):
        arrivals_s = np.sort(rng.random(int(10 ** rng.uniform(1, 3.7))) * 10 ** rng.uniform(1, 6)).round(3)
        window = Window.around(arrivals_s)
        kinds.append(simple_traffic(window.holding(arrivals_s), window, 0.001)[0].kind)
    assert kinds.count("poisson") >= 297
    assert set(kinds) <= {"poisson", "ramp"}


@pytest.mark.parametrize(("rate_per_s", "clock"), [(900, lambda log: log), (20, to_the_second), (1, to_the_second)])
def test_a_coarse_clock_makes_no_clumps(rate_per_s, clock):
    log = clock(logged(20_000 / rate_per_s, traffic=ll.Poisson(rate_per_s=rate_per_s)))
    assert ll.fit(log).functions["api"].traffic.kind == "poisson"


@pytest.mark.parametrize("clock", [lambda log: log, to_the_second])
def test_page_loads_keep_their_clumps_and_so_their_throttles(clock):
    log = clock(logged(traffic=ll.Clumps(rate_per_s=0.3, size=6), duration_s=0.02, init_s=0))
    found = ll.explain_fit(log, reserved=2)
    assert "each request arrives together with" in found.values().loc["api.traffic", "evidence"]
    assert ll.simulate(found.scenario).totals()["api"]["throttle_share"] == pytest.approx(4 / 6, abs=0.02)


@pytest.mark.parametrize(
    "traffic",
    [
        ll.Mix(of=[ll.Poisson(rate_per_s=10), ll.Clumps(rate_per_s=2, size=60, spread_s=0.5)]),
        ll.Mix(of=[ll.Poisson(rate_per_s=2), ll.Burst(size=50, every_s=300)]),
        ll.Mix(of=[ll.Poisson(rate_per_s=2), ll.Burst(size=200, at_s=700)]),
        ll.Burst(size=200),
    ],
    ids=repr,
)
def test_bursts_keep_their_peak(traffic):
    errors = ll.explain_fit(logged(traffic=traffic)).backtest(5).loc["api", "fitted_error"]
    assert errors[["invocations", "peak_concurrency"]].abs().max() < 0.25


def test_one_spike_is_a_step_and_not_clumps():
    traffic = fitted(traffic=ll.Ramp(at_s=[600, 600, 630, 630], rate_per_s=[2, 200, 200, 2])).traffic
    assert traffic.clump_size == 1
    rates = np.interp([300, 590, 615, 640, 3000], traffic.at_s, traffic.rate_per_s)
    assert rates == pytest.approx([2, 2, 200, 2, 2], rel=0.1)


def test_office_hours_and_clumps_together():
    hourly = [0.1] * 9 + [1.0] * 8 + [0.1] * 7
    traffic = fitted(6 * 86_400, traffic=ll.Daily(rate_per_s=0.1, hourly=hourly, clump_size=3)).traffic
    assert traffic.clump_size == 3
    rates = ll.Daily(rate_per_s=0.1, hourly=hourly)
    for hour in (9, 17, 33, 41, 144):
        assert traffic.expected_requests(hour * 3600) == pytest.approx(rates.expected_requests(hour * 3600), rel=0.2)


@pytest.mark.parametrize(
    "traffic",
    [ll.Steady(rate_per_s=5), ll.Steady(rate_per_s=0.01), ll.Burst(size=20, every_s=600)],
    ids=repr,
)
def test_traffic_that_keeps_to_a_clock(traffic):
    assert fitted(traffic=traffic).traffic == traffic


def test_the_backtest_draws_its_own_cold_starts():
    log = logged(86_400, traffic=ll.Poisson(rate_per_s=0.003))
    found = ll.explain_fit(log)
    assert "misses" not in backtest_text(found.backtest(5))
    kept_for_ever = ll.Fit(**vars(found) | {"_as_logged": found.scenario.replace({"platform.idle_s": float("inf")})})
    backtest = kept_for_ever.backtest(5)
    assert backtest.loc[("api", "cold_starts"), "replayed_error"] < -0.9
    assert re.search(r"cold starts +\d\d +\d\b", backtest_text(backtest))
    assert "mean duration" not in backtest_text(backtest)


def test_clumps_that_touch_by_chance_do_not_raise_the_peak():
    traffic = ll.Daily(rate_per_s=0.2, swing=0.9, clump_size=ll.Empirical(values=[1, 2, 5, 8]), clump_spread_s=0.1)
    errors = ll.explain_fit(logged(86_400, traffic=traffic)).backtest(5).loc["api", "fitted_error"]
    assert abs(errors["peak_concurrency"]) < 0.25


def test_a_rare_large_clump_is_kept():
    traffic = ll.Clumps(rate_per_s=0.1, size=ll.Empirical(values=[2, 3] * 150 + [15]), spread_s=0.1)
    assert max(fitted(86_400, traffic=traffic).traffic.size.values) == 15


def bursts_within_bursts():
    """A rate that is the product of random levels, which last for 2 s, 20 s and 200 s."""
    rng = np.random.default_rng(1)
    levels = np.prod([np.repeat(rng.lognormal(0, 0.8, 1800 // hold), hold) for hold in (1, 10, 100)], axis=0)
    return ll.Counts(counts=rng.poisson(2 * levels), period_s=2)


def test_traffic_that_no_simple_kind_reproduces_is_kept_as_counted(tmp_path):
    truth = {"traffic": bursts_within_bursts(), "duration_s": ll.LogNormal(median=1, p99=3)}
    found = ll.explain_fit(logged(**truth))
    assert found.backtest(10).loc["api", "fitted_error"][["cold_starts", "peak_concurrency"]].abs().max() < 0.2
    assert found.scenario.functions["api"].traffic.kind == "counts"

    (tmp_path / "api.toml").write_text(found.toml())
    assert ll.load_scenario(tmp_path / "api.toml") == found.scenario
    assert "init_s" in "".join(found.toml().splitlines()[:50])

    grown = ll.simulate(found.scenario.scaled(3)).totals()["api"]
    really = run(**truth | {"traffic": truth["traffic"].scaled(3)}).totals()["api"]
    assert grown["requests"] == pytest.approx(really["requests"], rel=0.01)
    assert grown["peak_concurrency"] == pytest.approx(really["peak_concurrency"], rel=0.2)


def test_counted_traffic_is_that_of_every_version_and_fills_the_horizon():
    log = logged(traffic=bursts_within_bursts(), duration_s=1)
    log["version"] = np.where(np.arange(len(log)) < len(log) / 10, "1", "2")
    other = logged(7200).assign(
        function="other", start_s=lambda t: t.start_s + 86_400, end_s=lambda t: t.end_s + 86_400
    )
    scenario = ll.fit(log, other)
    assert scenario.functions["api"].traffic.kind == "counts"
    assert ll.simulate(scenario).totals()["api"]["requests"] == pytest.approx(2 * len(log), rel=0.02)


def test_a_p99_on_the_edge_of_the_cold_starts_is_no_miss():
    found = ll.explain_fit(logged(traffic=ll.Poisson(rate_per_s=0.1), init_s=3))
    table = found.backtest(5)
    table.loc[("api", "latency_p99_s"), "fitted"] = 30
    for share, missed in ((0.01, False), (0.1, True)):
        table.loc[("api", "cold_starts"), "logged"] = share * table.loc[("api", "invocations"), "logged"]
        assert ("latency p99" in backtest_text(table)) == missed
        assert ("The p99 of api is far off, but that can be chance" in backtest_text(table)) != missed
        assert "All are close" not in backtest_text(table)


def test_a_log_that_starts_at_noon_keeps_the_clock():
    traffic = ll.Daily(rate_per_s=0.5, swing=0.8, peak_hour=9)
    log = run(2.5 * 86_400, traffic=traffic).invocations().query("start_s > 43_200")
    scenario = ll.fit(log)
    assert (scenario.start_hour_utc, scenario.functions["api"].traffic.peak_hour) == pytest.approx((12, 9), abs=0.1)
    minutes = ll.simulate(scenario).metrics().query("time_s < 86_400")
    assert minutes.groupby(minutes.time_s // 10_800).Invocations.sum().idxmax() in (6, 7)  # 21 hours after noon


def test_functions_that_start_at_different_times_share_time_0():
    spike = ll.Ramp(at_s=[2400, 2400, 2460, 2460], rate_per_s=[2, 50, 50, 2])
    late = run(traffic=spike, seed=1).invocations().query("start_s > 1800").assign(function="late")
    traffic = ll.fit(run().invocations(), late).functions["late"].traffic
    assert np.interp([2300, 2430, 2500], traffic.at_s, traffic.rate_per_s) == pytest.approx([2, 50, 2], rel=0.15)


@pytest.mark.parametrize(
    "traffic",
    [bursts_within_bursts(), ll.Mix(of=[ll.Poisson(rate_per_s=2), ll.Burst(size=50, every_s=300)])],
    ids=["counts", "times"],
)
def test_a_recording_is_saved_beside_the_scenario(tmp_path, traffic):
    found = ll.explain_fit(logged(traffic=traffic, duration_s=1))
    (tmp_path / "app.api.csv").write_text("mine")
    with pytest.raises(ll.InputError, match="did not write it"):
        found.save(tmp_path / "app.toml")
    assert not (tmp_path / "app.toml").exists()

    found.save(tmp_path / "app.toml", force=True)
    assert len((tmp_path / "app.toml").read_text().splitlines()) < 40
    saved = ll.load_scenario(tmp_path / "app.toml")
    assert saved.functions["api"].traffic.kind == "trace"
    assert ll.simulate(saved).totals() == ll.simulate(found.scenario).totals()
