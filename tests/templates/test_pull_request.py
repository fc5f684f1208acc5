"""A check as a reviewer meets it: like findings as one, accepted findings, and what fails against a base."""

import json
from pathlib import Path

import pytest

import lambdalab as ll
from tests.templates.stacks import command, redrive, sam, saved, worker

pytestmark = pytest.mark.usefixtures("here")

THROTTLE = Path(__file__).with_name("faults") / "api-throttle"
RULE = "timeout_beyond_gateway"


def api(name, timeout=60, accept="", kind="Api"):
    metadata = f"Metadata: {{lambdalab: {{accept: {{{accept}}}}}}}, " if accept else ""
    properties = f"Properties: {{Timeout: {timeout}, Events: {{E: {{Type: {kind}}}}}}}"
    return f"{name}: {{Type: AWS::Serverless::Function, {metadata}{properties}}}\n"


def checked(resources, *options):
    """The command's outcome, and its results in SARIF."""
    path = saved(Path(), sam(resources))
    done = command("check", path, "--fail-on", "warning", "--sarif", "out.sarif", *options)
    return done, json.loads(Path("out.sarif").read_text())["runs"][0]["results"]


def test_like_findings_are_one_that_lists_its_functions():
    done, (rest, http) = checked(api("A") + api("B", 900) + api("C") + api("D", kind="HttpApi"))
    text = " ".join(done.stdout.split())
    assert "2 warnings in 4 functions" in text
    assert "in 2 more: B (template.yaml:5), C (template.yaml:6)" in text
    assert [one["physicalLocation"]["region"]["startLine"] for one in rest["relatedLocations"]] == [5, 6]
    assert ("is in B, C." in rest["message"]["text"], "`Timeout: 30` on D" in http["message"]["text"]) == (True, True)


def test_a_finding_that_is_accepted_beside_its_resource_is_suppressed():
    done, (result,) = checked(api("A", accept=f"{RULE}: It finishes the export anyway"))
    assert (done.exit_code, "Reason: It finishes the export anyway" in " ".join(done.stdout.split())) == (0, True)
    assert result["suppressions"] == [
        {"kind": "inSource", "status": "accepted", "justification": "It finishes the export anyway"}
    ]
    done, results = checked(api("A", accept=f"{RULE}: Meant") + api("B"))
    assert (done.exit_code, sorted(len(one["suppressions"]) for one in results)) == (1, [0, 1])
    found = ll.check("template.yaml")
    assert ([one.accepted for one in found.findings], found.set) == (["Meant", None], {"B.timeout_s": 29})


@pytest.mark.parametrize(("name", "status"), [("A", 1), ('"*"', 0)])
def test_findings_that_are_accepted_in_one_file(name, status):
    saved(Path(), f'[{RULE}]\n{name} = "Exports run on"', "accepted.toml")
    done, results = checked(api("A") + api("B"), "--accept", "accepted.toml")
    assert done.exit_code == status
    assert [one["kind"] for result in results for one in result["suppressions"]] == ["external"]


def test_a_comment_accepts_in_terraform():
    text = """
    # lambdalab: accept reservations_above_account: Our limit is 5,000
    resource "aws_lambda_function" "f" { reserved_concurrent_executions = 2000 }
    """
    found = ll.check(saved(Path(), text, "main.tf"))
    assert ([one.accepted for one in found.findings], found.fails("warning")) == (["Our limit is 5,000"], False)


def test_the_plan_leaves_an_accepted_setting_alone():
    saved(Path(), sam(api("A", accept=f"{RULE}: Meant")))
    workload = 'functions.A = { duration_s = 0.1, traffic = { kind = "steady", rate_per_s = 1 } }'
    found = ll.check(saved(Path(), f'template = "template.yaml"\nhorizon_s = 60\n{workload}', "app.toml"))
    assert ("A.timeout_s" in found.set, found.findings[0].accepted) == (False, "Meant")


def test_an_acceptance_that_meets_nothing_is_named():
    done, _ = checked(api("A", accept="timeout_beyond_gatway: Meant"))
    assert done.exit_code == 1
    assert "template.yaml:4: timeout_beyond_gatway is accepted, but there is no such finding" in done.stdout


@pytest.mark.parametrize(
    ("text", "message"), [(f'[{RULE}]\nA = " "', "no reason"), (f'{RULE} = "x"', "must be a table"), ("[", "not valid")]
)
def test_a_bad_file_of_acceptances_is_refused(text, message):
    with pytest.raises(ll.InputError, match=message):
        ll.check(saved(Path(), sam(api("A"))), accept=saved(Path(), text, "accepted.toml"))


def test_braces_in_sarif_are_doubled():
    _, (result, *_) = checked(worker("ReservedConcurrentExecutions: 5", "ScalingConfig: {MaximumConcurrency: 50}"))
    assert "`ScalingConfig: {{ MaximumConcurrency: 5 }}`" in result["message"]["text"]


def test_a_limit_that_is_cut_below_the_traffic_fails():
    done = command("check", THROTTLE / "app.toml", "--base", THROTTLE / "old.yaml", "--json")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["findings"][0]["cause"]) == (1, "apis.Api.rate_per_s")
    assert found["findings"][0]["harm"] == pytest.approx(0.75, abs=0.01)
    assert found["base"]["changes"] == [{"function": "apis.Api", "setting": "rate_per_s", "before": 10000, "after": 10}]


def test_with_no_traffic_a_limit_that_is_cut_is_a_warning():
    new, old = THROTTLE / "template.yaml", THROTTLE / "old.yaml"
    assert [(one.kind, one.level, one.line) for one in ll.check(new, old).new] == [("limit_lowered", "warning", 6)]
    assert ll.check(old, new).new == []


@pytest.mark.parametrize(("rate", "status"), [(5, 1), (20, 0)])
def test_a_limit_that_already_failed_is_new_only_if_it_is_cut_further(rate, status):
    saved(Path(), (THROTTLE / "template.yaml").read_text().replace("RateLimit: 10,", f"RateLimit: {rate},"))
    app = saved(Path(), (THROTTLE / "app.toml").read_text(), "app.toml")
    assert command("check", app, "--base", THROTTLE / "template.yaml").exit_code == status


@pytest.mark.parametrize(
    ("milder", "graver"),
    [
        (worker(queue=redrive(5, 20)), worker(queue=redrive(5, 10))),
        (
            worker("ReservedConcurrentExecutions: 5", queue=redrive(2)),
            worker("ReservedConcurrentExecutions: 3", queue=redrive(2)),
        ),
        (api("A", 60), api("A", 900)),
    ],
    ids=["visibility", "reservation", "gateway"],
)
def test_an_old_fault_of_the_settings_is_new_if_it_grows(milder, graver):
    milder, graver = saved(Path(), sam(milder), "milder.yaml"), saved(Path(), sam(graver), "graver.yaml")
    assert ll.check(graver, milder).new[0].kind == ll.check(milder).findings[0].kind
    assert not ll.check(milder, graver).fails("warning")


def throttled(rate_per_s):
    return f"Globals: {{HttpApi: {{DefaultRouteSettings: {{ThrottlingRateLimit: {rate_per_s}}}}}}}"


def test_a_limit_that_is_added_to_what_was_there_is_a_warning():
    def reserved(name):
        return api(name, 3, kind="HttpApi").replace("Timeout", "ReservedConcurrentExecutions: 1, Timeout")

    old = saved(Path(), sam(api("A", 3, kind="HttpApi")), "old.yaml")
    new = saved(Path(), sam(reserved("A") + reserved("Added"), throttled(5)))
    found = [(one.kind, one.figures["setting"], one.figures["after"]) for one in ll.check(new, old).new]
    assert sorted(found) == [("limit_lowered", "rate_per_s", 5), ("limit_lowered", "reserved", 1)]


@pytest.mark.parametrize(("rate_per_s", "kinds"), [(0, ["throttle_zero"]), (1, [])])
def test_a_throttle_of_zero_is_found(rate_per_s, kinds):
    path = saved(Path(), sam(api("A", 3, kind="HttpApi"), throttled(rate_per_s)))
    assert [one.kind for one in ll.check(path).findings] == kinds
