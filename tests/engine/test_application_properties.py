"""What must hold for any graph of functions, under any changes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lambdalab as ll
from tests.engine.running import assert_plain_equals_compiled
from tests.engine.scenarios import TRIGGERS, one_of, platforms, rarely, retries, times, traffic
from tests.engine.test_properties import most_at_once, seeds

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")

NAMES = "abcd"
dependencies = st.fixed_dictionaries(
    {
        "latency_s": one_of([0, 0.05, ll.Exponential(mean=0.3)]),
        "workers": one_of([None, 1, 4]),
        "connections": one_of([None, 2, 9]),
        "connections_per_environment": one_of([1, 2]),
        "proxy": one_of([None, {"borrow_timeout_s": 0}, {"borrow_timeout_s": 2}]),
        "failure_rate": rarely,
        "rate_limit_per_s": one_of([None, None, 5]),
        "over_limit": one_of(["throttle", "queue"]),
        "outages": one_of([(), (ll.Outage(start_s=9, end_s=12, hangs=True),)]),
    }
)
tables = st.builds(
    lambda capacity, keys, failure_rate: {"latency_s": 0.05, "failure_rate": failure_rate, "table": capacity | keys},
    one_of([{"write_units": 1, "read_units": 2}, {"warm_write_units": 2, "max_write_units": 6, "max_read_units": 3}]),
    one_of([{}, {"keys": 2}, {"keys": [5, 0, 1]}]),
    rarely,
)
UNITS = [{"write_units": 2}, {"read_units": 0.5}, {"write_units": 1, "read_units": 2}]
extras = {
    "sync": [{}, {"gateway": "rest", "gateway_timeout_s": 2}],
    "async": [{}, {"delay_s": ll.Exponential(mean=1)}],
    "sqs": [{}, {"delay_s": 2}],
    "stream": [{}, {"keys": [5, 1, 1]}, {"table": "items"}],
}


@st.composite
def applications(draw, drain_s=1e5, horizon_s=40):
    names = NAMES[: draw(st.integers(1, 4))]
    triggers = {name: draw(st.one_of(*TRIGGERS.values())) for name in names}
    triggers = {name: one.replace(draw(one_of(extras[one.kind]))) for name, one in triggers.items()}
    functions, changes = {}, []
    for place, name in enumerate(names):
        trigger, steps = triggers[name], []
        for target in draw(st.lists(one_of([*names, "db", "db", "items", "items", None]), max_size=3)):
            step = {"retry": draw(retries), "latency_s": draw(one_of([0, 0.1])), "commits": draw(st.booleans())}
            step |= {"count": draw(one_of([1, 0.5, 3])), "parallel": draw(one_of([1, 2]))}
            if target == "items":
                step |= {"uses": "items"} | draw(one_of(UNITS))
                if any(getattr(triggers[one], "table", None) for one in names[: place + 1]):  # a loop, as below
                    step |= {"count": 0.02, "retry": {}}
            elif target and target != "db":
                step["calls" if triggers[target].kind == "sync" else "sends"] = target
                if names.index(target) <= place:  # a loop that retries would multiply for too long
                    step |= {"count": 0.02, "retry": {}}
            steps.append(step | ({"uses": "db"} if target == "db" else {}))
        reserved = draw(one_of([None, None, 6]))
        functions[name] = {
            "traffic": draw(traffic).scaled(0.3),
            "trigger": trigger,
            "duration_s": draw(times),
            "init_s": draw(one_of([0, 1])),
            "steps": steps,
            "timeout_s": draw(one_of([3, 20])),
            "error_rate": draw(rarely),
            "crash_rate": draw(one_of([0, 0.02])),
            "reserved": reserved,
            "provisioned": draw(one_of([0, 0, 2, ll.Schedule(at_hour=[0, 0.003, 0.007], count=[1, 4, 0])])),
            "keep_warm": draw(one_of([None, {"every_s": 7, "count": 2}])),
        }
        choices = {"timeout_s": 5, "error_rate": 0.3, "duration_s": 0.7, "reserved": 4, "per_record_s": 0.1}
        choices |= {"traffic": ll.Poisson(rate_per_s=5)}
        if trigger.kind in ("sqs", "stream"):
            choices |= {"trigger.enabled": False, "trigger.batch_size": 2}
        if trigger.kind == "stream":
            choices |= {"trigger.parallelization_factor": 3}
        if steps:
            choices |= {"steps.0.failure_rate": 0.5, "steps.0.parallel": 3, "steps.0.retry.quota": {"tokens": 9}}
        for key in draw(st.lists(one_of(list(choices)), max_size=2)):
            at_s = draw(one_of([0, 10, 25]))
            changes.append(
                {"at_s": at_s, "until_s": at_s + draw(one_of([5, 30])), "set": {f"{name}.{key}": choices[key]}}
            )
        if trigger.kind in ("sqs", "async") and draw(st.booleans()):
            changes.append({"at_s": draw(one_of([30, 100])), "redrive": name, "rate_per_s": 3})
    if draw(st.booleans()):
        changes.append({"at_s": 15, "until_s": 25, "set": {"db.latency_s": 2, "db.workers": 2, "db.connections": 2}})
    return ll.Scenario(
        functions=functions,
        dependencies={"db": draw(dependencies), "items": draw(tables)},
        changes=changes,
        horizon_s=horizon_s,
        drain_s=drain_s,
        account=ll.Account(concurrency=140, gateway_burst=5, gateway_rate_per_s=3),
        platform=draw(platforms).replace({"provisioning_delay_s": 2, "table_burst_at_start": 0, "table_growth_s": 9}),
    )


@given(applications(), seeds)
def test_every_flow_ends_once_and_no_limit_is_passed(scenario, seed):
    result = ll.simulate(scenario, seed, record=True)
    summary, flows, requests, table = result.summary(), result.flows(), result.requests(), result.invocations()
    assert (summary.unfinished == 0).all()
    assert (flows.unfinished == 0).all()
    assert flows.lost.sum() <= summary.failed.sum()
    assert flows.cost_usd.sum() == pytest.approx(summary.cost_usd.sum())
    items = result.dependencies().loc["items"]
    assert result.bill_over_time().cost_usd.sum() == pytest.approx(summary.cost_usd.sum() + items.cost_usd)
    assert items.refused + result.dependency_tallies["items"].totals["succeeded"] == items.calls
    capacity, span_s = scenario.dependencies["items"].table, result.dependency_metrics().time_s.max() + 61
    assert not items.write_units > (capacity.write_units or capacity.max_write_units) * span_s + 2
    assert not items.read_units > (capacity.read_units or capacity.max_read_units) * span_s + 2
    assert (requests.outcome == "succeeded").sum() == summary.succeeded.sum()
    assert (requests.outcome == "dead_letter").sum() == summary.dead_letters.sum()
    assert (requests.receives.sum(), table.records.sum()) == (summary.receives.sum(), summary.handler_runs.sum())
    assert not (table.start_s < table.groupby("environment").end_s.shift()).any()
    assert most_at_once(table) <= scenario.account.concurrency
    for name in scenario.functions:
        own, versions = table[table.function == name], scenario.versions(name)
        assert most_at_once(own) <= max(one.reserved or np.inf for one in versions)
        assert most_at_once(own[own.provisioned]) <= versions[0].most_provisioned()
        assert (own.duration_ms <= 1000 * max(one.timeout_s for one in versions)).all()
    db = result.dependencies().loc["db"]
    assert db.peak_connections <= (scenario.dependencies["db"].connections or np.inf)
    assert db.refused + result.dependency_tallies["db"].totals["succeeded"] <= db.calls
    if len(scenario.phases("dependencies.db")) == 1:
        assert not db.utilisation > 1 + 1e-4


@settings(max_examples=15)
@given(applications(drain_s=3), seeds)
def test_the_drain_limit_leaves_flows_unfinished_and_recording_changes_nothing(scenario, seed):
    recorded, plain = ll.simulate(scenario, seed, record=True), ll.simulate(scenario, seed, period_s=7)
    assert not (recorded.requests().ended_s > 43).any()
    assert 0 <= recorded.flows().unfinished.sum() <= recorded.summary()[["unfinished", "invocations"]].sum().sum()
    for table in ("summary", "flows", "dependencies"):
        assert getattr(recorded, table)().equals(getattr(plain, table)())


@settings(max_examples=12)
@given(applications(drain_s=90, horizon_s=30), seeds)
def test_plain_and_compiled_runs_are_equal(scenario, seed):
    assert_plain_equals_compiled(scenario, seed)


FRONTS = {
    "sync": [
        {},
        {"gateway": "rest", "api": "shop"},
        {"gateway": "http", "throttle": {"rate_per_s": 2, "burst": 3}},
        {"gateway": "http", "authorizer": {"function": "auth", "cache_s": 5, "tokens": 3}},
        {"gateway": "http", "authorizer": {"function": "f"}},
    ],
    "async": [{}, {"filter_share": 0.5, "service": "s3"}],
    "sqs": [{}, {"filter_share": 0.5}, {"dead_letter_retention_s": 60}],
    "stream": [{}, {"filter_share": 0.5}],
}


@st.composite
def functions_with_sources(draw):
    """Function "f" has two to four sources, each of which may reach the next. Its own trigger may be one more."""
    triggers = [draw(st.one_of(*TRIGGERS.values())) for _ in range(draw(st.integers(2, 4)))]
    joined, sources, changes = draw(st.booleans()), {}, []
    for place, (name, trigger) in enumerate(zip(NAMES, triggers, strict=False)):
        choices = [None, [], [{"latency_s": 0.1, "failure_rate": 0.3, "retry": draw(retries), "commits": True}]]
        if joined and place + 1 < len(triggers):
            verb = "calls" if triggers[place + 1].kind == "sync" else "sends"
            choices += [[{verb: f"f.{NAMES[place + 1]}", "count": 2}], [{"uses": "db"}]]
        sources[name] = {
            "trigger": trigger.replace(draw(one_of(FRONTS[trigger.kind])) if joined else {}),
            "traffic": draw(traffic).scaled(0.3),
            "duration_s": draw(st.none() | times),
            "steps": draw(one_of(choices)),
        }
        if joined and trigger.kind in ("sqs", "async"):
            changes.append({"at_s": draw(one_of([30, 100])), "redrive": f"f.{name}", "rate_per_s": 3})
    f = {
        "sources": sources,
        "duration_s": draw(times),
        "steps": [{"latency_s": 0.05, "retry": draw(retries), "uses": "db" if joined else None}],
        "reserved": draw(one_of([None, 6])),
        "provisioned": draw(one_of([0, 2])),
        "keep_warm": draw(one_of([None, {"every_s": 7}])),
        "error_rate": draw(rarely),
    }
    changes.append({"at_s": 20, "until_s": 30, "set": {draw(one_of(["f.duration_s", "f.sources.a.duration_s"])): 0.7}})
    return ll.Scenario(
        functions={"f": f, "auth": {"duration_s": 0.2, "error_rate": 0.1, "traffic": ll.Burst(size=1)}},
        dependencies={"db": draw(dependencies)},
        apis={"shop": {"rate_per_s": 3, "burst": 2}},
        changes=changes,
        horizon_s=40,
        drain_s=1e5,
        platform=draw(platforms),
    )


@given(functions_with_sources(), seeds, one_of([0, 10, 25.5]))
def test_every_request_of_every_source_ends_once(scenario, seed, warmup_s):
    result = ll.simulate(scenario, seed, period_s=10, record=True)
    sources, summary, requests, table = result.sources(), result.summary(), result.requests(), result.invocations()
    for outcome, column in (("succeeded", "succeeded"), ("dead_letter", "dead_letters")):
        assert (requests.outcome == outcome).groupby(requests.source, observed=False).sum().tolist() == [
            *sources[column]
        ]
    assert table.groupby("source", observed=False).records.sum().tolist() == [*sources.handler_runs]
    for column in ("requests", "failed", "invocations", "throttles", "cold_starts", "cost_usd"):
        assert sources[column].sum() == pytest.approx(summary[column].sum())
    own = table[table.function == "f"]
    assert not (own.start_s < own.groupby("environment").end_s.shift()).any()
    assert most_at_once(own) <= summary.peak_concurrency["f"] <= (scenario.functions["f"].reserved or np.inf)
    assert result.dependencies().peak_connections["db"] <= (scenario.dependencies["db"].connections or np.inf)
    for name, tally in result.source_tallies.items():
        assert (tally.periods["waiting"] >= 0).all(), name
        assert not tally.periods["waiting"][-1:].any(), name
    warm = ll.simulate(scenario, seed, period_s=10, warmup_s=warmup_s)
    for one in (result, warm):
        assert not one.sources().unfinished.any()
        assert not one.flows().unfinished.any()
        assert (one.sources().fillna(0) >= 0).all().all()
    pd.testing.assert_frame_equal(warm.metrics(), result.metrics())


@settings(max_examples=6)
@given(functions_with_sources(), seeds)
def test_plain_and_compiled_runs_of_several_sources_are_equal(scenario, seed):
    assert_plain_equals_compiled(scenario, seed)


@settings(max_examples=20)
@given(applications() | functions_with_sources())
def test_a_file_holds_the_whole_application(tmp_path_factory, scenario):
    path = tmp_path_factory.mktemp("saved") / "app.toml"
    ll.save_scenario(scenario, path)
    assert ll.load_scenario(path) == scenario
