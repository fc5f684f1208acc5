"""Stacks in the shapes of public reports, and templates set against AWS's own documents."""

from pathlib import Path

import pytest

import lambdalab as ll
from lambdalab.logs import write_log
from lambdalab.templates.reading import read_template
from lambdalab.templates.wording import spelt
from tests.templates.stacks import sam, saved, values

FAULTS = Path(__file__).with_name("faults")
AWS = FAULTS / "against-aws"


def limits(path):
    return [limit.name for limit in read_template(path).unread]


def kinds(path):
    return [(finding.kind, finding.level) for finding in ll.check(path).findings if finding.level != "note"]


def test_an_apis_throttle_is_simulated():
    scenario = ll.load_scenario(FAULTS / "api-throttle/app.toml")
    assert scenario.apis == {"Api": ll.Throttle(rate_per_s=10, burst=10)}
    totals = ll.simulate(scenario, seed=0).totals()["Create"]
    assert totals["failed"] / totals["requests"] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("path", "copes", "needs"),
    [
        ("api-throttle/app.toml", False, ["Orders"]),  # whether the plan is enough depends on that table
        ("table-one-unit/before.toml", None, ["Items"]),
        ("table-one-unit/after.toml", True, []),
        ("filter-ignored/app.toml", None, ["Refunds.trigger.filter_share", "Api.steps"]),
    ],
)
def test_no_all_clear_past_something_unread(path, copes, needs):
    found = ll.check(FAULTS / path)
    assert (found.copes, found.needs) == (copes, needs)


def test_a_table_is_an_unread_limit_until_its_writes_are_stated(tmp_path):
    (limit,) = ll.load_scenario(FAULTS / "table-one-unit/before.toml").unread
    assert (limit.name, limit.functions, limit.may_bind({"Tasks": 5})) == ("Items", ("Tasks",), True)
    (on_demand,) = ll.load_scenario(FAULTS / "table-one-unit/after.toml").unread
    assert not on_demand.may_bind({"Tasks": 5})
    text = (
        (FAULTS / "table-one-unit/before.toml")
        .read_text()
        .replace("before", f"{FAULTS.as_posix()}/table-one-unit/before")
    )
    stated = ll.load_scenario(saved(tmp_path, text + 'steps = [{ uses = "Items", write_units = 1 }]', "app.toml"))
    assert (stated.unread, stated.dependencies["Items"].table) == ((), ll.Table(write_units=1, read_units=1))
    found = ll.check(tmp_path / "app.toml")
    assert (found.copes, found.not_simulated) == (False, [])
    assert ll.load_scenario(saved(tmp_path, 'ignore_limits = ["Items"]\n' + text, "app.toml")).unread == ()


def test_a_workflow_is_an_unread_limit_until_its_workload_is_stated(tmp_path):
    alone = ll.load_scenario(FAULTS / "map-concurrency/before.toml")
    assert ([(one.name, one.functions) for one in alone.unread], alone.workflows) == ([("Flow", ("Store",))], {})
    text = f"""
    template = "{FAULTS.as_posix()}/map-concurrency/before.yaml"
    functions.Store.duration_s = 2
    workflows.Flow = {{ traffic = {{ kind = "burst", size = 1 }}, items = {{ Each = 60 }} }}
    """
    scenario = ll.load_scenario(saved(tmp_path, text, "app.toml"))
    assert (scenario.unread, scenario.missing()) == ((), {})
    assert scenario.workflows["Flow"].machine.states["Each"].concurrency == 40
    edit = spelt(read_template(FAULTS / "map-concurrency/before.yaml"), "Flow.states.Each.MaxConcurrency", 20)
    assert (edit.text, edit.place.line) == ("`MaxConcurrency: 20` on state Each of Flow", 20)


def test_the_facts_that_rules_rest_on():
    assert values(FAULTS / "dlq-retention/before.yaml", "Worker")["trigger.dead_letter_retention_s"] == 345_600
    assert read_template(FAULTS / "schedule-overlap/before.yaml").functions["Sweep"].triggers[0].period_s.value == 60
    (link,) = read_template(FAULTS / "self-loop/before.yaml").functions["Drain"].links
    assert (link.to, link.through.label) == ("Drain", "Jobs")


def test_a_local_nested_stack_is_followed_with_its_parameters():
    found = values(FAULTS / "nested-stack/before.yaml", "Workers/Worker")
    assert (found["timeout_s"], found["trigger.visibility_timeout_s"]) == (300, 120)
    assert ("refused", "problem") in kinds(FAULTS / "nested-stack/before.yaml")
    assert not ll.check(FAULTS / "nested-stack/after.yaml").fails()


def test_a_trigger_is_checked_though_its_function_is_in_a_remote_module():
    assert ("refused", "problem") in kinds(FAULTS / "remote-module/before")
    assert not ll.check(FAULTS / "remote-module/after").fails()


@pytest.mark.parametrize("version", ["before", "after"])
def test_a_permission_does_not_beat_a_queue_nor_a_shared_role_make_a_loop(version):
    functions = read_template(FAULTS / "permission-beats-queue" / version).functions
    assert [trigger.kind for trigger in functions["fn[worker]"].triggers] == ["sqs"]
    assert [(name, link.to) for name, one in functions.items() for link in one.links] == [("fn[api]", "fn[worker]")]


def test_a_fragment_of_sam_has_no_defaults():
    found = values(FAULTS / "sam-fragment/before.yaml", "Web")
    assert all("no Transform" in found[key] for key in ("memory_mb", "timeout_s"))


def test_what_is_taken_for_a_template_is_named(tmp_path):
    with pytest.raises(ll.InputError, match=r"snapshot.*cdk synth"):
        read_template(FAULTS / "jest-snapshot/before.test.ts.snap")
    with pytest.raises(ll.InputError, match="Jinja template, render it"):
        read_template(saved(tmp_path, "Resources:\n{% for name in names %}\n  {{ name }}: {}\n{% endfor %}\n"))


def test_a_yaml_error_keeps_its_line_beside_jsonata(tmp_path):
    with pytest.raises(ll.InputError, match=":3: is not valid YAML"):
        read_template(saved(tmp_path, "Resources:\n  Output: '{% $states.input %}'\n  Next: a: b\n"))


def test_the_share_that_passes_a_filter_is_unknown():
    with pytest.warns(ll.SetupWarning, match="filter_share"):
        scenario = ll.load_scenario(FAULTS / "filter-ignored/app.toml")
    assert "trigger.filter_share" in scenario.functions["Refunds"].unknown
    assert not ll.check(FAULTS / "filter-ignored/app.toml").fails()


def test_a_variable_with_no_permission_makes_no_link():
    inferred, true = (ll.load_scenario(FAULTS / f"globals-make-a-loop/{name}.toml") for name in ("app", "true"))
    assert [one.steps for one in inferred.functions.values()] == [one.steps for one in true.functions.values()]
    assert inferred.functions["Mailer"].steps == ()


@pytest.mark.parametrize(
    ("name", "runs", "duration_s"),
    [("daily", 30.4, 600), ("monthly", 1, 600), ("weekly", 4.35, 600), ("weekdays", 108 * 21.74, 200)],
)
def test_a_schedule_is_priced_by_its_own_days(name, runs, duration_s):
    result = ll.simulate(ll.load_scenario(FAULTS / f"schedule-priced-daily/{name}.toml"), seed=0)
    by_hand = runs * duration_s * 10 * 0.0000166667  # at 10 GB
    assert sum(result.charges(monthly=True)["Job"].values()) == pytest.approx(by_hand, rel=0.02)


def test_a_misspelt_property_is_named_and_its_value_is_unknown():
    (refusal,) = read_template(FAULTS / "typo-key/t.yaml").refusals
    assert ("`TimeOut`" in refusal.why, refusal.fix, refusal.setting.place.line) == (True, "Write `Timeout`.", 6)
    assert values(FAULTS / "typo-key/t.yaml", "F")["timeout_s"] == "? it is misspelt, as TimeOut"


def test_an_exponent_is_a_number():
    assert values(FAULTS / "hcl-exponent", "f")["timeout_s"] == 60


def test_schedules_are_on_the_scenarios_clock(tmp_path):
    assert values(AWS / "sched_utc.yaml", "F")["provisioned"]["at_hour"] == [8, 18]
    local = values(AWS / "sched_tz.yaml", "F")["provisioned"]
    assert dict(zip(local["at_hour"], local["count"], strict=True)) in ({16: 40, 2: 2}, {15: 40, 1: 2})
    text = f'template = "{FAULTS.as_posix()}/schedule-priced-daily/daily.yaml"\nfunctions.Job.duration_s = 1\n'
    at_noon = ll.load_scenario(saved(tmp_path, text + "start_hour_utc = 12", "app.toml"))
    assert at_noon.functions["Job"].traffic.at_s == 15 * 3_600  # three in the morning


@pytest.mark.parametrize(("name", "at_noon"), [("sched_utc", 40), ("sched_tz", 2)])
def test_a_log_that_starts_at_noon_meets_the_environments_of_noon(tmp_path, name, at_noon):
    truth = ll.Scenario(functions={"F": ll.Function(duration_s=0.1, traffic=ll.Steady(rate_per_s=1))}, horizon_s=300)
    write_log(ll.simulate(truth, seed=0, record=True).invocations(), tmp_path / "F.log", start="2027-01-04T12:00")
    scenario = ll.fit(tmp_path / "F.log", template=AWS / f"{name}.yaml")
    assert scenario.functions["F"].provisioned_at_start(scenario.start_hour_utc) == at_noon


def test_auto_scaling_that_has_ended_or_is_not_simulated():
    assert values(AWS / "sched_ended.yaml", "F")["provisioned"] == 2
    assert limits(AWS / "track_max.yaml") == [
        "P.CustomizedMetricSpecification",
        "P.DisableScaleIn",
        "P.ScaleOutCooldown",
    ]


def test_a_loop_through_a_classic_bus_is_not_one_that_lambda_stops():
    assert values(AWS / "bus.yaml", "F")["trigger.service"] == "eventbridge"


def test_documentdb_is_no_stream():
    assert kinds(AWS / "docdb") == []
    assert "m.DocumentDBEventSourceConfig" in limits(AWS / "docdb")


def test_the_registrys_module():
    assert (
        values(AWS / "mod_async", "f").items()
        >= {"trigger.max_retries": 0, "trigger.on_failure": "destination"}.items()
    )
    assert values(AWS / "mod_snap", "f").items() >= {"snapstart": True, "qualifier": "a published version"}.items()
    assert values(AWS / "mod_edge", "f")["timeout_s"] == 30
    function = read_template(AWS / "mod_url").functions["f"]
    assert ([one.source for one in function.triggers], len(function.unreached)) == (["its URL"], 1)
    assert limits(AWS / "mod_url") == ["f.DurableConfig"]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("alias_latest", "needs a published version"),
        ("edge_timeout", "edge-optimized API waits 29 s"),
        ("fifo_dlq", "must be a FIFO queue too"),
        ("pollers_and_max", "both provisioned pollers and a maximum"),
        ("snap_node", "nodejs22.x has no SnapStart"),
        ("track_70", "from 0.1 to 0.9, and this is 70"),
    ],
)
def test_what_aws_refuses(name, why):
    (refusal,) = read_template(AWS / f"{name}.yaml").refusals
    assert (refusal.function, why in refusal.why) == ("F", True)
    assert refusal.why in [one.evidence for one in ll.check(AWS / f"{name}.yaml").findings if one.level == "problem"]


def test_what_aws_allows(tmp_path):
    regional = "Globals: {Api: {EndpointConfiguration: REGIONAL}}\n" + (AWS / "edge_timeout.yaml").read_text()
    image = (AWS / "snap_node.yaml").read_text().replace("Runtime: nodejs22.x", "PackageType: Image")
    assert [read_template(saved(tmp_path, text)).refusals for text in (regional, image)] == [[], []]
    assert kinds(AWS / "stream_api.yaml") == kinds(AWS / "lmi_tmp.yaml") == []


def test_a_queue_inside_an_sns_event_takes_few_settings():
    assert values(AWS / "sns_sqs_disabled.yaml", "F")["trigger.enabled"] is True
    edit = spelt(read_template(AWS / "sns_sqs_fix.yaml"), "F.trigger.maximum_concurrency", 2)
    assert edit.text.endswith("on an event of the type SQS, in place of event A of F")


def test_newer_features_are_listed():
    listed = " ".join(one.what for one in read_template(AWS / "eventsv2.yaml").not_simulated)
    assert "S: A subscriber of the new event bus" in listed
    assert "W: A Web Function" in listed
    assert limits(AWS / "flex.yaml") == ["event A of F.MaximumWindowInMinutes"]


def test_yes_and_no_are_true_and_false():
    assert values(AWS / "yaml11.yaml", "F").items() >= {"memory_mb": 4096, "trigger.enabled": False}.items()


def checked(folder, resources, functions):
    saved(folder, sam(resources))
    return ll.check(saved(folder, f'template = "template.yaml"\n{functions}', "app.toml"))


def test_an_init_that_no_template_shows_is_asked_for_only_if_it_could_decide(tmp_path):
    api = (
        "F: {Type: AWS::Serverless::Function, Properties: {ReservedConcurrentExecutions: 9, Events: {E: {Type: Api}}}}"
    )
    steady = 'functions.F = { duration_s = 0.1, traffic = { kind = "poisson", rate_per_s = 5 } }'
    assert checked(tmp_path, api, steady).copes is True
    # Five calls a second need 1 environment once it is warm, and 50 while each takes 10 s to start.
    launch = (
        'functions.F = { duration_s = 0.1, traffic = { kind = "ramp", at_s = [0, 1, 60], rate_per_s = [0, 5, 5] } }'
    )
    found = checked(tmp_path, api, f"horizon_s = 60\n{launch}")
    assert (found.copes, found.needs) == (None, ["F.init_s"])
    assert checked(tmp_path, api, f"horizon_s = 60\n{launch}".replace("0.1,", "0.1, init_s = 0.2,")).copes is True


def test_only_the_use_of_a_table_that_has_no_step_is_listed_as_not_simulated(tmp_path):
    user = "Environment: {Variables: {T: !Ref Rows}}, Policies: [{DynamoDBCrudPolicy: {TableName: !Ref Rows}}]"
    resources = "".join(f"{name}: {{Type: AWS::Serverless::Function, Properties: {{{user}}}}}\n" for name in "AB")
    resources += "Rows: {Type: AWS::Serverless::SimpleTable}"
    plain = 'duration_s = 0.1, traffic = { kind = "steady", rate_per_s = 0.1 }'
    with_step = f'{plain}, steps = [{{ uses = "Rows", write_units = 1 }}]'

    def left_out(second):
        functions = f"functions.A = {{ {with_step} }}\nfunctions.B = {{ {second} }}"
        return [one["what"] for one in checked(tmp_path, resources, functions).not_simulated]

    assert left_out(with_step) == []
    assert left_out(plain) == ["Rows: It is simulated, but not its use by B"]
