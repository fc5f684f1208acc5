"""What must hold in any scenario."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lambdalab as ll
from lambdalab.engine.rules import random_numbers
from lambdalab.model import arrivals
from lambdalab.simulation.metrics import metrics_from
from tests.engine.scenarios import TRIGGERS, scenarios

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")

seeds = st.integers(0, 999)


def most_at_once(table):
    ends_s = np.sort(table.end_s)
    return (np.arange(1, len(table) + 1) - np.searchsorted(ends_s, table.start_s, side="right")).max(initial=0)


@pytest.mark.parametrize("trigger", TRIGGERS)
@given(data=st.data(), seed=seeds)
def test_each_request_ends_exactly_once(trigger, data, seed):
    result = ll.simulate(data.draw(scenarios(trigger)), seed, record=True)
    all_requests, all_invocations = result.requests(), result.invocations()
    for name, totals in result.totals().items():
        requests, invocations = (
            all_requests[all_requests.function == name],
            all_invocations[all_invocations.function == name],
        )
        endings = requests.outcome.value_counts()
        assert list(requests.request) == list(range(totals["requests"]))
        assert endings["unfinished"] == totals["unfinished"] == 0
        assert endings["succeeded"] == totals["succeeded"]
        assert (endings["dead_letter"], endings["failed"]) == (
            totals["dead_letters"],
            totals["failed"] - totals["dead_letters"],
        )
        assert (requests.ended_s >= requests.arrived_s).all()
        assert (requests.handler_runs[requests.outcome == "succeeded"] > 0).all()
        assert requests.receives.sum() == totals["receives"]
        assert requests.handler_runs.sum() == totals["handler_runs"] == invocations.records.sum()
        assert (requests.duplicate.sum(), requests.double_write.sum()) == (
            totals["duplicates"],
            totals["double_writes"],
        )
        assert (requests.handler_runs > 1).sum() == totals["repeated"] >= totals["duplicates"]


@given(st.sampled_from([0, 7]).flatmap(lambda drain_s: scenarios(drain_s=drain_s)), seeds)
def test_what_the_drain_limit_cuts_off_is_unfinished(scenario, seed):
    result = ll.simulate(scenario, seed, record=True)
    requests = result.requests()
    assert (requests.outcome == "unfinished").sum() == result.summary().unfinished.sum()
    assert not (requests.ended_s > scenario.horizon_s + scenario.drain_s).any()
    assert len(result.invocations()) == result.summary().invocations.sum()


@pytest.mark.parametrize("trigger", ["fifo", "stream"])
@given(data=st.data(), seed=seeds)
def test_order_holds_within_a_group_or_shard(trigger, data, seed):
    scenario = data.draw(scenarios(trigger))
    queue = scenario.functions["a"].trigger
    result = ll.simulate(scenario, seed, record=True)
    requests = result.requests().query("function == 'a'")
    assert requests.groupby("lane").ended_s.is_monotonic_increasing.all()
    if trigger == "stream" or queue.visibility_timeout_s == 30:  # which outlasts any invocation here
        table = result.invocations().query("function == 'a'")
        for _, batches in table.groupby(requests.lane.to_numpy()[table.request]):
            assert most_at_once(batches) == 1
            assert batches.request.is_monotonic_increasing


@given(scenarios(), seeds)
def test_no_limit_is_exceeded(scenario, seed):
    table = ll.simulate(scenario, seed, record=True).invocations()
    unreserved = [name for name, function in scenario.functions.items() if function.reserved is None]
    assert most_at_once(table[table.function.isin(unreserved) & ~table.provisioned]) <= scenario.unreserved()
    for name, function in scenario.functions.items():
        own = table[table.function == name]
        assert most_at_once(own[own.provisioned]) <= function.provisioned
        assert (own.duration_ms <= function.timeout_s * 1000).all()
        if function.reserved is not None:
            assert most_at_once(own) <= function.reserved
            if function.trigger.kind != "async":
                assert (np.arange(1, len(own) + 1) <= 10 * function.reserved * (own.start_s + 1) + 1e-3).all()
        maximum = getattr(function.trigger, "maximum_concurrency", None) or 1250
        assert most_at_once(own) <= maximum * (1.2 if function.deploy_at_s else 1)
    assert not (table.start_s < table.groupby("environment").end_s.shift()).any()  # one request at a time
    if scenario.account.scaling.kind == "regional":
        new = table[table.start_kind.isin(["cold", "init_retried"])]
        assert (np.arange(1, len(new) + 1) <= 6 + 20 * (new.start_s + 1e-6) // 60).all()


@given(scenarios(), seeds, st.sampled_from([1, 7.5, 60]))
def test_the_engines_metrics_and_bill_are_those_of_its_rows(scenario, seed, period_s):
    result = ll.simulate(scenario, seed, period_s, record=True)
    table = result.invocations()
    if len(table):
        from_rows = metrics_from(table, period_s)
        own = result.metrics().query("Invocations > 0").reset_index(drop=True)
        shared = [name for name in from_rows if not name.startswith("Provisioned")]
        pd.testing.assert_frame_equal(own[shared], from_rows[shared], check_dtype=False)
    for name, usage in result.usage().items():
        rows, totals = table[table.function == name], result.totals()[name]
        assert usage.on_demand_gb_s == pytest.approx(rows.billed_ms[~rows.provisioned].sum() / 8000)
        assert totals["errors"] == (rows.outcome != "success").sum()
        assert totals["preinitialised"] == (rows.start_kind == "preinitialised").sum()
        assert totals["mean_concurrency"] * 60 == pytest.approx(
            (rows.end_s.clip(upper=60) - rows.start_s.clip(upper=60)).sum()
        )
        assert totals["mean_environments"] >= totals["mean_concurrency"] - 1e-9


@given(scenarios(), seeds)
def test_a_seed_gives_one_result_whatever_the_chunks_or_the_recording(scenario, seed):
    expected = ll.simulate(scenario, seed, record=True).summary()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(random_numbers, "_first_chunk", random_numbers._first_chunk.__wrapped__)  # without its cache
        patch.setattr(arrivals, "FIRST_CHUNK", 1)
        patch.setattr(arrivals, "LARGEST_CHUNK", 3)
        pd.testing.assert_frame_equal(ll.simulate(scenario, seed).summary(), expected, check_exact=True)


def test_another_seed_gives_another_result():
    scenario = ll.Scenario(functions={"f": ll.Function(duration_s=1, traffic=ll.Poisson(rate_per_s=9))})
    assert len({ll.simulate(scenario, seed).totals()["f"]["mean_concurrency"] for seed in range(5)}) == 5
