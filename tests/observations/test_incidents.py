import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import lambdalab as ll
from benchmarks.incidents import HARMLESS, PLANTED, case_of, exports, trial
from lambdalab.advice.assessment import Assessment
from lambdalab.cli import app
from lambdalab.collect.simulated import write_collected
from lambdalab.fitting.backtest import backtest_text
from lambdalab.logs import write_log
from lambdalab.model.distributions import mean_of
from lambdalab.support.errors import InputError

FOLDER = Path(__file__).parent / "faults" / "incident"
TEMPLATE = FOLDER / "template.yaml"
START_S = pd.Timestamp("2027-01-04T13:30Z").timestamp()


def dated(invocations, metrics):
    starts, ends = (invocations[column] + START_S for column in ("start_s", "end_s"))
    return invocations.assign(start_s=starts, end_s=ends), metrics.assign(time_s=metrics["time_s"] + START_S)


@pytest.fixture(scope="module")
def truth():
    return ll.load_scenario(FOLDER / "truth.toml")


@pytest.fixture(scope="module")
def tables(truth):
    """From 14:05 to 14:40 Payment's provider is slow, and Payment fills the account."""
    return dated(*exports(truth, seed=1))


@pytest.fixture(scope="module")
def fitted(tables):
    return ll.explain_fit(*tables, template=TEMPLATE, rest_of_day="same")


def test_the_report_says_when_what_moved_first_and_who_suffered(tables):
    (incident,) = ll.diagnose(*tables, template=TEMPLATE).to_dict()["incidents"]
    assert (incident["start_utc"], incident["end_utc"]) == ("2027-01-04T14:05:00Z", "2027-01-04T14:40:00Z")
    assert (incident["function"], incident["metric"]) == ("Payment", "Duration")
    assert sorted(incident["affected"]) == ["CreateOrder", "Payment"]
    assert (incident["cause"], incident["limit"]) == ("slow_dependency", "account.concurrency")
    throttles = tables[1].query("function == 'CreateOrder'")["Throttles"].sum()
    assert incident["throttles"]["CreateOrder"] == pytest.approx(throttles, rel=0.01)


def test_what_follows_from_an_incident_gives_no_advice_of_its_own(tables):
    report = ll.diagnose(*tables, template=TEMPLATE)
    assert [one.kind for one in report.findings if one.level in ("problem", "warning")] == ["incident"]
    assert {"timeouts", "throttles"} <= {one.kind for one in report.findings if one.symptom_of == "incidents.0"}
    assert "raise the timeout" not in str(report).lower()
    assert "14:05 to 14:40  Payment: mean duration" in str(report)
    assert report.to_html().count('<div class="timeline">') == 1


def test_the_page_draws_the_templates_application_and_marks_where_the_incident_began(tables):
    page = ll.diagnose(*tables, template=TEMPLATE).to_html()
    assert "Payment is marked: The incident began here." in page
    assert page.index("ll-application") < page.index("<h2>What to do") < page.index('<h2 id="findings"')
    assert 'stroke-dasharray="4 3"' in page  # CreateOrder sends to Payment
    assert "ll-application" not in ll.diagnose(*tables).to_html()


def test_a_months_price_counts_the_hours_of_an_incident_as_ordinary_ones(truth, tables):
    bill = ll.diagnose(*tables, template=TEMPLATE, rest_of_day="same").to_dict()["bill"]
    (line,) = (one for one in bill if (one["function"], one["item"]) == ("Payment", "requests"))
    ordinary = ll.simulate(truth.replace({"changes": ()}), progress=False).charges(monthly=True)
    assert line["month_usd"] == pytest.approx(ordinary["Payment"]["requests"], rel=0.05)


def test_a_fault_of_the_calm_hours_is_no_symptom(truth):
    report = ll.diagnose(*exports(truth.replace({"CreateOrder.error_rate": 0.05}), seed=1))
    assert [one.level for one in report.findings if (one.function, one.kind) == ("CreateOrder", "errors")] == [
        "problem"
    ]


def test_metrics_alone_cannot_rule_out_a_deployment(tables):
    report = ll.diagnose(tables[1])
    assert [(one["function"], one["cause"]) for one in report.incidents] == [("Payment", None)]
    assert "cannot tell a deployment from a slow dependency" in report.findings[0].evidence


def test_a_log_alone_shows_the_incident_but_not_the_throttles(tables, tmp_path):
    write_log(tables[0].query("function == 'Payment'"), tmp_path / "Payment.log", "1970-01-01")
    options = ["--since", "2027-01-04T13:50", "--until", "2027-01-04T15:00", "--json"]
    found = json.loads(CliRunner().invoke(app, ["report", str(tmp_path), *options]).stdout)
    (incident,) = found["incidents"]
    assert (incident["start_utc"], incident["throttles"]) == ("2027-01-04T14:05:00Z", {"Payment": None})
    assert f"lambdalab fit {tmp_path} --since 2027-01-04T13:50" in found["findings"][0]["fix"]


def test_since_and_until_cut_the_exports(tables):
    report = ll.diagnose(*tables, since="30m", until="2027-01-04T15:00+01:00").to_dict()
    assert not report["incidents"]
    assert report["invocations"] == (tables[0]["start_s"] < START_S + 1800).sum()
    assert not ll.fit(*tables, template=TEMPLATE, since="2027-01-04T15:00").changes
    with pytest.raises(InputError, match="the exports run from 2027-01-04T13:30"):
        ll.diagnose(*tables, since="2027-02-01")


def test_the_fit_is_of_the_calm_hours_with_the_incident_as_a_change(fitted, tmp_path):
    fitted.save(tmp_path / "app.toml")
    scenario = ll.load_scenario(tmp_path / "app.toml")
    assert scenario.changes == fitted.scenario.changes
    (change,) = scenario.changes
    assert (change.at_s, change.until_s) == (2100, 4200)
    assert change.set["Payment.duration_s"]["median"] == pytest.approx(18, rel=0.05)
    assert scenario.functions["Payment"].duration_s.median == pytest.approx(0.31, rel=0.05)
    assert scenario.functions["CreateOrder"].traffic.rate_per_s == pytest.approx(6, rel=0.02)


def test_the_backtest_shows_whether_the_replay_matches(fitted, tables):
    assert "The replay of the incident matches." in backtest_text(fitted.backtest(2))
    too_roomy = ll.explain_fit(*tables, template=TEMPLATE, account_concurrency=1000)
    assert "The replay of the incident does not match" in backtest_text(too_roomy.backtest(1))


def test_the_plan_from_the_replay_would_have_prevented_the_incident(fitted, truth):
    report = ll.diagnose(fitted.scenario)
    assert list(report.set) == ["Payment.trigger.maximum_concurrency"]
    assert "failures in this run would have been 0." in report.explanation.effect()
    assert "raise the timeout" not in str(report).lower()
    assert ll.simulate(truth.replace(report.set), seed=1).totals()["CreateOrder"]["failed"] == 0


@pytest.mark.parametrize("kind", ["traffic_spike", "deployment"])
def test_other_incidents_replay_too(kind):
    case = case_of(kind, 1)
    given = {
        name: {key: getattr(one, name) for key, one in case.scenario.functions.items() if getattr(one, name)}
        for name in ("trigger", "timeout_s", "reserved")
    }
    found = ll.explain_fit(*exports(case.scenario, 1), **given)
    assert found.scenario.changes[0].at_s == pytest.approx(case.at_s, abs=60)
    assert "The replay of the incident matches." in backtest_text(found.backtest(2))


@pytest.mark.filterwarnings("ignore::lambdalab.support.errors.SetupWarning")
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", [*PLANTED, *HARMLESS])
def test_planted_incidents_are_told_apart_and_no_others_are_found(kind, seed):
    assert trial(kind, seed) == (["right"] if kind in PLANTED else ["none found"])


def test_the_retries_of_throttled_calls_are_no_spike_of_traffic():
    time_s = pd.Series(range(0, 7200, 60), dtype=float)
    is_throttled = time_s.between(3600, 4740)
    counts = {"Invocations": 600.0 - 400 * is_throttled, "Throttles": 1200.0 * is_throttled, "Duration": 100.0}
    metrics = pd.DataFrame({"function": "api", "time_s": time_s, "period_s": 60.0, **counts})
    (incident,) = ll.diagnose(metrics.astype({"function": "category"})).incidents
    assert (incident["metric"], incident["cause"]) == ("Throttles", None)


def collected(folder, changes, horizon_s=7_200):
    """The example store's traffic is busy enough for its logs to be a sample."""
    store = ll.load_scenario(ll.example("store-truth.toml")).replace(changes, horizon_s=horizon_s)
    write_collected(ll.simulate(store, record=True), ll.example("store.yaml"), folder)
    return folder


@pytest.mark.parametrize(("deployed_s", "cause"), [([], "slow_dependency"), ([3_000], "deployment"), ([6_000], None)])
def test_the_last_deployment_tells_the_cause_where_no_log_does(tmp_path, deployed_s, cause):
    slow = ll.Change(at_s=3_000, until_s=4_200, set={"Catalog.duration_s": 2})
    shutil.rmtree(collected(tmp_path, {"changes": [slow], "Catalog.deploy_at_s": deployed_s}) / "logs")
    assert [one["cause"] for one in ll.diagnose(tmp_path).incidents] == [cause]


def test_what_a_table_refused_in_a_spike_is_left_to_the_simulation(tmp_path):
    spike = ll.Change(at_s=3_000, until_s=4_500, set={"CreateOrder.traffic": 30})
    scenario = ll.fit(collected(tmp_path, {"changes": [spike], "account.concurrency": 1_000}), rest_of_day="same")
    assert [list(change.set) for change in scenario.changes] == [["CreateOrder.traffic"]]
    assert scenario.functions["CreateOrder"].steps[-1] == ll.Step(sends="Payment")  # for each order of a calm hour
    assert ll.simulate(scenario).totals()["CreateOrder"]["failed"] > 1_000


def test_a_poison_message_is_replayed():
    bad = ll.Change(at_s=0, until_s=5_400, set={"reader.poison": [3_600]})
    stream = ll.Stream(shards=4, batch_size=1)
    reader = ll.Function(duration_s=0.1, trigger=stream, traffic=ll.Poisson(rate_per_s=1))
    truth = ll.Scenario(functions={"reader": reader}, changes=[bad], horizon_s=7_200)
    fitted = ll.fit(*exports(truth, seed=1), trigger=stream, timeout_s=3)
    ages_ms = [ll.simulate(one).metrics()["IteratorAge"].max() for one in (fitted, truth)]
    assert ages_ms[0] == pytest.approx(ages_ms[1], rel=0.15)


def test_an_incident_is_judged_on_its_own_day():
    """Its 1,200 failures are 0.7% of a day's requests, and under 0.1% of a fortnight's."""
    api = ll.Function(duration_s=0.1, reserved=10, timeout_s=30, traffic=ll.Poisson(rate_per_s=2))
    slow = ll.Change(at_s=500_000, until_s=500_800, set={"api.duration_s": 20}, incident=True)
    fortnight = ll.Scenario(functions={"api": api}, changes=[slow], horizon_s=14 * 86_400)
    assert Assessment(fortnight).copes is False
    assert Assessment(fortnight.ordinary()).copes


def test_errors_are_blamed_on_the_function_that_was_deployed_and_not_on_its_caller():
    api = ll.Function(duration_s=0.1, traffic=ll.Poisson(rate_per_s=2), steps=[ll.Step(calls="price")])
    functions = {"api": api, "price": ll.Function(duration_s=0.3, deploy_at_s=[3_600, 4_800])}
    broken = ll.Change(at_s=3_600, until_s=4_800, set={"price.error_rate": 0.5})
    (incident,) = ll.diagnose(
        *exports(ll.Scenario(functions=functions, changes=[broken], horizon_s=7_200), 1)
    ).incidents
    assert (incident["function"], incident["cause"]) == ("price", "deployment")


@pytest.mark.parametrize("deployed_s", [3_300, 3_600, 3_900, 4_500])
@pytest.mark.parametrize(("duration_s", "error_rate"), [(0.8, 0), (0.35, 0), (0.2, 0.3)])
def test_code_that_is_deployed_around_a_spike_is_how_things_are_now(deployed_s, duration_s, error_rate):
    """The spike lasts from 3,600 to 4,200 s. The new code is slower, or fails, until the exports end."""
    api = ll.Function(duration_s=0.2, reserved=6, traffic=ll.Poisson(rate_per_s=1), deploy_at_s=[deployed_s])
    spike = ll.Change(at_s=3_600, until_s=4_200, set={"api.traffic": 30})
    new_code = ll.Change(at_s=deployed_s, set={"api.duration_s": duration_s, "api.error_rate": error_rate})
    truth = ll.Scenario(functions={"api": api}, changes=[spike, new_code], horizon_s=7_200)
    fitted = ll.fit(*exports(truth, seed=1), trigger=ll.Sync(), rest_of_day="same").ordinary().functions["api"]
    assert mean_of(fitted.duration_s) == pytest.approx(duration_s, rel=0.05)
    assert fitted.error_rate == pytest.approx(error_rate, abs=0.03)


def test_a_harmless_deployment_is_not_blamed_for_the_larger_batches_of_a_spike():
    api = ll.Function(duration_s=0.1, traffic=ll.Poisson(rate_per_s=0.5), steps=[ll.Step(sends="worker")])
    trigger = ll.SQS(maximum_concurrency=4, visibility_timeout_s=180)
    worker = ll.Function(per_record_s=0.8, timeout_s=30, trigger=trigger, deploy_at_s=[7_200])
    spike = ll.Change(at_s=7_200, until_s=9_000, set={"api.traffic": 15})
    truth = ll.Scenario(functions={"api": api, "worker": worker}, changes=[spike], horizon_s=21_600)
    (incident,) = ll.diagnose(*exports(truth, seed=1)).incidents
    assert (incident["function"], incident["cause"]) == ("api", "traffic_spike")
