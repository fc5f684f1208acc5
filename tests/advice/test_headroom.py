"""Each multiple is worked by hand. Pollers take no time between batches, so that a queue's capacity is exact."""

import json
import subprocess
import sys

import pytest

import lambdalab as ll

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")


def steady(rate):
    return {"kind": "steady", "rate_per_s": rate}


def poisson(rate):
    return {"kind": "poisson", "rate_per_s": rate}


def one(function, horizon_s=600, **rest):
    platform = {"sqs_poller_overhead_s": 0, "delivery_s": 0}
    return ll.Scenario(functions={"f": function}, horizon_s=horizon_s, platform=platform, **rest)


def queue(**settings):
    return {"kind": "sqs", "batch_size": 1, **settings}


def stream(**settings):
    return {"kind": "stream", "batch_size": 1, **settings}


API = {"duration_s": 1, "traffic": steady(2)}
USES = {"traffic": steady(2), "steps": [{"uses": "db"}]}
CAPPED = {"duration_s": 1, "traffic": poisson(2), "trigger": queue(maximum_concurrency=10)}
CASES = {
    "reserved": (one(API | {"reserved": 10}), 5, "f.reserved"),
    "rate cap": (one(API | {"duration_s": 0.001, "reserved": 2}), 10, "f.reserved"),
    "account": (one(API, account={"concurrency": 20}), 10, "account.concurrency"),
    "scaling": (
        one(API | {"traffic": {"kind": "burst", "size": 250}}, account={"concurrency": 5_000}),
        4,
        "account.scaling",
    ),
    "gateway throttle, in a run that its burst would cover": (
        one(
            API | {"trigger": {"kind": "sync", "gateway": "http"}},
            5,
            account={"gateway_rate_per_s": 100, "gateway_burst": 500},
        ),
        50,
        "account.gateway_rate_per_s",
    ),
    "connections": (
        one(USES, dependencies={"db": {"latency_s": 1, "connections": 12}}),
        6,
        "dependencies.db.connections",
    ),
    "workers, whose waits use up the connections": (
        one(USES, dependencies={"db": {"latency_s": 0.5, "workers": 4, "connections": 30}}),
        4,
        "dependencies.db.workers",
    ),
    "a proxy's connections": (
        one(USES, dependencies={"db": {"latency_s": 0.5, "connections": 3, "proxy": {}}}),
        3,
        "dependencies.db.connections",
    ),
    "a dependency's rate": (
        one(USES, dependencies={"db": {"rate_limit_per_s": 14}}),
        7,
        "dependencies.db.rate_limit_per_s",
    ),
    "a step's rate": (one(API | {"steps": [{"rate_limit_per_s": 14, "count": 2}]}), 3.5, "f.steps.0.rate_limit_per_s"),
    "maximum concurrency": (one(CAPPED), 5, "f.trigger.maximum_concurrency"),
    "a backlog, in ten seconds": (one(CAPPED, 10), 5, "f.trigger.maximum_concurrency"),
    "a backlog, over a day": (
        one(CAPPED | {"traffic": {"kind": "daily", "rate_per_s": 0.2}, "duration_s": 10, "timeout_s": 20}, 86_400),
        5,
        "f.trigger.maximum_concurrency",
    ),
    "a backlog of events": (one(API | {"trigger": {"kind": "async"}, "reserved": 10}, 30), 5, "f.reserved"),
    "shards": (one(API | {"duration_s": 0.1, "trigger": stream(shards=2)}), 10, "f.trigger.shards"),
    "a hot key": (
        one(API | {"duration_s": 0.1, "trigger": stream(shards=5_000, keys=[8, 1, 1])}),
        6.25,
        "f.trigger.keys",
    ),
    "FIFO groups": (one(API | {"duration_s": 0.5, "trigger": queue(fifo_groups=3)}), 3, "f.trigger.fifo_groups"),
    "a batch outlasts the timeout": (  # 125 records fit, and the window gathers 50 today
        one(
            {
                "per_record_s": 0.024,
                "traffic": steady(2),
                "trigger": queue(batch_size=1000, batch_window_s=25, max_receive_count=1),
            }
        ),
        2.5,
        "f.timeout_s",
    ),
    "errors that are not due to load": (one(API | {"reserved": 10, "error_rate": 0.05}), 5, "f.reserved"),
    "failing today": (one(API | {"reserved": 1}), 0.5, "f.reserved"),
    "a limit that a change sets": (one(API, changes=[{"at_s": 60, "set": {"f.reserved": 6}}]), 3, "f.reserved"),
    "the daily peak": (
        one(
            API
            | {
                "traffic": {"kind": "daily", "rate_per_s": 1, "hourly": [0] * 12 + [1] * 12},
                "steps": [{"rate_limit_per_s": 200}],
                "duration_s": 0,
            },
            3_600,
        ),
        98,
        "f.steps.0.rate_limit_per_s",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_multiple_and_the_bottleneck_are_those_worked_by_hand(case):
    scenario, multiple, bottleneck = CASES[case]
    found = ll.headroom(scenario)
    assert (found.multiple, found.bottleneck) == (pytest.approx(multiple, rel=0.04), bottleneck)
    assert found.next.multiple > found.multiple


def test_random_calls_are_lost_as_erlang_b_says():
    found = ll.headroom(one({"duration_s": 1, "traffic": poisson(1), "reserved": 10}), failed_share=0.01)
    assert found.multiple == pytest.approx(4.46, rel=0.04)  # the load at which ten servers lose 1%


def test_the_p99_of_one_worker_is_that_of_its_queue():
    db = {"latency_s": {"kind": "exponential", "mean": 0.01}, "workers": 1}
    found = ll.headroom(one(USES | {"traffic": poisson(10)}, dependencies={"db": db}), p99_s=0.1)
    assert found.multiple == pytest.approx((100 - 46.05) / 10, rel=0.06)  # p99 = ln(100) / (service - arrival rate)
    assert (found.reason, found.bottleneck) == ("p99", "dependencies.db.workers")


def test_what_gives_way_next_and_what_gives_way_together():
    scenario = one(USES | {"reserved": 10}, dependencies={"db": {"latency_s": 1, "connections": 30}})
    found = ll.headroom(scenario)
    assert (found.next.multiple, found.next.bottleneck) == (pytest.approx(15, rel=0.05), "dependencies.db.connections")
    tied = ll.headroom(scenario.replace({"db.connections": 10}))
    assert {tied.bottleneck, *tied.together_with} == {"f.reserved", "dependencies.db.connections"}


@pytest.mark.parametrize(
    ("settings", "p99_s", "bottleneck"),
    [
        ({"duration_s": 4}, None, "f.timeout_s"),
        (
            {"duration_s": 40, "timeout_s": 60, "trigger": {"kind": "sync", "gateway": "http"}},
            None,
            "f.trigger.gateway_timeout_s",
        ),
        ({}, 0.5, "f.duration_s"),
        ({"error_rate": 1}, None, "f.error_rate"),
        ({"duration_s": 4, "traffic": {"kind": "burst", "size": 1, "every_s": 60}}, None, "f.timeout_s"),
        ({"reserved": 0}, None, "f.reserved"),
    ],
)
def test_what_fails_at_any_load_has_none(settings, p99_s, bottleneck):
    found = ll.headroom(one(API | settings), p99_s)
    assert (found.multiple, found.bottleneck) == (0, bottleneck)
    assert "no headroom" in repr(found)


def test_a_bottleneck_that_a_change_sets_is_said_to():
    assert "by changes.0" in " ".join(ll.headroom(CASES["a limit that a change sets"][0]).notes)


def test_nothing_breaks():
    found = ll.headroom(one(API | {"traffic": steady(0.002)}))
    assert (found.multiple, found.bottleneck, found.reason, found.next) == (10_000, None, None, None)
    assert "at least" in repr(found)


def test_only_guesses_that_could_overturn_it_are_needed():
    guessed = API | {"reserved": 10, "timeout_s": 900, "unknown": ["timeout_s", "architecture", "reserved"]}
    assert ll.headroom(one(guessed)).needs == ("f.reserved",)
    assert ll.headroom(one(guessed | {"duration_s": 4})).needs == ("f.reserved", "f.timeout_s")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"p99_s": 0}, "p99_s"), ({"failed_share": 5}, "failed_share"), ({"scenario": "a.toml"}, "Scenario")],
)
def test_bad_input_is_refused(arguments, words):
    with pytest.raises(ll.InputError, match=words):
        ll.headroom(**{"scenario": one(API)} | arguments)
    with pytest.raises(ll.InputError, match="none to multiply"):
        ll.headroom(one(API | {"traffic": steady(0)}))


def test_the_command_on_the_example_is_borne_out_by_plain_runs():
    command = [sys.executable, "-c", "from lambdalab.cli import main; main()", "headroom", ll.example("shop.toml")]
    found = json.loads(subprocess.run([*command, "--failed", "0.1%", "--json"], capture_output=True, check=True).stdout)
    assert (found["bottleneck"], found["next"]["bottleneck"]) == (
        "dependencies.db.connections",
        "dependencies.db.workers",
    )
    assert found["next"]["multiple"] == pytest.approx(
        8 / 0.0254 / 3 / 5, rel=0.1
    )  # workers / mean query / queries / rate
    shop = ll.load_scenario(ll.example("shop.toml"))

    def lost(scenario, multiple):
        flows = ll.simulate(scenario.scaled(multiple * found["multiple"]), seed=7).flow_totals()["api"]
        return flows["lost"] / flows["requests"]

    roomy = shop.replace({found["bottleneck"]: None})
    assert ll.simulate(shop.scaled(found["multiple"])).flow_totals()["api"]["lost"] == 0
    assert max(lost(shop, 0.8), lost(roomy, 1.3)) <= 0.001 < lost(shop, 1.3)


def test_the_multiple_stays_clear_of_a_storm_of_refusals_that_only_some_seeds_meet():
    usual = {"init_s": 0.5, "timeout_s": 10}
    steps = [{"uses": "db"}, {"latency_s": ll.LogNormal(median=0.3, p99=1.2)}, {"sends": "worker"}]
    api = ll.Function(traffic=ll.Poisson(rate_per_s=20), steps=steps, **usual)
    queue = ll.SQS(batch_size=1, visibility_timeout_s=60, max_receive_count=5)
    worker = ll.Function(trigger=queue, steps=[{"uses": "db"}, {"latency_s": 0.12}], **usual)
    db = ll.Dependency(latency_s=0.01, connections=100)
    shop = ll.Scenario(functions={"api": api, "worker": worker}, dependencies={"db": db}, horizon_s=600)
    found = ll.headroom(shop, seed=1)
    assert found.bottleneck == "dependencies.db.connections"
    warm = shop.scaled(found.multiple).replace({"api.warm_at_start": 70, "worker.warm_at_start": 30, "horizon_s": 1200})
    runs = [ll.simulate(warm, seed, warmup_s=600) for seed in range(1000, 1006)]
    flows = [run.flow_totals()["api"] for run in runs]
    assert sum(one["lost"] for one in flows) <= 0.001 * sum(one["requests"] for one in flows)
    assert min(run.dependency_totals()["db"]["peak_connections"] for run in runs) > 70  # and is not far short of it


def test_a_database_must_recover_from_a_cold_start_at_the_headroom():
    """Warm, this shop takes nearly three times its traffic. From cold, its retries then keep the database full."""
    api = ll.Function(
        traffic=poisson(7),
        duration_s=ll.LogNormal(median=0.58, p99=1.3),
        init_s=1.5,
        steps=[{"uses": "db"}, {"sends": "worker"}],
    )
    worker = ll.Function(
        trigger=queue(visibility_timeout_s=150, max_receive_count=3),
        duration_s=ll.LogNormal(median=0.77, p99=1.3),
        init_s=2.6,
        steps=[{"uses": "db"}],
    )
    database = ll.Dependency(latency_s=0.03, connections=66)
    shop = ll.Scenario(functions={"api": api, "worker": worker}, dependencies={"db": database}, horizon_s=3_600)

    def failed_share(multiple, seed):
        totals = ll.simulate(shop.scaled(multiple), seed, warmup_s=1_800).totals()["api"]
        return totals["failed"] / totals["requests"]

    found = ll.headroom(shop)
    assert found.bottleneck == "dependencies.db.connections"
    assert all(failed_share(found.multiple, seed) < 0.001 for seed in (101, 102, 103))
    assert all(failed_share(2.5, seed) > 0.005 for seed in (101, 102, 103))
    assert 1.3 < found.multiple < 2
    assert ll.headroom(shop, traffic=2.5).copes is False


def test_a_fifo_group_that_waits_for_a_retry_is_no_growing_backlog():
    """A message takes 2 s, and one in 500 blocks its group for 150 s. So 48 groups serve 48 / 2.3 = 21 a second."""
    trigger = ll.SQS(batch_size=1, visibility_timeout_s=150, fifo_groups=48)
    worker = ll.Function(duration_s=2, error_rate=0.002, trigger=trigger, traffic=ll.Poisson(rate_per_s=2))
    found = ll.headroom(ll.Scenario(functions={"worker": worker}))
    assert found.bottleneck == "worker.trigger.fifo_groups"
    assert 16 < 2 * found.multiple < 21
