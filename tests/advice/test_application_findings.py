"""Findings about whole applications. Each fix is applied afresh, on another seed."""

from pathlib import Path

import pytest

import lambdalab as ll

EXAMPLES = Path(__file__).parents[2] / "book" / "examples"
SHOP = ll.load_scenario(ll.example("shop.toml")).replace(horizon_s=300)


def found(scenario, kind):
    everything = ll.diagnose(scenario).findings
    return next((one for one in everything if one.kind == kind), None), everything


def applied(scenario, finding):
    assert finding.set, finding
    return ll.simulate(scenario.replace(finding.set), seed=5)


def api(**settings):
    return {"duration_s": 0.1, "traffic": {"kind": "poisson", "rate_per_s": 10}} | settings


def test_connections_run_out_and_no_fix_drowns_the_database():
    busy = SHOP.scaled(10)
    finding, everything = found(busy, "connections")
    assert (finding.level, finding.figures["bottleneck"]) == ("problem", "dependencies.db.connections")
    assert "look healthy" in finding.evidence
    assert applied(busy, finding).flow_totals()["api"]["lost"] <= 0.002 * 15_000
    refused = ll.simulate(busy).dependency_totals()["db"]["refused"]
    for other in (one for one in everything if one.set):
        assert ll.simulate(busy.replace(other.set)).dependency_totals()["db"]["refused"] <= 1.05 * refused


def test_saturated_workers_are_the_cause_of_timeouts():
    db = {"latency_s": 0.5, "workers": 4}
    scenario = ll.Scenario(functions={"api": api(steps=[{"uses": "db"}])}, dependencies={"db": db}, horizon_s=300)
    finding, everything = found(scenario, "saturated_dependency")
    assert finding.figures["bottleneck"] == "dependencies.db.workers"
    assert applied(scenario, finding).totals()["api"]["failed"] == 0
    timeouts = next(one for one in everything if one.kind == "timeouts")
    assert timeouts.symptom_of == "dependencies.db.workers"
    assert "api.timeout_s" not in timeouts.set


def test_a_reservation_that_protects_a_database_is_raised_with_it():
    function = api(duration_s=1, reserved=5, steps=[{"uses": "db"}])
    scenario = ll.Scenario(functions={"api": function}, dependencies={"db": {"connections": 5}}, horizon_s=300)
    finding, _ = found(scenario, "throttles")
    assert applied(scenario, finding).totals()["api"]["failed"] < 10


def test_a_backlog_is_not_cured_by_drowning_the_database():
    queue = {"kind": "sqs", "batch_size": 1, "maximum_concurrency": 5}
    worker = api(duration_s=1, trigger=queue, steps=[{"uses": "db"}])
    scenario = ll.Scenario(functions={"worker": worker}, dependencies={"db": {"connections": 5}}, horizon_s=300)
    finding, _ = found(scenario, "backlog")
    assert ll.simulate(scenario.replace(finding.set)).dependency_totals()["db"]["refused"] == 0


@pytest.mark.parametrize(
    ("kind", "settings", "account"),
    [
        ("gateway_timeouts", {"duration_s": 35, "timeout_s": 60}, {}),
        ("gateway_throttles", {}, {"gateway_rate_per_s": 5, "gateway_burst": 20}),
    ],
)
def test_the_gateway(kind, settings, account):
    function = api(trigger={"kind": "sync", "gateway": "http"}, **settings)
    scenario = ll.Scenario(functions={"api": function}, account=account, horizon_s=120)
    finding, everything = found(scenario, kind)
    assert applied(scenario, finding).totals()["api"]["failed"] <= 20
    assert "callers_gave_up" not in [one.kind for one in everything]


@pytest.mark.parametrize(
    ("file", "kind", "column", "most"),
    [("too-few-keys", "hot_keys", "latency_max_s", 5), ("loop-cut-off", "recursion_drops", "failed", 0)],
)
def test_reported_cases_get_their_fix(file, kind, column, most):
    scenario = ll.load_scenario(EXAMPLES / f"{file}.toml")
    finding, everything = found(scenario, kind)
    assert [one.function for one in everything if one.kind == kind] == ["reported"]
    assert applied(scenario, finding).totals()["reported"][column] <= most


def test_an_endless_loop_is_not_allowed():
    loop = api(trigger={"kind": "async"}, steps=[{"sends": "loop"}])
    finding, _ = found(ll.Scenario(functions={"loop": loop}, horizon_s=10), "recursion_drops")
    assert "loop.recursion" not in finding.set


def test_flows_that_are_lost_behind_a_healthy_api():
    worker = {"duration_s": 0.1, "error_rate": 0.1, "trigger": {"kind": "async", "max_retries": 0}}
    scenario = ll.Scenario(functions={"api": api(steps=[{"sends": "worker"}]), "worker": worker}, horizon_s=300)
    finding, _ = found(scenario, "lost_flows")
    assert (finding.function, finding.figures["unseen"]) == ("api", pytest.approx(300, rel=0.2))
    assert applied(scenario, finding).flow_totals()["api"]["lost"] < 15


def test_pings_are_not_customers():
    rare = api(init_s=2, traffic={"kind": "steady", "rate_per_s": 0.05}, keep_warm={"every_s": 1207, "count": 50})
    scenario = ll.Scenario(functions={"api": rare}, horizon_s=36_000)
    assert ll.simulate(scenario).totals()["api"]["ping_cold_starts"] > 500
    finding, _ = found(scenario, "cold_starts")
    assert finding is None or finding.level == "note"


def test_the_report_shows_the_application():
    report = ll.diagnose(SHOP)
    figures, page = report.to_dict(), report.to_html()
    assert figures["flows"]["api"]["completed"] == figures["dependencies"]["db"]["calls"] / 3
    assert figures["headroom"]["bottleneck"] == "dependencies.db.connections"
    assert {"sqs", "rest_api"} <= set(report.bill["item"])
    assert all(words in page for words in ("Bottleneck: connections", "Flows from", "Messages waiting"))
    assert "Most connections" in report.text(verbose=True)
