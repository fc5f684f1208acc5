"""Recommendations that weigh more than memory and concurrency, and that stay safe whatever the unknowns."""

import json
from pathlib import Path

import pytest

import lambdalab as ll
from lambdalab.advice import workload

MONTH_S = 730 * 3600


def load(name):
    return ll.load_scenario(Path(__file__).parent / "scenarios" / f"{name}.toml")


def scenario(horizon_s=600, **fields):
    return ll.Scenario(functions={"api": ll.Function(**fields)}, horizon_s=horizon_s)


def applied(truth, changes, horizon_s=3600):
    return next(iter(ll.simulate(truth.replace(changes | {"horizon_s": horizon_s}), seed=987).totals().values()))


def test_between_near_equal_costs_the_faster_wins():
    advice = ll.recommend(load("cost-tie"), p99_s=1.5)
    assert advice.set == {"orders.memory_mb": 1769}
    assert advice.summary.loc["recommended", "latency_p99_s"] == pytest.approx(1.826 * 512 / 1769, rel=0.03)
    assert advice.monthly_usd == pytest.approx(advice.today_usd, rel=0.01)


def test_todays_p99_is_one_figure_and_snapstart_is_weighed():
    java = load("java-api")
    advice = ll.recommend(java, p99_s=1.5)
    today = advice.frontier.query("provisioned == 0").squeeze()
    assert (today.latency_p99_s, today.monthly_usd) == (advice.summary.loc["today", "latency_p99_s"], advice.today_usd)
    snapstart, *_, arm64 = advice.alternatives
    assert advice.to_dict()["cheaper"]["name"] == "snapstart"
    assert f"SnapStart would meet the targets for ${snapstart.monthly_usd:.2f}" in advice.to_dict()["headline"]
    assert (snapstart.name, snapstart.monthly_usd) == ("snapstart", pytest.approx(4.2, rel=0.1))
    fresh = applied(java, snapstart.set, MONTH_S)
    assert fresh["latency_p99_s"] <= 1.5
    assert fresh["cost_usd"] == pytest.approx(snapstart.monthly_usd, rel=0.05)
    assert arm64.monthly_usd == pytest.approx(0.8 * advice.monthly_usd, rel=0.01)
    assert applied(java, arm64.set, MONTH_S)["cost_usd"] == pytest.approx(arm64.monthly_usd, rel=0.02)
    assert json.loads(json.dumps(advice.to_dict(), allow_nan=False))["alternatives"][0]["set"] == snapstart.set


def test_snapstart_is_the_answer_where_the_runtime_has_it():
    java = load("java-api").replace({"api.runtime": "java21"})
    advice = ll.recommend(java, p99_s=1.5)
    assert (advice.met, advice.provisioned, advice.monthly_usd) == (True, 0, pytest.approx(4.2, rel=0.1))
    assert "SnapStart." in advice.headline
    assert advice.binding == "p99"
    assert applied(java, advice.set, MONTH_S)["latency_p99_s"] <= 1.5
    assert "and SnapStart." in advice.headline
    offers = {"java8.al2": False, "python3.9": False, "python3.13": True, "nodejs22.x": False, "python": None}
    assert {name: java.functions["api"].replace(runtime=name).offers_snapstart() for name in offers} == offers


def test_a_schedule_is_weighed_where_traffic_keeps_hours():
    hours = ll.Daily(rate_per_s=0.1, clump_size=8, hourly=[0] * 8 + [1] * 12 + [0] * 4)
    office = scenario(duration_s=0.5, init_s=5, runtime="nodejs22.x", traffic=hours).replace(horizon_s=86_400)
    advice = ll.recommend(office, p99_s=1)
    assert advice.provisioned > 0
    assert (advice.cheaper.name, advice.cheaper.set["api.provisioned"]["at_hour"]) == ("schedule", [7.9, 20])
    assert "on a schedule" in advice.headline
    assert advice.cheaper.monthly_usd == pytest.approx(advice.monthly_usd / 2, rel=0.15)
    timed = applied(office, advice.cheaper.set, MONTH_S)
    assert timed["latency_p99_s"] <= 1
    assert timed["cost_usd"] == pytest.approx(advice.cheaper.monthly_usd, rel=0.05)


def test_a_function_fed_by_others_is_sized_and_the_application_priced():
    shop = ll.load_scenario(ll.example("shop.toml"))
    advice = ll.recommend(shop, p99_s=5, function="worker")
    assert advice.met
    assert advice.today_usd == pytest.approx(ll.simulate(shop).bill(monthly=True)["cost_usd"].sum(), rel=0.05)


def test_no_answer_drowns_a_database():
    api = {"duration_s": 1, "reserved": 10, "traffic": ll.Poisson(rate_per_s=20), "steps": [{"uses": "db"}]}
    advice = ll.recommend(ll.Scenario(functions={"api": api}, dependencies={"db": {"connections": 10}}), p99_s=2)
    assert (advice.met, advice.binding, advice.set) == (False, "dependency", {})
    assert not any("is lifted" in note or "fail in the handler" in note for note in advice.notes)


def test_a_cap_that_is_too_low_is_raised_no_further_than_needed():
    capped = ll.SQS(batch_size=1, maximum_concurrency=5)
    queue = scenario(duration_s=1, trigger=capped, traffic=ll.Poisson(rate_per_s=6))
    advice = ll.recommend(queue, p99_s=60)
    assert 7 < advice.set["api.trigger.maximum_concurrency"] <= 10
    assert "api.trigger.batch_size" not in advice.set  # the scenario does not say what a record costs
    assert applied(queue, advice.set, 36_000)["latency_p99_s"] < 60
    assert "is lifted" in " ".join(advice.notes)


def test_a_stream_gets_the_lanes_that_it_needs():
    fields = {"duration_s": 0.2, "per_record_s": 0.05, "timeout_s": 30, "trigger": ll.Stream(shards=2)}
    stream = scenario(traffic=ll.Poisson(rate_per_s=10), **fields)
    advice = ll.recommend(stream, p99_s=5, traffic=10)  # five lanes' worth of work
    assert advice.set["api.trigger.parallelization_factor"] in (4, 5)
    assert applied(stream.scaled(10), advice.set)["latency_p99_s"] <= 5


def test_a_step_that_bursts_would_swamp_is_protected_by_a_cap():
    insert = ll.Step(latency_s=0.5, commits=True, rate_limit_per_s=10, over_limit="queue")
    bursts = {"traffic": ll.Burst(size=2000, every_s=600), "trigger": ll.SQS(batch_size=1, max_receive_count=3)}
    swamped = scenario(1800, steps=[insert], timeout_s=2, **bursts)
    assert applied(swamped, {})["double_writes"] > 0
    fresh = applied(swamped, ll.recommend(swamped, p99_s=400).set)
    assert (fresh["double_writes"], fresh["failed"], fresh["latency_p99_s"] < 400) == (0, 0, True)
    hopeless = ll.recommend(swamped, p99_s=100)
    assert (hopeless.met, hopeless.binding) == (False, "step")


def test_larger_batches_are_chosen_where_they_save_and_harm_nothing():
    trigger = ll.SQS(batch_size=1, batch_window_s=20, max_receive_count=3, visibility_timeout_s=60)
    queue = scenario(duration_s=0.5, per_record_s=0.01, trigger=trigger, traffic=ll.Poisson(rate_per_s=10))
    advice = ll.recommend(queue, p99_s=30)
    assert advice.set["api.trigger.batch_size"] == 10
    lambda_usd = advice.bill.loc[["compute", "requests"], "recommended"].sum()
    assert lambda_usd == pytest.approx(MONTH_S * (0.6 / 8 * 0.0000166667 + 0.2e-6), rel=0.05)
    poisoned = queue.replace({"api.poison_rate": 0.002})  # a bad record would take nine good ones with it
    assert "api.trigger.batch_size" not in ll.recommend(poisoned, p99_s=30).set


LOGGED = {"duration_s": ll.LogNormal(median=0.5, p99=1.2), "init_s": 0.3, "memory_mb": 1024, "memory_used_mb": 80}


def test_a_handler_that_already_times_out_is_not_slowed():
    # As fitted to a log in which no call happened to end between 0.2 s and the timeout.
    gap = ll.Empirical(values=[0.1, 0.2, 6.1, 12], quantiles=[0, 0.9995, 0.9995, 1])
    fields = {"memory_mb": 1536, "cpu_share": 0.3, "memory_used_mb": 100, "traffic": ll.Poisson(rate_per_s=5)}
    advice = ll.recommend(scenario(duration_s=gap, timeout_s=6, **fields), p99_s=1)
    assert (advice.memory_mb, advice.binding) == (1536, "timeouts")
    assert ll.recommend(scenario(duration_s=gap, timeout_s=900, **fields), p99_s=1).memory_mb < 1536


def test_with_the_timeout_unknown_nothing_gets_slower():
    truth = scenario(3600, traffic=ll.Poisson(rate_per_s=0.5), cpu_share=0.8, **LOGGED)
    fitted = truth.replace({"api.timeout_s": 900, "api.unknown": ["timeout_s"]})
    advice = ll.recommend(fitted, p99_s=10)
    assert (advice.met, advice.memory_mb, advice.needs, advice.binding) == (True, 1024, (), "unknown")
    assert ll.recommend(fitted, p99_s=1).memory_mb > 1024
    told = ll.recommend(fitted, p99_s=10, timeout_s=3)
    assert told.memory_mb < 1024
    assert applied(truth, told.set, 86_400)["failed_share"] < 1e-4


@pytest.mark.parametrize("key", ["trigger", "traffic.rate_per_s", "duration_s", "memory_mb"])
def test_an_unknown_that_could_overturn_any_answer_is_asked_for(key):
    advice = ll.recommend(
        scenario(traffic=ll.Poisson(rate_per_s=1), unknown=["timeout_s", key], **LOGGED), 3, traffic=10
    )
    assert (advice.met, advice.needs, advice.memory_mb, advice.scenario, advice.set) == (False, (key,), None, None, {})
    assert f"Supply {key}" in str(advice).replace("\n", " ")
    assert json.loads(json.dumps(advice.to_dict()))["needs"] == [key]


def test_office_hours_buy_no_provisioning_and_are_not_priced_as_a_day():
    fields = {"duration_s": 50, "timeout_s": 120, "init_s": 2, "memory_mb": 4096, "unknown": ["traffic"]}
    office = scenario(8 * 3600, traffic=ll.Poisson(rate_per_s=0.24), **fields)
    advice = ll.recommend(office, p99_s=90)
    assert (advice.met, advice.provisioned) == (True, 0)
    assert advice.summary.loc["recommended", "monthly_usd_low"] == pytest.approx(0.08 * 200 * MONTH_S / 6e4, rel=0.02)
    assert ll.recommend(office.replace({"api.unknown": []}), p99_s=90).provisioned > 5
    assert ll.recommend(office.replace({"api.provisioned": 3}), p99_s=90).provisioned == 3


@pytest.mark.parametrize(("key", "p99_s"), [("traffic", 1), ("init_s", 8)])
def test_cold_starts_that_decide_the_answer_need_their_unknown(key, p99_s):
    rare = scenario(7200, duration_s=0.2, init_s=2, traffic=ll.Poisson(rate_per_s=0.005), unknown=[key])
    advice = ll.recommend(rare, p99_s=p99_s)
    assert (advice.met, advice.needs, advice.provisioned) == (False, (key,), None)
    assert ll.recommend(rare, p99_s=15).met


def test_a_guessed_cpu_share_is_not_acted_on():
    guessed = scenario(traffic=ll.Poisson(rate_per_s=1), cpu_share=1, unknown=["cpu_share"], **LOGGED)
    advice = ll.recommend(guessed, p99_s=1)
    assert (advice.met, advice.needs) == (False, ("cpu_share",))
    assert ll.recommend(guessed, p99_s=1, cpu_share=1).met
    assert ll.recommend(guessed, p99_s=0.1).needs == ()  # no share would do


def test_a_part_of_a_daily_cycle_is_not_taken_for_the_day():
    night = scenario(3600, duration_s=2, reserved=8, traffic=ll.Daily(rate_per_s=2, swing=0.9))
    advice = ll.recommend(night, p99_s=3)
    assert applied(night, advice.set, 86_400)["throttle_share"] <= 0.001
    assert advice.scenario.horizon_s == 86_400


def test_a_saving_is_not_paid_for_in_throttles():
    fields = {"duration_s": 1, "memory_mb": 1024, "cpu_share": 0.1, "memory_used_mb": 200, "reserved": 12}
    advice = ll.recommend(scenario(traffic=ll.Poisson(rate_per_s=2), **fields), p99_s=2, throttle_share=0.01)
    assert advice.saving_usd == pytest.approx(advice.today_usd - advice.monthly_usd)
    assert advice.saving_usd > 0
    assert advice.summary["throttle_share"].diff().iloc[1] <= 1e-5


def test_a_day_played_faster_has_the_figures_of_the_whole():
    fields = {"duration_s": ll.LogNormal(median=0.2, p99=0.6), "init_s": 1, "reserved": 12}
    day = scenario(86_400, memory_mb=1024, traffic=ll.Daily(rate_per_s=20, swing=0.8), **fields)
    assert workload.workload_of(day, flow_s=1).own.scenario.horizon_s < 86_400 / 5
    today, whole = ll.recommend(day, p99_s=2, throttle_share=0.5).summary.loc["today"], ll.simulate(day)
    assert today["monthly_usd"] == pytest.approx(whole.bill(monthly=True)["cost_usd"].sum(), rel=0.01)
    assert today["throttle_share"] == pytest.approx(whole.totals()["api"]["throttle_share"], rel=0.1)


def test_a_schedule_of_provisioned_concurrency_is_left_alone():
    schedule = ll.Schedule(at_hour=[0, 12], count=[3, 0])
    made = scenario(3600, traffic=ll.Poisson(rate_per_s=1), provisioned=schedule, cpu_share=0.2, **LOGGED)
    advice = ll.recommend(made.replace({"api.timeout_s": 30}), p99_s=2)
    assert list(advice.set) == ["api.memory_mb"]
    assert advice.scenario.functions["api"].provisioned == schedule
    assert ll.diagnose(made).findings


def test_a_saving_does_not_take_the_connections_of_the_rest_of_an_application():
    fields = {"steps": [ll.Step(uses="db")], "traffic": ll.Poisson(rate_per_s=5), "timeout_s": 30}
    api = ll.Function(duration_s=0.2, memory_mb=1024, cpu_share=0.9, memory_used_mb=100, **fields)
    late = ll.Function(**fields | {"traffic": ll.Burst(size=10, at_s=500, every_s=1200)})
    database = {"db": ll.Dependency(latency_s=0.02, connections=22)}
    application = ll.Scenario(functions={"api": api, "late": late}, dependencies=database, horizon_s=1200)
    assert ll.simulate(application.replace({"api.memory_mb": 128})).totals()["late"]["failed"] > 0
    advice = ll.recommend(application, p99_s=5, function="api")
    assert (advice.binding, 128 < advice.memory_mb < 1024) == ("others", True)
    assert ll.simulate(application.replace(advice.set), seed=987).totals()["late"]["failed"] == 0


def test_quiet_hours_do_not_slow_a_function_whose_cap_the_peak_would_fill():
    handler = {"memory_mb": 1024, "memory_used_mb": 150, "duration_s": 1, "timeout_s": 30, "cpu_share": 0.3}
    night = scenario(7200, traffic=ll.Poisson(rate_per_s=0.09), unknown=["traffic"], **handler)
    assert ll.recommend(night, p99_s=12).memory_mb == 192
    capped = ll.recommend(night.replace({"api.reserved": 8}), p99_s=12)
    assert (capped.met, capped.set, capped.binding) == (True, {}, "unknown")

    month_usd = MONTH_S * 0.09 * (0.0000166667 + 0.2e-6)
    assert capped.month_range_usd == pytest.approx((month_usd / 12, month_usd), rel=0.03)
    assert all(f"${usd:.2f}" in capped.headline for usd in capped.month_range_usd)


def two_workers(other_cap):
    """If each of `unsure`'s records takes a logged batch's second, it can take 4 messages a second at most."""
    queue = ll.SQS(batch_size=5, maximum_concurrency=4, visibility_timeout_s=150)
    usual = {"duration_s": 1, "timeout_s": 20, "traffic": ll.Poisson(rate_per_s=1)}
    other = ll.Function(**usual, trigger=queue.replace(batch_size=1, maximum_concurrency=other_cap))
    return ll.Scenario(
        functions={"unsure": ll.Function(**usual, trigger=queue, unknown=["per_record_s"]), "other": other}
    )


def test_a_plan_is_not_said_to_be_enough_if_an_unknown_could_overturn_that():
    report = ll.diagnose(two_workers(other_cap=2), traffic=5)
    assert (report.copes, report.copes_with_plan, report.needs) == (False, None, ["unsure.per_record_s"])
    assert "Whether this plan is enough depends on unsure.per_record_s." in report.explanation.effect()
    assert ll.diagnose(two_workers(other_cap=2), traffic=3).copes_with_plan


def test_an_unknown_that_could_cut_the_headroom_by_a_tenth_is_asked_for():
    assert ll.headroom(two_workers(other_cap=5).replace({"other.duration_s": 1.1})).needs == ("unsure.per_record_s",)


@pytest.mark.parametrize("start_hour_utc", [0, 12])
def test_a_provisioning_schedule_is_priced_over_its_day_however_short_the_run(start_hour_utc):
    schedule = ll.Schedule(at_hour=[8, 14], count=[8, 0])
    short = scenario(
        duration_s=10, timeout_s=30, memory_mb=1024, provisioned=schedule, traffic=ll.Steady(rate_per_s=0.1)
    )
    short = short.replace(start_hour_utc=start_hour_utc)
    assert ll.simulate(short).usage(monthly=True)["api"].provisioned_held_gb_s == pytest.approx(2 * MONTH_S)
    # One environment is always busy. It is a provisioned one for a quarter of the day.
    months_usd = {line["item"]: line["month_usd"] for line in ll.diagnose(short).to_dict()["bill"]}
    assert months_usd["compute"] == pytest.approx(0.75 * MONTH_S * 0.0000166667, rel=0.02)
    assert months_usd["provisioned_running"] == pytest.approx(0.25 * MONTH_S * 0.0000097222, rel=0.02)


@pytest.mark.parametrize(
    ("receives", "bad", "plan"),
    [
        (None, {"api.poison": [100]}, {"api.trigger.max_receive_count": 5}),
        (
            None,
            {"changes": [ll.Change(at_s=0, until_s=3_000, set={"api.poison": [100]})]},
            {"api.trigger.max_receive_count": 5},
        ),
        (20, {"api.poison": [100]}, {"api.trigger.max_receive_count": 5}),
        (5, {"api.poison": [100]}, {}),
    ],
)
def test_a_bad_message_on_a_fifo_queue_is_set_aside_and_not_given_more_groups(receives, bad, plan):
    queue = ll.SQS(fifo_groups=4, batch_size=1, visibility_timeout_s=150, max_receive_count=receives)
    healthy = scenario(3_600, duration_s=0.5, timeout_s=20, traffic=ll.Poisson(rate_per_s=1), trigger=queue)
    assert ll.check(healthy.replace(bad)).set == plan


def test_a_replayed_slowdown_may_be_that_of_each_record():
    """Batches of 4 s fit the timeout. If each record takes 4 s, a full batch does not."""
    trigger = ll.SQS(maximum_concurrency=2, visibility_timeout_s=150, max_receive_count=4)
    traffic = ll.Poisson(rate_per_s=0.6)
    worker = scenario(7_200, duration_s=0.4, timeout_s=25, trigger=trigger, traffic=traffic, unknown=["per_record_s"])
    slow = ll.Change(at_s=2_400, until_s=4_200, set={"api.duration_s": 4}, incident=True)
    assert ll.diagnose(worker).copes
    report = ll.diagnose(worker.replace({"changes": [slow]}))
    assert (report.copes, list(report.needs)) == (None, ["api.per_record_s"])


@pytest.mark.parametrize("incident", [True, False])
def test_recommend_says_when_it_leaves_an_incident_out(incident):
    waits = scenario(memory_mb=2048, duration_s=1, cpu_share=0, memory_used_mb=200, traffic=ll.Poisson(rate_per_s=1))
    job = ll.Change(at_s=100, until_s=200, set={"api.traffic": 5}, incident=incident)
    assert ("leaves out the incidents" in repr(ll.recommend(waits.replace({"changes": [job]})))) == incident
