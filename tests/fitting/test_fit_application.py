"""A known application, exported and fitted with its template, comes back connected."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import lambdalab as ll
from lambdalab.fitting.application.attribution import attribute
from lambdalab.io.tables import METRICS, metrics_table
from lambdalab.logs import write_log
from lambdalab.model.distributions import mean_of

INCIDENT = Path(__file__).with_name("faults") / "incident"
HOUR_S = 3600
WAVE = ll.Ramp(at_s=[0, 1800, 3600], rate_per_s=[1, 5, 1])
QUICK = ll.LogNormal(median=0.05, p99=0.1)


def function(name, events="", more=""):
    properties = f"Runtime: python3.13, Handler: a.b, CodeUri: ., Timeout: 20, Events: {{{events}}}, {more}"
    return f"  {name}: {{Type: AWS::Serverless::Function, Properties: {{{properties}}}}}\n"


def queue(name):
    return f"  {name}: {{Type: AWS::SQS::Queue, Properties: {{VisibilityTimeout: 120}}}}\n"


def reads(name, batch_size=1):
    return f"{name}: {{Type: SQS, Properties: {{Queue: !GetAtt {name}.Arn, BatchSize: {batch_size}}}}}"


def may_send(*names):
    return ", ".join(f"SQSSendMessagePolicy: {{QueueName: !GetAtt {name}.QueueName}}" for name in names)


API = "Get: {Type: HttpApi}"


def series(name, metric, times_s, weights=None):
    """A resource's metric, from the times of its events."""
    counts = np.bincount((np.asarray(times_s) // 60).astype(int), weights)
    return metrics_table({"function": name, "time_s": 60.0 * np.arange(len(counts)), "period_s": 60, metric: counts})


@pytest.fixture
def fit(tmp_path):
    def fitted(resources, result, *more, **options):
        (tmp_path / "template.yaml").write_text(f"Transform: AWS::Serverless-2016-10-31\nResources:\n{resources}")
        tables = [result.invocations(), result.metrics(), *more]
        found = ll.explain_fit(*tables, template=tmp_path / "template.yaml", rest_of_day="same", **options)
        found.save(tmp_path / "app.toml")
        again = ll.load_scenario(tmp_path / "app.toml")
        assert {name: one.steps for name, one in again.nodes.items()} == {
            name: one.steps for name, one in found.scenario.nodes.items()
        }
        return found

    return fitted


def simulated(functions, horizon_s=HOUR_S, **settings):
    usual = {"timeout_s": 20, "init_s": 0.2, "memory_used_mb": 60, "duration_s": QUICK}
    functions = {name: usual | own for name, own in functions.items()}
    return ll.simulate(ll.Scenario(functions=functions, horizon_s=horizon_s, **settings), record=True)


def assert_like(found, result, times=1, figures=("requests",), rel=0.07):
    own, true = (ll.simulate(one.scaled(times), 1).source_totals() for one in (found.scenario, result.scenario))
    for name, figure in ((name, figure) for name in true for figure in figures):
        assert own[name][figure] == approx(true[name][figure], rel=rel), (name, figure)


def test_more_orders_make_more_payments(tmp_path):
    result = ll.simulate(ll.load_scenario(INCIDENT / "truth.toml"), record=True)
    found = ll.explain_fit(result.invocations(), result.metrics(), template=INCIDENT / "template.yaml")
    orders = found.scenario.functions["CreateOrder"]
    assert (orders.steps, "steps" in orders.unknown) == ((ll.Step(sends="Payment"),), False)
    assert found.scenario.entries() == ["CreateOrder"]
    assert found.scenario.functions["Payment"].first_call_s == 0  # its new environments were slow, but so were the old
    assert found.scenario.account.concurrency == approx(100, rel=0.1)
    roomy = found.scenario.replace({"account.concurrency": 10_000, "horizon_s": 300})
    today, grown = (ll.simulate(roomy.scaled(times)).totals()["Payment"]["requests"] for times in (1, 8))
    assert grown / today == approx(8, rel=0.1)

    found.save(tmp_path / "app.toml")
    text = (tmp_path / "app.toml").read_text()
    assert len(text[text.index("[functions.") : text.index("# No export shows")].splitlines()) <= 2 * 15
    assert "# rate_limit_per_s" in text


def test_counts_give_each_link_its_share_and_drop_one_that_is_only_allowed(fit):
    resources = function("Api", API, f"Policies: [{may_send('Mails', 'Jobs', 'Audits')}]")
    for name, batch_size in (("Mail", 1), ("Job", 10), ("Audit", 1)):
        resources += queue(f"{name}s") + function(name, reads(f"{name}s", batch_size))
    single = ll.SQS(batch_size=1, visibility_timeout_s=120)
    result = simulated(
        {
            "Api": {"traffic": WAVE, "steps": [{"sends": "Mail", "count": 0.25}, {"sends": "Job", "count": 3}]},
            "Mail": {"trigger": single},
            "Job": {"trigger": ll.SQS(visibility_timeout_s=120), "traffic": WAVE.scaled(2)},  # from outside as well
            "Audit": {"trigger": single, "traffic": WAVE},  # as much as the API's, and in step with it
        }
    )
    found = fit(resources, result)
    counts = {step.sends: step.count for step in found.scenario.functions["Api"].steps}
    assert counts == approx({("Mail",): 0.25, ("Job",): 3}, rel=0.15)
    assert set(found.scenario.entries()) == {"Api", "Job", "Audit"}
    assert [note for note in found.notes if note.startswith("Dropped")] == [
        "Dropped: Api has permission to send to the queue Audits, but the counts show no link to Audit."
    ]
    assert_like(found, result, times=3)


@pytest.mark.parametrize(("count", "parallel"), [(1, 1), (0.5, 1), (4, 4)])
def test_the_wait_for_another_function_is_counted_once(fit, count, parallel):
    resources = function("Api", API, "Policies: [LambdaInvokePolicy: {FunctionName: !Ref Price}]") + function("Price")
    caller = {"traffic": WAVE, "trigger": ll.Sync(gateway="http")}
    steps = [{"calls": "Price", "count": count, "parallel": parallel}]
    result = simulated({"Api": caller | {"steps": steps}, "Price": {"duration_s": ll.LogNormal(median=0.4, p99=0.45)}})
    found = fit(resources, result)
    assert found.scenario.entries() == ["Api"]
    assert mean_of(found.scenario.functions["Api"].duration_s) == approx(mean_of(QUICK), abs=0.03)
    assert_like(found, result, figures=("requests", "latency_mean_s"))


def test_a_function_that_is_invoked_without_waiting_is_sent_to(fit):
    resources = function("Api", API, "Policies: [LambdaInvokePolicy: {FunctionName: !Ref Slow}]") + function("Slow")
    result = simulated(
        {"Api": {"traffic": WAVE, "steps": [{"sends": "Slow"}]}, "Slow": {"trigger": ll.Async(), "duration_s": 3}}
    )
    api, slow = fit(resources, result).scenario.functions.values()
    assert (api.steps, slow.trigger.kind) == ((ll.Step(sends="Slow"),), "async")
    assert mean_of(api.duration_s) == approx(mean_of(QUICK), rel=0.03)


@pytest.mark.filterwarnings("ignore:Index.*trigger.shards")
@pytest.mark.parametrize(
    ("stated", "deployed"), [("", "Orders"), ("", "shop-Orders-1A2B3C4D5E6F7"), (", TableName: live", "live")]
)
def test_a_tables_metrics_give_its_units_and_feed_its_stream(fit, stated, deployed):
    resources = function("Api", API, "Policies: [DynamoDBCrudPolicy: {TableName: !Ref Orders}]")
    stream = "Stream: !GetAtt Orders.StreamArn, StartingPosition: LATEST"
    may_write_too = "Policies: [DynamoDBCrudPolicy: {TableName: !Ref Orders}]"
    resources += function("Index", f"Changes: {{Type: DynamoDB, Properties: {{{stream}}}}}", may_write_too)
    capacity = "ProvisionedThroughput: {WriteCapacityUnits: 100, ReadCapacityUnits: 100}"
    resources += f"  Orders: {{Type: AWS::DynamoDB::Table, Properties: {{{capacity}{stated}}}}}\n"
    steps = [{"uses": "Orders", "read_units": 0.5}, {"uses": "Orders", "write_units": 3, "count": 2}]
    result = simulated(
        {
            "Api": {"traffic": WAVE, "steps": steps, "trigger": ll.Sync(gateway="http")},
            "Index": {"trigger": ll.Stream(table="Orders")},
        },
        dependencies={"Orders": {"latency_s": 0.03, "table": {"write_units": 100, "read_units": 100}}},
    )
    calls_s = result.invocations().query("function == 'Api'").start_s
    metrics = {"ConsumedReadCapacityUnits": 0.5, "ConsumedWriteCapacityUnits": 6, "Writes": 2}
    found = fit(
        resources, result, *(series(deployed, key, calls_s, np.full(len(calls_s), n)) for key, n in metrics.items())
    )
    assert found.scenario.functions["Api"].steps == result.scenario.functions["Api"].steps
    assert (found.scenario.entries(), found.scenario.unread) == (["Api"], ())
    assert_like(found, result)
    own, true = (ll.simulate(one).totals()["Api"]["latency_mean_s"] for one in (found.scenario, result.scenario))
    assert own == approx(true, rel=0.05)


def test_metrics_of_a_table_that_the_template_lacks_are_not_dropped_in_silence(fit):
    resources = function("Api", API, "Policies: [DynamoDBCrudPolicy: {TableName: !Ref Orders}]")
    resources += "  Orders: {Type: AWS::DynamoDB::Table, Properties: {BillingMode: PAY_PER_REQUEST}}\n"
    result = simulated({"Api": {"traffic": WAVE, "trigger": ll.Sync(gateway="http")}})
    notes = " ".join(fit(resources, result, series("other", "ConsumedReadCapacityUnits", [0, 60])).notes)
    assert "The metrics of 'other' are not used" in notes
    assert "To fit the use of Orders, export" in notes


def test_each_source_gets_its_own_requests(fit):
    resources = function("Api", API, f"Policies: [{may_send('Jobs')}]") + queue("Jobs")
    resources += function("Worker", f"Admin: {{Type: Api, Properties: {{Path: /, Method: get}}}}, {reads('Jobs')}")
    sources = {"Admin": {"traffic": ll.Poisson(rate_per_s=1)}}
    result = simulated(
        {
            "Api": {"traffic": WAVE, "steps": [{"sends": "Worker", "count": 2}]},
            "Worker": {"trigger": ll.SQS(batch_size=1, visibility_timeout_s=120), "sources": sources},
        }
    )
    sent_s = result.invocations().query("function == 'Api'").end_s.repeat(2)
    found = fit(resources, result, series("Jobs", "NumberOfMessagesSent", sent_s))
    assert set(found.scenario.entries()) == {"Api", "Worker.Admin"}
    assert_like(found, result, times=2)


@pytest.mark.parametrize(("stated", "deployed"), [("", "Import-a1B2c3D4e5F6"), (", StateMachineName: live", "live")])
def test_a_workflows_items_and_branches_come_from_its_functions_counts(fit, stated, deployed):
    def definition(arn):
        row = {"StartAt": "Row", "States": {"Row": {"Type": "Task", "Resource": arn("Row"), "End": True}}}
        states = {
            "Read": {"Type": "Task", "Resource": arn("Read"), "Next": "IsLarge"},
            "IsLarge": {"Type": "Choice", "Choices": [{"Next": "Each"}], "Default": "Store"},
            "Each": {"Type": "Map", "ItemProcessor": row, "Next": "Join"},
            "Join": {"Type": "Task", "Resource": arn("Join"), "End": True},
            "Store": {"Type": "Succeed"},
        }
        return {"StartAt": "Read", "States": states}

    declared = json.dumps(definition(lambda name: {"Fn::GetAtt": [name, "Arn"]}))
    resources = "".join(map(function, ("Read", "Row", "Join")))
    properties = f"Definition: {declared}{stated}"
    resources += f"  Import: {{Type: AWS::StepFunctions::StateMachine, Properties: {{{properties}}}}}\n"
    workflow = {"definition": definition(str), "traffic": ll.Poisson(rate_per_s=0.5), "items": {"Each": 12}}
    workflow["branches"] = {"IsLarge": {"Each": 0.3, "Store": 0.7}}
    result = simulated({"Read": {}, "Row": {}, "Join": {}}, workflows={"Import": workflow})
    started = series(deployed, "ExecutionsStarted", result.invocations().query("function == 'Read'").start_s)
    found = fit(resources, result, started)
    fitted = found.scenario.workflows["Import"]
    assert (fitted.items["Each"], fitted.branches["IsLarge"]["Each"]) == approx((12, 0.3), rel=0.1)
    assert (found.scenario.entries(), found.scenario.missing()) == (["Import"], {})


@pytest.mark.parametrize("rate", [5, 300, 20_000])
def test_traffic_that_only_shares_the_daily_cycle_is_never_linked(rate):
    rng = np.random.default_rng(rate)
    cycle = rate * (1 + 0.8 * np.sin(np.arange(1440) * 2 * np.pi / 1440))
    for _ in range(100):
        sender, other, stranger = rng.poisson(cycle, (3, 1440)).astype(float)
        assert attribute(stranger, {"sender": sender}).per_request == {}
        found = attribute(2 * sender + stranger, {"sender": sender, "other": other})
        assert found.per_request == approx({"sender": 2}, rel=0.1)
        assert found.outside_share == approx(1 / 3, abs=0.06)


@pytest.mark.parametrize(("every_s", "source"), [(60, "template"), (1, "fitted")])
def test_a_schedule_gives_the_traffic_unless_the_log_has_far_more(fit, every_s, source):
    resources = function("Job", "Tick: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}")
    result = simulated({"Job": {"trigger": ll.Async(), "traffic": ll.Steady(rate_per_s=1 / every_s)}})
    found = fit(resources, result)
    assert found.values().loc["Job.traffic", "source"] == source
    assert_like(found, result)


def test_the_report_names_what_no_export_shows(fit, tmp_path):
    fit(function("Api", API), simulated({"Api": {"traffic": ll.Poisson(rate_per_s=0.1)}}))
    assert any("outside services" in note for note in ll.diagnose(tmp_path / "app.toml").notes)

    text = (tmp_path / "app.toml").read_text()
    place = text.index("# [dependencies.provider]")
    used = text[:place].replace("[functions.Api]", '[functions.Api]\nsteps = [{ uses = "provider" }]')
    (tmp_path / "app.toml").write_text(used + text[place:].replace("# ", ""))
    assert not any("outside services" in note for note in ll.diagnose(tmp_path / "app.toml").notes)


def test_counts_that_never_vary_confirm_nothing():
    found = attribute(np.full(60, 20.0), {"cron": np.full(60, 2.0)})
    assert (found.per_request, found.confirmed) == ({"cron": 10}, False)


def test_a_collected_sample_gives_the_whole_traffic_and_no_clumps(tmp_path):
    result = simulated({"busy": {"traffic": ll.Poisson(rate_per_s=30)}})
    start = pd.Timestamp("2027-01-04", tz="UTC")
    calls, metrics = result.invocations(), result.metrics().query("time_s < @HOUR_S")
    (tmp_path / "logs").mkdir()
    write_log(calls[calls.start_s % 150 < 10], log := tmp_path / "logs" / "busy.log")
    edges = [
        (start + pd.Timedelta(seconds=at_s + end_s)).isoformat() for at_s in range(0, HOUR_S, 150) for end_s in (0, 10)
    ]
    log.write_text(
        " ".join(["SAMPLE busy", *map("/".join, zip(edges[::2], edges[1::2], strict=True))]) + "\n" + log.read_text()
    )
    results = [
        {"Label": f"FunctionName:{name} {metric}", "MetricName": metric, "Stat": METRICS[metric], "Period": 60}
        | {"Timestamps": list(start.timestamp() + metrics.time_s[:count]), "Values": metrics[metric][:count].tolist()}
        for name, count in (("busy", 60), ("idle", 0))
        for metric in ("Invocations", "Throttles", "Duration", "ConcurrentExecutions")
    ]
    (tmp_path / "metrics.json").write_text(json.dumps({"MetricDataResults": results}))
    stated = {"Since": edges[0], "Until": (start + pd.Timedelta(hours=1)).isoformat(), "AccountConcurrency": 400}
    functions = {
        name: {"Type": "AWS::Lambda::Function", "Properties": {"FunctionName": name}} for name in ("busy", "idle")
    }
    (tmp_path / "template.json").write_text(json.dumps({"Metadata": {"lambdalab": stated}, "Resources": functions}))
    (tmp_path / "notes.txt").write_text("mine")

    found = ll.explain_fit(tmp_path, trigger="sync")
    busy, idle = found.scenario.functions.values()
    assert (busy.traffic.kind, busy.traffic.rate_per_s) == ("poisson", approx(30, rel=0.01))
    assert (found.scenario.account.concurrency, idle.traffic.rate_per_s, "duration_s" in idle.unknown) == (400, 0, True)
    assert not any("notes.txt" in note or "template.json" in note for note in found.notes)
    assert ll.diagnose(tmp_path).to_dict()["invocations"] == metrics.Invocations.sum()
    with pytest.raises(ll.InputError, match="inputs"):
        found.save(tmp_path / "template.json", force=True)

    (tmp_path / "metrics.json").unlink()  # as if they were denied
    assert "traffic.rate_per_s" in ll.fit(tmp_path).functions["busy"].unknown
    assert ll.diagnose(tmp_path).bill["month_usd"].isna().all()


def test_part_of_a_day_stays_unknown_for_a_function_with_several_sources(tmp_path):
    resources = function("Worker", f"{reads('Jobs')}, Admin: {{Type: Api, Properties: {{Path: /, Method: get}}}}")
    (tmp_path / "t.yaml").write_text(f"Transform: AWS::Serverless-2016-10-31\nResources:\n{resources}{queue('Jobs')}")
    result = simulated({"Worker": {"traffic": ll.Poisson(rate_per_s=1)}})
    sent = series("Jobs", "NumberOfMessagesSent", result.invocations().start_s[::2])
    scenario = ll.fit(result.invocations(), result.metrics(), sent, template=tmp_path / "t.yaml")
    assert "traffic" in scenario.functions["Worker"].unknown


def test_a_callee_s_errors_are_not_counted_again_in_its_caller(fit):
    resources = function("Api", API, "Policies: [LambdaInvokePolicy: {FunctionName: !Ref Price}]") + function("Price")
    caller = {"traffic": WAVE, "steps": [{"calls": "Price"}], "error_rate": 0.02}
    result = simulated({"Api": caller, "Price": {"error_rate": 0.1}})
    assert fit(resources, result).scenario.functions["Api"].error_rate == approx(0.02, abs=0.005)


@pytest.mark.filterwarnings("ignore:Other. add duration_s and traffic")
def test_a_function_with_no_export_is_not_taken_to_be_idle(fit):
    found = fit(function("Api", API) + function("Other", API), simulated({"Api": {"traffic": WAVE}}))
    report = ll.diagnose(found.scenario)
    assert (report.copes, "Other.traffic.rate_per_s" in report.needs) == (None, True)


def guarded_api(cache_s):
    """Two routes behind an authorizer that can run two calls of 0.1 s at once."""
    jwt = f"{{FunctionArn: !GetAtt Auth.Arn, Identity: {{ReauthorizeEvery: {cache_s}}}}}"
    auth = f"{{DefaultAuthorizer: Jwt, Authorizers: {{Jwt: {jwt}}}}}"
    resources = f"  Api: {{Type: AWS::Serverless::Api, Properties: {{StageName: a, Auth: {auth}}}}}\n"
    for name in ("Search", "Book"):
        resources += function(
            name, f"Get: {{Type: Api, Properties: {{RestApiId: !Ref Api, Path: /{name}, Method: get}}}}"
        )
    return resources + function("Auth", more="ReservedConcurrentExecutions: 2")


def guarded_run(authorizer, **of_auth):
    trigger = ll.Sync(gateway="rest", api="Api", authorizer={"function": "Auth", **authorizer})
    route = {"trigger": trigger, "traffic": ll.Poisson(rate_per_s=0.25)}
    functions = {"Search": route, "Book": route, "Auth": {"duration_s": 0.1, "reserved": 2, **of_auth}}
    return simulated(functions, apis={"Api": {"rate_per_s": 10_000}})


def test_a_spike_on_one_route_reaches_the_shared_authorizer(fit):
    found = fit(guarded_api(0), guarded_run({"cache_s": 0})).scenario
    assert sorted(found.entries()) == ["Book", "Search"]
    spike = found.replace({"Search.traffic": ll.Poisson(rate_per_s=20), "Book.traffic": ll.Poisson(rate_per_s=0)})
    search = ll.simulate(spike.replace(horizon_s=600)).totals()["Search"]
    assert search["failed"] / search["requests"] == approx(0.4, abs=0.03)  # Erlang B, for a load of 2 on 2 servers


def test_calls_that_an_authorizer_denies_stay_its_own_traffic(fit):
    found = fit(guarded_api(0), guarded_run({"cache_s": 0}, traffic=ll.Poisson(rate_per_s=0.5))).scenario
    assert found.functions["Search"].trigger.authorizer.function == "Auth"
    assert found.functions["Auth"].traffic.expected_requests(HOUR_S) == approx(0.5 * HOUR_S, rel=0.1)


def test_a_cached_authorizer_gets_tokens_that_give_its_calls_and_stay_unknown(fit):
    search = fit(guarded_api(60), guarded_run({"cache_s": 60, "tokens": 20})).scenario.functions["Search"]
    assert search.trigger.authorizer.tokens == approx(20, rel=0.15)
    assert "trigger.authorizer.tokens" in search.unknown


def test_a_job_that_ran_few_times_leaves_the_verdict_known_unless_it_could_matter(fit):
    job = {"duration_s": ll.LogNormal(median=5, p99=7), "traffic": ll.Burst(size=1, every_s=300), "trigger": ll.Async()}
    result = simulated({"Job": job, "Api": {"traffic": ll.Poisson(rate_per_s=1)}})
    timer = "Timer: {Type: Schedule, Properties: {Schedule: rate(5 minutes)}}"
    found = fit(function("Job", timer) + function("Api", API), result).scenario
    assert "duration_s.p99" in found.functions["Job"].unknown
    assert ll.diagnose(found).copes is True
    # A call every 9 s fits one environment if the median is 5 s. If it is 7 s, 4% of calls last longer than that.
    tight = found.replace({"Job.reserved": 1, "Job.trigger": ll.Sync(), "Job.traffic": ll.Burst(size=1, every_s=9)})
    assert "Job.duration_s.p99" in ll.diagnose(tight).needs


def test_a_job_that_ran_once_or_twice_is_tried_up_to_its_timeout(fit):
    job = {"duration_s": 5, "traffic": ll.Burst(size=1, every_s=3_600), "trigger": ll.Async()}
    result = simulated({"Job": job, "Api": {"traffic": ll.Poisson(rate_per_s=1)}})
    timer = "Timer: {Type: Schedule, Properties: {Schedule: rate(1 hour)}}"
    found = fit(function("Job", timer) + function("Api", API), result).scenario
    assert "duration_s.median" in found.functions["Job"].unknown
    assert ll.diagnose(found).copes is True
    tight = found.replace({"Job.reserved": 1, "Job.trigger": ll.Sync(), "Job.traffic": ll.Burst(size=1, every_s=9)})
    assert "Job.duration_s.median" in ll.diagnose(tight).needs


def test_one_logged_run_of_a_scheduled_job_is_enough_with_no_metrics(tmp_path):
    job = {"duration_s": 5, "traffic": ll.Burst(size=1, every_s=86_400), "trigger": ll.Async()}
    result = simulated({"Job": job, "Api": {"traffic": ll.Poisson(rate_per_s=0.02)}}, 24 * HOUR_S)
    resources = function("Job", "Timer: {Type: Schedule, Properties: {Schedule: rate(1 day)}}") + function("Api", API)
    (tmp_path / "template.yaml").write_text(f"Transform: AWS::Serverless-2016-10-31\nResources:\n{resources}")
    found = ll.fit(result.invocations(), template=tmp_path / "template.yaml")
    assert (found.functions["Job"].duration_s, found.functions["Job"].traffic.every_s) == (5, 86_400)
    assert ll.diagnose(found).copes is True


def test_cold_starts_in_a_log_keep_no_caller_waiting_if_a_schedule_invokes_it(tmp_path):
    seldom = {"traffic": ll.Burst(size=1, every_s=900), "init_s": 1}
    result = simulated({"Job": seldom, "Api": seldom}, platform={"idle_s": 60})
    timer = "Timer: {Type: Schedule, Properties: {Schedule: rate(15 minutes)}}"
    resources = function("Job", timer) + function("Api", API)
    (tmp_path / "template.yaml").write_text(f"Transform: AWS::Serverless-2016-10-31\nResources:\n{resources}")
    report = ll.diagnose(result.invocations(), template=tmp_path / "template.yaml")
    assert [one.function for one in report.findings if one.kind == "cold_starts"] == ["Api"]
