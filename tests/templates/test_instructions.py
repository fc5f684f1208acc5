"""Advice names only what the user can write, and a change that AWS refuses or that stops callers fails the check."""

from pathlib import Path

import pytest

import lambdalab as ll
from lambdalab.advice.findings.template_words import edit_in_words
from lambdalab.templates.reading import read_template
from tests.templates.stacks import sam, saved, worker

pytestmark = pytest.mark.usefixtures("here")

FIFO = worker(event="BatchSize: 1", queue="FifoQueue: true, VisibilityTimeout: 180")
SCENARIO = """
template = "template.yaml"
horizon_s = 600
[functions.Worker]
duration_s = 1
init_s = 0.1
traffic = { kind = "poisson", rate_per_s = 3 }
"""
FEEDS = """
Table: {Type: AWS::DynamoDB::Table, Properties: {BillingMode: PAY_PER_REQUEST}}
Stream: {Type: AWS::Kinesis::Stream, Properties: {StreamModeDetails: {StreamMode: ON_DEMAND}}}
"""
OUTSIDE_QUEUE = "Type: SQS, Properties: {Queue: 'arn:aws:sqs:us-east-1:111111111111:jobs'}"
SNAPSTART = "Runtime: python3.12, SnapStart: {ApplyOn: PublishedVersions}"


def function(properties="", event="Type: Api"):
    events = f"Events: {{E: {{{event}}}}}, " if event else ""
    return f"F: {{Type: AWS::Serverless::Function, Properties: {{{events}{properties}}}}}\n"


def test_more_message_groups_are_a_change_to_the_senders_code():
    saved(Path(), sam(FIFO))
    app = saved(Path(), SCENARIO + "trigger.fifo_groups = 1", "app.toml")
    found = ll.check(app)
    text, made = " ".join(found.text().split()), ll.patch(app, found.set)
    instruction = "Use 1,000 different `MessageGroupId` values in the code that sends to Worker"
    assert f"- {instruction}." in text
    assert f"Fix: {instruction}. Order is kept only within each FIFO group" in text
    assert "fifo_groups = 1000" in text
    assert "FifoQueue" not in text
    assert [(one.change, one.reason) for one in made.unplaced] == [(instruction, "no template holds this setting")]


def test_unknown_message_groups_are_asked_of_the_scenario():
    saved(Path(), sam(FIFO))
    with pytest.warns(ll.SetupWarning, match="Worker: add trigger.fifo_groups to app.toml. .* what is missing$"):
        ll.load_scenario(app := saved(Path(), SCENARIO, "app.toml"))
    assert "Write trigger.fifo_groups = COUNT in the scenario" in " ".join(ll.check(app).text().split())


@pytest.mark.parametrize(
    ("resources", "key"),
    [
        (function("", OUTSIDE_QUEUE), "trigger.visibility_timeout_s"),
        (function("", OUTSIDE_QUEUE), "trigger.max_receive_count"),
        (function("", "Type: DynamoDB, Properties: {Stream: !GetAtt Table.StreamArn}"), "trigger.shards"),
        (function("", "Type: DynamoDB, Properties: {Stream: !GetAtt Table.StreamArn}"), "trigger.poll_s"),
        (function("", "Type: Kinesis, Properties: {Stream: !GetAtt Stream.Arn}"), "trigger.shards"),
        (function(SNAPSTART), "snapstart.restore_s"),
    ],
    ids=range(6),
)
def test_a_key_that_no_property_holds_is_spelt_for_the_scenario(resources, key):
    template = read_template(saved(Path(), sam(resources + FEEDS)))
    assert template.setting(f"F.{key}")
    assert str(edit_in_words(template, f"F.{key}", 9)) == f"Set `F.{key} = 9`"


@pytest.mark.parametrize(
    ("path", "value", "instruction"),
    [
        ("F.provisioned", 0, "Remove provisioned concurrency from F"),
        ("F.reserved", None, "Remove `ReservedConcurrentExecutions` from F"),
        ("Other.reserved", None, "Remove `Other.reserved`"),
        ("F.trigger.gateway", "rest", "Use API Gateway's REST API for event E of F"),
    ],
)
def test_each_change_has_its_own_verb(path, value, instruction):
    template = read_template(saved(Path(), sam(function("AutoPublishAlias: live", "Type: HttpApi"))))
    assert str(edit_in_words(template, path, value)) == instruction


@pytest.mark.parametrize(("properties", "lacks_version"), [("AutoPublishAlias: live", False), ("", True)])
def test_snapstart_asks_for_a_version_only_if_there_is_none(properties, lacks_version):
    (one,) = ll.patch(saved(Path(), sam(function(properties))), {"F.snapstart": {"restore_s": 0.3}}).unplaced
    assert ("publish a version" in one.reason) == lacks_version


@pytest.mark.parametrize(
    ("old", "new", "name", "chapter"),
    [
        ("FifoQueue: true", "FifoQueue: 1000", "FifoQueue", "queues-and-streams"),
        ("Timeout: 30", "Timeout: 30s", "Timeout", "backoff"),
    ],
)
def test_a_value_of_the_wrong_type_fails_the_check(old, new, name, chapter):
    found = ll.check(saved(Path(), sam(FIFO.replace(old, new))), saved(Path(), sam(FIFO), "old.yaml"))
    assert [(one.title, one.level, one.chapter) for one in found.new] == [
        (f"AWS refuses this {name}", "problem", chapter)
    ]


CALLER = """
Caller:
  Type: AWS::Serverless::Function
  Properties:
    Environment: {Variables: {NAME: !Ref F}}
    Policies: [LambdaInvokePolicy: {FunctionName: !Ref F}]
    Events: {E: {Type: Api}}
"""


@pytest.mark.parametrize(
    ("event", "others", "kind", "level"),
    [
        ("Type: Api", "", "reserved_zero", "problem"),
        ("", CALLER, "reserved_zero", "problem"),
        (OUTSIDE_QUEUE, "", "reserved_zero", "warning"),
        ("", "", "limit_lowered", "warning"),
    ],
    ids=["route", "caller", "queue", "nothing known"],
)
def test_turning_a_function_off_fails_the_check_if_callers_wait(event, others, kind, level):
    old, new = (
        saved(Path(), sam(function(f"ReservedConcurrentExecutions: {count}", event) + others), f"{count}.yaml")
        for count in (5, 0)
    )
    found = ll.check(new, old)
    assert [(one.kind, one.level) for one in found.new] == [(kind, level)]
    assert "traffic fits" not in found.text()
