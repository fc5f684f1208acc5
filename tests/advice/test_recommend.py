"""Recommendations against cases worked by hand, against brute force, and on fresh seeds."""

import json
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lambdalab as ll
from lambdalab import theory
from lambdalab.advice.search import cheapest, first_holding

MONTH_S = 730 * 3600
HELD, RUNNING, ON_DEMAND = 0.0000041667, 0.0000097222, 0.0000166667
LOG_LINES = 0.124e-6  # those that Lambda itself writes for an invocation
FRESH = 987


def scenario(horizon_s=600, account=None, neighbours=None, **fields):
    functions = {"api": ll.Function(**fields), **(neighbours or {})}
    return ll.Scenario(functions=functions, horizon_s=horizon_s, account=account or ll.Account())


def again(advice, replications=5, **changes):
    runs = ll.sweep(advice.scenario.replace(changes), [{}], replications=replications, seed=FRESH, jobs=1)
    return runs.set_index("function")


def test_bursts_that_find_nothing_warm_need_an_environment_each():
    bursts = scenario(14_400, duration_s=0.2, init_s=5, memory_mb=1024, traffic=ll.Burst(size=20, every_s=7200))
    advice = ll.recommend(bursts, p99_s=1)
    assert (advice.met, advice.memory_mb, advice.provisioned, advice.reserved) == (True, 1024, 20, None)
    calls = 20 * MONTH_S / 7200
    assert advice.bill.loc["provisioned_held", "recommended"] == pytest.approx(20 * MONTH_S * HELD)
    assert advice.bill.loc["compute", "today"] == pytest.approx(calls * 5.2 * ON_DEMAND, rel=1e-3)
    assert advice.bill.loc["total", "recommended"] == pytest.approx(advice.monthly_usd)
    assert advice.provisioning["recommended"].cold_starts_avoided == pytest.approx(calls)
    assert advice.binding == "p99"
    assert "Memory is left at 1,024 MB" in str(advice)
    assert ll.recommend(bursts, p99_s=6).provisioned == 0


def test_memory_is_the_least_that_is_fast_enough():
    # 0.5 s of waiting and 0.5 s of computing at 1,024 MB: 1.5 s at 512 MB.
    fields = {"duration_s": 1, "memory_mb": 1024, "timeout_s": 30, "traffic": ll.Steady(rate_per_s=0.1)}
    assert ll.recommend(scenario(**fields), p99_s=1.5, cpu_share=0.5, memory_used_mb=100).memory_mb == 512
    assert ll.recommend(scenario(**fields), p99_s=0.9, cpu_share=0.5).memory_mb == 1280
    roomy = ll.recommend(scenario(**fields), p99_s=1.5, cpu_share=0.5, memory_used_mb=600)
    assert (roomy.memory_mb, roomy.binding) == (704, "memory")
    unknown_use = ll.recommend(scenario(**fields), p99_s=1.5, cpu_share=0.5)
    assert unknown_use.memory_mb == 1024
    assert "memory_used_mb is not stated" in " ".join(unknown_use.notes)
    too_slow = ll.recommend(scenario(**fields), p99_s=0.7, cpu_share=0.5)
    assert (too_slow.met, too_slow.binding, too_slow.memory_mb, too_slow.scenario) == (False, "duration", None, None)
    assert "1,769 MB" in too_slow.reason


def test_provisioned_concurrency_is_bought_where_it_is_busy_enough_to_save_money():
    advice = ll.recommend(scenario(duration_s=1, memory_mb=1024, traffic=ll.Poisson(rate_per_s=20)), p99_s=5)

    def cost(count):  # what is not lost to Erlang's formula runs on the provisioned environments
        spilled = theory.erlang_b(20, count)
        return count * HELD + 20 * ((1 - spilled) * RUNNING + spilled * ON_DEMAND)

    best = min(range(1, 40), key=cost)
    assert abs(advice.provisioned - best) <= 1
    assert advice.monthly_usd == pytest.approx(MONTH_S * (cost(best) + 20 * (0.2e-6 + LOG_LINES)), rel=0.01)


def test_the_opening_cold_start_does_not_bias_the_answer():
    short = scenario(60, duration_s=0.05, init_s=8, timeout_s=10, traffic=ll.Counts(counts=[6000]))
    assert ll.simulate(short).totals()["api"]["latency_p99_s"] > 8
    advice = ll.recommend(short, p99_s=0.1)
    assert (advice.met, advice.provisioned) == (True, 0)


def test_nor_does_the_opening_init_bias_the_bill():
    short = scenario(60, duration_s=0.1, init_s=9, provisioned=10, memory_mb=1024, traffic=ll.Counts(counts=[60]))
    running_s = ll.recommend(short, p99_s=1).bill.loc["provisioned_running", "today"] / RUNNING
    assert running_s / MONTH_S == pytest.approx(0.1 + 10 * 9 / 6600, rel=0.05)  # an init in each two-hour life


def test_a_launch_from_nothing_does_start_cold():
    launch = scenario(60, duration_s=0.2, init_s=8, traffic=ll.Ramp(at_s=[0, 1], rate_per_s=[0, 50]))
    advice = ll.recommend(launch, p99_s=1)
    assert advice.provisioned > 10
    assert advice.scenario.functions["api"].warm_at_start == 0


@pytest.mark.parametrize("cut", [{"timeout_s": 1}, {"timeout_s": 30, "trigger": ll.Sync(retry=ll.Retry(timeout_s=1))}])
def test_no_setting_wins_by_cutting_off_its_slow_requests(cut):
    fields = {"duration_s": ll.Uniform(low=0.1, high=0.5), "memory_mb": 1024, "traffic": ll.Poisson(rate_per_s=1)}
    advice = ll.recommend(scenario(**fields, **cut), p99_s=2, cpu_share=0.5, memory_used_mb=50)
    assert (advice.memory_mb, advice.binding) == (384, "timeouts")  # 0.5 s becomes 1 s at 341 MB
    hopeless = ll.recommend(scenario(**fields | {"duration_s": ll.Uniform(low=0.1, high=2)}, **cut), p99_s=2)
    assert (hopeless.met, hopeless.binding) == (False, "timeouts")


def test_the_handlers_own_errors_are_told_and_do_not_block_an_answer():
    advice = ll.recommend(scenario(duration_s=0.1, error_rate=0.05, traffic=ll.Poisson(rate_per_s=1)), p99_s=1)
    assert advice.met
    assert "fail in the handler" in " ".join(advice.notes)
    broken = ll.recommend(scenario(duration_s=0.1, error_rate=1, traffic=ll.Poisson(rate_per_s=1)), p99_s=1)
    assert (broken.met, broken.binding) == (False, "errors")


def test_a_leak_counts_even_if_the_scenario_is_too_short_to_show_it():
    fields = {"duration_s": 0.2, "memory_mb": 512, "timeout_s": 120, "memory_used_mb": 90, "out_of_memory": "timeout"}
    leaky = scenario(**fields, memory_leak_mb=0.12, traffic=ll.Poisson(rate_per_s=7))
    assert ll.simulate(leaky).totals()["api"]["timeouts"] == 0
    assert ll.simulate(leaky.replace({"horizon_s": 86_400})).totals()["api"]["timeouts"] > 0
    advice = ll.recommend(leaky, p99_s=1, cpu_share=0.1)
    assert (advice.met, advice.binding) == (True, "leak")
    assert again(advice, 2, horizon_s=86_400).loc["api", "errors"] == 0
    a_third = {"api.memory_mb": advice.memory_mb // 3}
    assert again(advice, 1, horizon_s=86_400, **a_third).loc["api", "errors"] > 0
    for refused in (
        ll.recommend(leaky, p99_s=1),
        ll.recommend(leaky.replace({"api.memory_leak_mb": 5}), p99_s=1, cpu_share=0.1),
        ll.recommend(leaky.replace({"platform.lifetime_s": math.inf}), p99_s=1, cpu_share=0.1),
    ):
        assert (refused.met, refused.binding, refused.memory_mb) == (False, "leak", None)


def test_a_demo_that_pays_130_dollars_for_82_requests():
    rare = ll.Poisson(rate_per_s=82 / MONTH_S)
    demo = scenario(MONTH_S, duration_s=1, init_s=9, timeout_s=30, memory_mb=3008, provisioned=4, traffic=rare)
    advice = ll.recommend(demo, p99_s=15)
    held_usd = 4 * 3008 / 1024 * MONTH_S * HELD
    assert advice.provisioned == 0
    assert advice.bill.loc["provisioned_held"].tolist() == [pytest.approx(held_usd), 0]
    assert advice.monthly_usd == pytest.approx(82 * 10 * 3008 / 1024 * ON_DEMAND, rel=0.05)
    today = advice.provisioning["today"]
    assert today.usd_per_cold_start == pytest.approx(held_usd / 82, rel=0.03)
    assert today.break_even_busy_share == pytest.approx(0.6, abs=1e-4)
    assert today.break_even_requests == pytest.approx(0.6 * 4 * MONTH_S, rel=1e-3)
    assert ll.recommend(demo, p99_s=2).provisioned == 1


def test_a_reservation_is_raised_to_what_erlang_asks_and_otherwise_kept():
    tight = scenario(duration_s=0.5, reserved=20, traffic=ll.Poisson(rate_per_s=40))
    needed = theory.erlang_b_limit(20, 0.001)
    assert needed <= ll.recommend(tight, p99_s=1).reserved <= 1.25 * needed
    assert ll.recommend(tight.replace({"api.reserved": 80}), p99_s=1).reserved == 80
    assert needed <= ll.recommend(tight.replace({"api.reserved": 0}), p99_s=1).reserved <= 1.25 * needed


def test_the_account_limit_that_is_needed_counts_the_rate_cap():
    new_account = scenario(60, ll.Account(concurrency=10), duration_s=0.01, traffic=ll.Poisson(rate_per_s=40))
    advice = ll.recommend(new_account, p99_s=1, traffic=10)
    assert (advice.met, advice.binding) == (False, "account")
    assert 40 <= advice.account_concurrency <= 50  # 4 are in flight, but each unit allows 10 requests a second
    assert again(advice).loc["api", "throttle_share"] <= 0.001


def test_more_memory_is_chosen_if_only_that_fits_the_account():
    fields = {"duration_s": 2, "memory_mb": 256, "cpu_share": 0.9, "traffic": ll.Poisson(rate_per_s=15)}
    advice = ll.recommend(scenario(600, ll.Account(concurrency=25), **fields), p99_s=3)
    assert (advice.met, advice.binding, advice.provisioned) == (True, "account", 0)
    assert advice.memory_mb > 512
    assert again(advice).loc["api", "throttle_share"] <= 0.001


def test_a_reservation_keeps_out_a_runaway_neighbour():
    runaway = {"dev": ll.Function(duration_s=2, traffic=ll.Poisson(rate_per_s=150))}
    shared = scenario(300, ll.Account(concurrency=200), runaway, duration_s=0.5, traffic=ll.Poisson(rate_per_s=20))
    advice = ll.recommend(shared, p99_s=1, function="api")
    assert advice.summary.loc["today", "throttle_share"] > 0.1
    assert advice.met
    assert again(advice).loc["api", "throttle_share"] <= 0.001
    assert "dev would not cope" in " ".join(advice.notes)


def test_a_healthy_neighbour_is_not_starved():
    healthy = {"web": ll.Function(duration_s=2, traffic=ll.Poisson(rate_per_s=70))}
    shared = scenario(120, ll.Account(concurrency=200), healthy, duration_s=2, traffic=ll.Poisson(rate_per_s=35))
    advice = ll.recommend(shared, p99_s=3, function="api")
    assert (advice.met, advice.binding) == (False, "account")
    assert 240 < advice.account_concurrency < 320
    assert (again(advice)["throttle_share"] <= 0.001).all()


def test_snapstart_gives_way_to_provisioning_and_latest_is_published():
    fields = {"duration_s": 0.2, "init_s": 5, "traffic": ll.Burst(size=5, every_s=1800)}
    snapshot = scenario(3600, **fields, snapstart=ll.SnapStart(restore_s=2))
    assert ll.recommend(snapshot, p99_s=1).set == {"api.provisioned": 5, "api.snapstart": None}
    assert ll.recommend(snapshot, p99_s=3).provisioned == 0
    unmeasured = ll.recommend(snapshot.replace({"api.init_s": 0}), p99_s=1)
    assert (unmeasured.met, unmeasured.binding) == (False, "cold_starts")
    latest = ll.recommend(scenario(3600, **fields, qualifier="$LATEST"), p99_s=1)
    assert (latest.provisioned, latest.scenario.functions["api"].qualifier) == (5, None)


@pytest.mark.parametrize("trigger", [ll.Async(), ll.SQS(batch_size=1), ll.SQS(), ll.Stream(shards=8)])
def test_every_trigger(trigger):
    fields = {"per_record_s": 0.2, "init_s": 0.5, "timeout_s": 5, "reserved": 2, "trigger": trigger}
    advice = ll.recommend(scenario(**fields, traffic=ll.Poisson(rate_per_s=15)), p99_s=4)
    assert advice.met
    fresh = again(advice).loc["api"]
    assert fresh.latency_p99_s <= 4
    assert fresh.throttle_share <= 0.001


def test_a_queue_that_never_catches_up_is_not_passed_for_a_patient_target():
    five_at_once = ll.SQS(batch_size=1, fifo_groups=5)
    advice = ll.recommend(scenario(duration_s=1, trigger=five_at_once, traffic=ll.Poisson(rate_per_s=6)), p99_s=86_400)
    assert (advice.met, advice.binding) == (False, "trigger")
    assert "fifo_groups" in advice.reason


def test_a_busy_queue_opens_with_its_pollers():
    busy = scenario(duration_s=1, trigger=ll.SQS(batch_size=1), traffic=ll.Poisson(rate_per_s=100))
    assert ll.recommend(busy, p99_s=3).met


def test_chance_alone_does_not_rule_out_an_answer():
    # One call in 400 is slow, and with it its whole batch: most short runs have none, and some have far over 1%.
    durations = ll.Empirical(values=[0.1] * 399 + [2.5])
    batches = ll.Stream(batch_size=100)
    advice = ll.recommend(scenario(6, duration_s=durations, trigger=batches, traffic=ll.Burst(size=100, every_s=6)), 2)
    assert advice.met
    assert again(advice, horizon_s=6_000).loc["api", "latency_p99_s"] <= 2


def random_case(seed):
    rng = np.random.default_rng(seed)
    rate_per_s, median_s = 10 ** rng.uniform(-2, 1.3), 10 ** rng.uniform(-1.3, 0)
    traffic = [
        ll.Poisson(rate_per_s=rate_per_s),
        ll.Clumps(rate_per_s=rate_per_s, size=int(rng.integers(2, 30)), spread_s=median_s),
        ll.Ramp(at_s=[0, 300, 330, 900], rate_per_s=rate_per_s * np.array([1, 1, 20, 1])),
    ][seed % 3]
    made = scenario(
        1800,
        duration_s=ll.LogNormal(median=median_s, p99=median_s * rng.uniform(1.5, 4)),
        init_s=rng.uniform(0.2, 6),
        timeout_s=30,
        memory_mb=1024,
        cpu_share=rng.uniform(0, 1),
        memory_used_mb=rng.uniform(50, 700),
        reserved=[None, 5][int(rng.integers(2))],
        traffic=traffic,
    )
    return made, made.functions["api"].duration_s.p99 * rng.uniform(1.05, 2.5)


@pytest.mark.parametrize("seed", range(5))
def test_a_recommendation_holds_on_fresh_seeds(seed):
    made, p99_s = random_case(seed)
    advice = ll.recommend(made, p99_s=p99_s, throttle_share=0.002, jobs=1)
    # Random traffic runs for long, so that its p99 is well measured.
    function = advice.scenario.functions["api"]
    horizon_s = made.horizon_s * (1 if seed % 3 == 2 else max(1, 1e5 / function.traffic.expected_requests(1800)))
    fresh = again(advice, horizon_s=horizon_s).loc["api"]
    assert fresh.latency_p99_s <= p99_s
    assert fresh.throttle_share <= 0.002
    assert fresh.timeouts == fresh.crashes == 0
    frontier = advice.frontier.query("not recommended")
    assert frontier.monthly_usd.is_monotonic_increasing
    assert frontier.latency_p99_s.is_monotonic_decreasing


@pytest.mark.parametrize("p99_s", [0.5, 1.6])
def test_against_brute_force(p99_s):
    clumps = ll.Clumps(rate_per_s=0.004, size=4, spread_s=0.5)
    fields = {"duration_s": ll.Uniform(low=0.3, high=0.6), "init_s": 1, "timeout_s": 30, "traffic": clumps}
    made = scenario(MONTH_S, **fields, memory_mb=1024, cpu_share=0.7, memory_used_mb=300)
    grid = {"api.memory_mb": [*range(384, 1769, 128), 1769], "api.provisioned": range(6)}
    runs = ll.sweep(made, grid, seed=FRESH, jobs=1)
    cheapest_usd = runs[runs.latency_p99_s <= p99_s].cost_usd.min()
    advice = ll.recommend(made, p99_s=p99_s, jobs=1)
    assert advice.monthly_usd <= 1.03 * cheapest_usd
    assert again(advice).loc["api", "latency_p99_s"] <= p99_s


@given(st.integers(0, 40), st.integers(0, 40), st.none() | st.integers(-5, 90))
def test_searches_over_whole_numbers(low, offset, guess):
    answer = min(low + offset, 49)
    counts = range(low, 50)
    assert counts[first_holding(counts, lambda count: count >= answer, guess or 0)] == answer
    assert cheapest(counts, lambda count: abs(count - answer), guess or 0) == answer


def test_names_stay_text_and_json_is_strict():
    named = ll.Scenario(functions={"<b>x": ll.Function(duration_s=0.01, provisioned=1, traffic=ll.Burst(size=1))})
    advice = ll.recommend(named, p99_s=1)
    assert "&lt;b&gt;x" in advice._repr_html_()
    assert "<b>" not in advice._repr_html_()
    plain = json.loads(json.dumps(advice.to_dict(), allow_nan=False))
    assert plain["provisioning"]["today"]["break_even_requests"] is None  # ten calls a second keep it 10% busy


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"p99_s": 0}, "p99_s: must be a number of seconds"),
        ({"p99_s": math.nan}, "p99_s"),
        ({"throttle_share": 1}, "0.1% is 0.001"),
        ({"traffic": -1}, "traffic: must be a multiple"),
        ({"traffic": 1e7}, "over the limit"),
        ({"function": "apo"}, "did you mean 'api'"),
        ({"cpu_share": 60}, "cpu_share: must be at most 1"),
        ({"prices": {}}, "use load_prices"),
        ({"seed": 0.5}, "seed"),
    ],
)
def test_bad_questions(arguments, message):
    with pytest.raises(ll.InputError, match=message):
        ll.recommend(scenario(duration_s=1, traffic=ll.Poisson(rate_per_s=1)), **{"p99_s": 1} | arguments)


def test_a_leak_that_rules_out_todays_cheaper_setting_is_named():
    fields = {"memory_mb": 1024, "provisioned": 5, "init_s": 3, "memory_used_mb": 301, "memory_leak_mb": 0.05}
    busy = scenario(600, duration_s=ll.LogNormal(median=0.3, p99=0.8), traffic=ll.Poisson(rate_per_s=30), **fields)
    advice = ll.recommend(busy, p99_s=1, seed=1, cpu_share=0)
    assert advice.monthly_usd > advice.summary.loc["today", "monthly_usd"]
    assert advice.binding == "leak"


def test_the_handlers_errors_are_not_counted_as_timeouts():
    fields = {"duration_s": ll.Uniform(low=0.5, high=1), "timeout_s": 1.5, "memory_mb": 1024, "error_rate": 0.2}
    slow = scenario(traffic=ll.Poisson(rate_per_s=1), cpu_share=0.5, memory_used_mb=100, **fields)
    advice = ll.recommend(slow, p99_s=10)
    assert (advice.memory_mb, advice.binding) == (512, "timeouts")
    # At 448 MB everything takes 23/14 times as long, so what took over 0.913 s times out.
    quoted = float(re.search(r"([\d.]+)% of api's invocations time out", advice.reason)[1])
    assert quoted == pytest.approx(100 * (1 - 1.5 * 14 / 23) / 0.5, abs=1)


def test_rare_timeouts_do_not_rise_for_a_saving():
    # Whatever the size, 0.07% hang. 128 MB would add 0.02%, and 640 MB 0.004%.
    duration_s = ll.Empirical(values=[0.1, 0.1, 3, 5.9, 7, 12], quantiles=[0, 0.9991, 0.9991, 0.9993, 0.9993, 1])
    fields = {"memory_mb": 1024, "timeout_s": 6, "cpu_share": 0.2, "memory_used_mb": 100, "error_rate": 0.005}
    rare = scenario(86_400, duration_s=duration_s, traffic=ll.Poisson(rate_per_s=0.2), **fields)
    for seed in range(2):
        advice = ll.recommend(rare, p99_s=1, seed=seed)
        assert (advice.binding, advice.memory_mb) == ("timeouts", 1024)


def test_memory_that_was_never_varied_is_not_said_to_be_too_slow():
    reason = ll.recommend(scenario(duration_s=2, traffic=ll.Poisson(rate_per_s=1)), p99_s=1).reason
    assert reason.startswith("At the present 128 MB")
    assert "was not tried" in reason


def test_a_queue_keeps_its_reservation_as_a_cap_and_pennies_buy_no_provisioning():
    traffic = ll.Mix(of=[ll.Poisson(rate_per_s=1), ll.Burst(size=5000, every_s=1800)])
    trigger = ll.SQS(visibility_timeout_s=60, max_receive_count=3)
    advice = ll.recommend(scenario(3600, duration_s=2, reserved=5, traffic=traffic, trigger=trigger), p99_s=600)
    assert advice.set == {"api.trigger.maximum_concurrency": 5}
    row = advice.frontier[advice.frontier["recommended"]].squeeze()
    assert row["latency_p99_s"] == advice.summary.loc["recommended", "latency_p99_s"]


def test_a_schedule_that_misses_the_target_gives_way_to_a_constant():
    mornings = ll.Schedule(at_hour=[0, 12], count=[5, 0])
    sparse = scenario(86_400, duration_s=0.1, init_s=3, provisioned=mornings, traffic=ll.Poisson(rate_per_s=0.003))
    advice = ll.recommend(sparse, p99_s=1)
    assert (advice.met, advice.set) == (True, {"api.provisioned": 1})


def test_with_no_target_the_headline_allows_for_todays_throttles():
    events = scenario(duration_s=1, reserved=6, trigger=ll.Async(), traffic=ll.Poisson(rate_per_s=4))
    advice = ll.recommend(events, function="api")
    assert advice.summary.throttle_share["recommended"] > 0.1
    assert "a throttled share at most 0.1% above today's" in advice.headline


@pytest.mark.parametrize(("trigger", "low", "high"), [(ll.Async(), 5, 20), (ll.Sync(), 30, 45)])
def test_only_synchronous_calls_need_a_reservation_for_their_rate(trigger, low, high):
    fast = scenario(300, duration_s=0.005, trigger=trigger, traffic=ll.Poisson(rate_per_s=300), unknown=["reserved"])
    notes = " ".join(ll.recommend(fast, p99_s=5).notes)
    assert low <= int(re.search(r"this traffic needs at least (\d+)", notes)[1]) <= high
