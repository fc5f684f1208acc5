"""A warm-up is left out of the totals, and changes nothing about the run."""

import re

import pandas as pd
import pytest

import lambdalab as ll
from lambdalab.simulation.picture import picture
from lambdalab.support.errors import InputError


def test_a_steady_function_is_counted_warm():
    # Calls come each second and take 2.5 s, so those from 28 s and 29 s are under way at 30 s.
    api = ll.Function(duration_s=2.5, init_s=1, memory_mb=1024, provisioned=1, traffic=ll.Steady(rate_per_s=1))
    scenario = ll.Scenario(functions={"api": api}, horizon_s=100)
    result = ll.simulate(scenario, warmup_s=30)
    totals, usage = result.totals()["api"], result.usage()["api"]
    assert (totals["requests"], totals["succeeded"], totals["invocations"], totals["cold_starts"]) == (72, 72, 72, 0)
    assert (totals["latency_max_s"], totals["peak_concurrency"]) == (2.5, 3)
    assert totals["mean_concurrency"] == pytest.approx(2.5)
    assert usage.requests == 70
    assert usage.on_demand_gb_s + usage.provisioned_running_gb_s == pytest.approx(70 * 2.5)
    month = result.usage(monthly=True)["api"]
    assert month.provisioned_held_gb_s == pytest.approx(month.requests)  # one GB held, and one request, each second
    assert result.bill_over_time().cost_usd.sum() == pytest.approx(totals["cost_usd"])
    assert ll.simulate(scenario).totals()["api"]["cold_starts"] > 0


@pytest.mark.parametrize("warmup_s", [25, 60, 61.5])
def test_an_application_runs_as_it_would_have(warmup_s):
    steps = [ll.Step(uses="db"), ll.Step(sends="worker")]
    queue = ll.SQS(visibility_timeout_s=5, max_receive_count=2)
    scenario = ll.Scenario(
        functions={
            "api": ll.Function(duration_s=0.1, reserved=2, steps=steps, traffic=ll.Poisson(rate_per_s=5)),
            "worker": ll.Function(duration_s=0.5, error_rate=0.5, trigger=queue),
        },
        dependencies={"db": ll.Dependency(latency_s=0.1, workers=1)},
        changes=[ll.Change(at_s=90, redrive="worker")],
        horizon_s=120,
    )
    whole, warm = ll.simulate(scenario, record=True), ll.simulate(scenario, record=True, warmup_s=warmup_s)
    pd.testing.assert_frame_equal(whole.metrics(), warm.metrics())
    pd.testing.assert_frame_equal(whole.dependency_metrics(), warm.dependency_metrics())
    requests = whole.requests()
    pd.testing.assert_frame_equal(requests, warm.requests())
    calls = requests[(requests.function == "api") & (requests.ended_s >= warmup_s)]
    assert warm.totals()["api"]["requests"] == len(calls)
    assert warm.totals()["api"]["succeeded"] == (calls.outcome == "succeeded").sum()
    assert warm.totals()["worker"]["failed"] == whole.totals()["worker"]["failed"]  # all waited for the redrive
    assert [one["unfinished"] for one in (*warm.totals().values(), warm.flow_totals()["api"])] == [0, 0, 0]
    db = warm.dependency_totals()["db"]
    assert db["utilisation"] == pytest.approx(db["calls"] * 0.1 / (120 - warmup_s), rel=0.02)


def test_a_warmup_must_end_before_the_horizon():
    with pytest.raises(InputError, match="warmup_s"):
        ll.simulate(
            ll.Scenario(functions={"f": ll.Function(duration_s=1, traffic=ll.Burst(size=1))}, horizon_s=10), warmup_s=10
        )


def test_the_picture_leaves_out_a_backlog_that_cleared_in_the_warm_up():
    traffic = ll.Mix(of=[ll.Burst(size=500, at_s=1), ll.Burst(size=50, at_s=400)])
    worker = ll.Function(duration_s=0.1, trigger=ll.SQS(batch_size=1, maximum_concurrency=2), traffic=traffic)
    scenario = ll.Scenario(functions={"worker": worker}, horizon_s=600)
    waiting = re.search(r"up to (\d+) waiting", picture(ll.simulate(scenario, seed=1, warmup_s=300)))
    assert 45 <= int(waiting[1]) <= 50


def paused(size, at_s=0):
    return {"trigger": ll.SQS(enabled=False), "traffic": ll.Burst(size=size, at_s=at_s)}


def test_the_peak_backlog_counts_messages_that_have_waited_since_the_warm_up():
    scenario = ll.Scenario(functions={"worker": ll.Function(duration_s=1, **paused(1_000))}, horizon_s=300)
    assert ll.simulate(scenario, warmup_s=90).totals()["worker"]["peak_backlog"] == 1_000


def test_the_peak_backlog_adds_up_sources_whose_messages_came_at_different_times():
    worker = ll.Function(duration_s=1, sources={"early": paused(1_000), "late": paused(500, at_s=130)})
    scenario = ll.Scenario(functions={"worker": worker}, horizon_s=300)
    assert ll.simulate(scenario).totals()["worker"]["peak_backlog"] == 1_500


def test_an_execution_that_waits_is_in_the_backlog_of_every_period():
    definition = {"StartAt": "Pause", "States": {"Pause": {"Type": "Wait", "Seconds": 270, "End": True}}}
    flow = ll.Workflow(definition=definition, traffic=ll.Burst(size=2))
    other = ll.Function(duration_s=1, traffic=ll.Burst(size=1))
    scenario = ll.Scenario(functions={"other": other}, workflows={"flow": flow}, horizon_s=420)
    assert ll.simulate(scenario, period_s=60).workflow_tallies["flow"].backlog().tolist() == [2, 2, 2, 2, 2, 0, 0]
