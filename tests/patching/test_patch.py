import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import lambdalab as ll
from lambdalab.cli import app
from lambdalab.templates.reading import read_template

TEMPLATES = Path(__file__).parents[1] / "templates"

SAM = """\
Transform: AWS::Serverless-2016-10-31
Parameters:
  Size: {Type: Number, Default: 256}
Globals:
  Function:
    Timeout: 10
    ReservedConcurrentExecutions: 50
Resources:
  Api:  # café
    Type: AWS::Serverless::Function
    Properties:
      MemorySize: !Ref Size
      Events:
        Get: {Type: Api, Properties: {Path: /, Method: get}}
  Worker:
    Type: AWS::Serverless::Function
    Properties:
      MemorySize: "512"  # measured
      Events:
        Work:
          Type: SQS
          Properties:
            Queue: !GetAtt Jobs.Arn
            ScalingConfig:
              MaximumConcurrency: 4
  Jobs:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: &wait 60
  Items:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: items
      ProvisionedThroughput:
        ReadCapacityUnits: 5
        WriteCapacityUnits: 5
  Flow:
    Type: AWS::Serverless::StateMachine
    Properties:
      Definition:
        StartAt: Each
        States:
          Each:
            Type: Map
            End: true
            ItemProcessor:
              StartAt: Rest
              States:
                Rest: {Type: Wait, Seconds: 1, End: true}
"""

TERRAFORM = """\
variable "timeout" { default = 20 }

resource "aws_lambda_function" "worker" {
  function_name = "café"
  memory_size   = 256 # measured
  timeout       = var.timeout
}

resource "aws_sqs_queue" "jobs" {
  redrive_policy = jsonencode({ deadLetterTargetArn = "arn", maxReceiveCount = 2 })
}

resource "aws_lambda_event_source_mapping" "work" {
  function_name    = aws_lambda_function.worker.arn
  event_source_arn = aws_sqs_queue.jobs.arn
}

resource "aws_lambda_provisioned_concurrency_config" "warm" {
  function_name                     = aws_lambda_function.worker.function_name
  qualifier                         = "live"
  provisioned_concurrent_executions = 3
}

resource "aws_lambda_function" "copy" {
  count       = 2
  memory_size = 128
}

resource "aws_dynamodb_table" "items" {
  billing_mode = "PAY_PER_REQUEST"
}
"""


def git(folder, *words):
    subprocess.run(["git", "-C", folder, *words], check=True)


def applied(source, plan):
    made = ll.patch(source, plan)
    made.save(made.root / "plan.patch")
    if made.diff:
        git(made.root, "apply", "--whitespace=nowarn", "plan.patch")
    return made


@pytest.fixture
def written(tmp_path):
    git(tmp_path, "init", "-q")

    def write(text, name="template.yaml"):
        file = tmp_path / "my stack" / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(text.encode())
        return file

    return write


def changed(made):
    return [line for line in made.diff.splitlines()[3:] if line[0] in "+-"]


ON_DEMAND = {"dependencies.Items.table.write_units": None, "dependencies.Items.table.read_units": None}


@pytest.mark.parametrize(
    ("plan", "lines"),
    [
        ({"Worker.memory_mb": 1024}, ['-      MemorySize: "512"  # measured', '+      MemorySize: "1024"  # measured']),
        ({"functions.Worker.timeout_s": 7.5}, ["+      Timeout: 8"]),
        ({"Worker.sources.Work.trigger.batch_size": 5}, ["+            BatchSize: 5"]),
        (
            {"Worker.trigger.maximum_concurrency": None},
            ["-            ScalingConfig:", "-              MaximumConcurrency: 4"],
        ),
        (
            {"Api.provisioned": 2, "Api.qualifier": None},
            [
                "+      AutoPublishAlias: live",
                "+      ProvisionedConcurrencyConfig:",
                "+        ProvisionedConcurrentExecutions: 2",
            ],
        ),
        (
            ON_DEMAND,
            [
                "-      ProvisionedThroughput:",
                "-        ReadCapacityUnits: 5",
                "-        WriteCapacityUnits: 5",
                "+      BillingMode: PAY_PER_REQUEST",
            ],
        ),
        ({"workflows.Flow.type": "express"}, ["+      Type: EXPRESS"]),
        ({"Flow.timeout_s": 90}, ["+        TimeoutSeconds: 90"]),
        ({"Flow.states.Each.MaxConcurrency": 8}, ["+            MaxConcurrency: 8"]),
    ],
)
def test_sam_gets_only_the_lines_of_the_plan(written, plan, lines):
    made = applied(written(SAM), plan)
    assert (changed(made), made.placed) == (lines, plan)


@pytest.mark.parametrize(
    ("plan", "lines"),
    [
        ({"worker.memory_mb": 512}, ["-  memory_size   = 256 # measured", "+  memory_size   = 512 # measured"]),
        (
            {"worker.trigger.maximum_concurrency": 5},
            ["+", "+  scaling_config {", "+    maximum_concurrency = 5", "+  }"],
        ),
        (
            {"worker.trigger.max_receive_count": 5},
            [
                '-  redrive_policy = jsonencode({ deadLetterTargetArn = "arn", maxReceiveCount = 2 })',
                '+  redrive_policy = jsonencode({ deadLetterTargetArn = "arn", maxReceiveCount = 5 })',
            ],
        ),
        (
            {"dependencies.items.table.write_units": 9, "dependencies.items.table.read_units": 4},
            [
                '-  billing_mode = "PAY_PER_REQUEST"',
                '+  billing_mode = "PROVISIONED"',
                *("+", "+  write_capacity = 9", "+", "+  read_capacity = 4"),
            ],
        ),
    ],
)
def test_terraform_gets_only_the_lines_of_the_plan(written, plan, lines):
    made = applied(written(TERRAFORM, "main.tf"), plan)
    assert (changed(made), made.placed) == (lines, plan)


@pytest.mark.parametrize(
    ("name", "path", "value", "reason"),
    [
        ("t.yaml", "Api.memory_mb", 512, "the value comes from Size"),
        ("t.yaml", "Api.reserved", None, "Globals"),
        ("t.yaml", "Worker.trigger.visibility_timeout_s", 90, "YAML anchor"),
        ("t.yaml", "Worker.trigger.max_receive_count", 5, "dead-letter queue"),
        ("t.yaml", "account.concurrency", 2000, "Service Quotas"),
        ("t.yaml", "dependencies.db.connections", 90, "no template"),
        ("t.yaml", "Flow.states.Each.ProcessorConfig", {"Mode": "DISTRIBUTED"}, "permission"),
        (".aws-sam/t.yaml", "Worker.memory_mb", 256, "written by a build"),
        ("main.tf", "worker.timeout_s", 30, "var.timeout"),
        ("main.tf", "copy[0].memory_mb", 256, "several resources"),
        ("main.tf", "worker.provisioned", 0, "has to be removed"),
    ],
)
def test_what_cannot_be_placed_is_listed(written, name, path, value, reason):
    written("", "README")
    made = ll.patch(written(TERRAFORM if name == "main.tf" else SAM, name), {path: value})
    (one,) = made.unplaced
    assert (made.diff, made.placed, one.path, one.value) == ("", {}, path, value)
    assert reason in one.reason
    assert one.change in str(made)


def test_an_edit_that_reaches_another_function_is_left_out_and_the_rest_kept(written):
    reader = "  Other:\n    Type: AWS::Serverless::Function\n    Properties:\n      Events:\n"
    reader += "        Work: {Type: SQS, Properties: {Queue: !GetAtt Jobs.Arn}}\n"
    file = written(SAM.replace("&wait ", "") + reader)
    plan = {"Worker.trigger.visibility_timeout_s": 90, "Other.trigger.batch_size": 3}
    made = ll.patch(file, plan)
    assert made.placed == {"Other.trigger.batch_size": 3}
    assert "would also change Other.trigger.visibility_timeout_s" in made.unplaced[0].reason
    assert not ll.patch(file, plan | {"Other.trigger.visibility_timeout_s": 90}).unplaced


def test_a_table_with_an_index_keeps_its_billing_mode(written):
    file = written(SAM.replace("TableName: items", "GlobalSecondaryIndexes: [{IndexName: by-day}]"))
    assert [one.path for one in ll.patch(file, ON_DEMAND).unplaced] == list(ON_DEMAND)


def test_a_collected_template_is_no_source(written):
    file = written(SAM + "Metadata: {lambdalab: {Since: '2026-01-01'}}\n")
    assert "collected" in ll.patch(file, {"Worker.memory_mb": 256}).unplaced[0].reason


def test_the_cdk_gets_construct_paths_and_props():
    assembly = TEMPLATES / "cdk" / "cdk.out"
    name = next(iter(read_template(assembly).functions))
    made = ll.patch(assembly, {f"{name}.memory_mb": 777})
    assert (made.diff, made.unplaced[0].change) == ("", f"Set `memorySize: 777` on {name}")


def test_a_template_of_the_cdk_is_no_source_even_without_its_metadata(written):
    file = written(
        json.dumps({"Resources": {"Api5A1B2C3D": {"Type": "AWS::Lambda::Function", "Properties": {"A": 1}}}}), "t.json"
    )
    assert "the CDK wrote" in ll.patch(file, {"Api5A1B2C3D.memory_mb": 256}).unplaced[0].reason


def test_a_date_in_a_logical_id_is_no_hash_of_the_cdk(written):
    function = {"Type": "AWS::Lambda::Function", "Properties": {"MemorySize": 128}}
    file = written(json.dumps({"Resources": {"Api20240131": function}}), "t.json")
    assert '"MemorySize": 256' in ll.patch(file, {"Api20240131.memory_mb": 256}).diff


def test_a_patch_replaces_only_an_earlier_patch(written, tmp_path):
    file, notes = written(SAM), written("mine", "notes.txt")
    made = ll.patch(file, {"Worker.memory_mb": 256})
    for target, force in ((file, True), (notes, False)):
        with pytest.raises(ll.InputError):
            made.save(target, force=force)
    made.save(tmp_path / "a.patch")
    ll.patch(file, {}).save(tmp_path / "a.patch")
    assert "MemorySize" not in (tmp_path / "a.patch").read_text()
    assert (file.read_bytes(), notes.read_text()) == (SAM.encode(), "mine")


def test_check_writes_a_patch_that_mends_its_finding(written, tmp_path):
    file = written(Path(ll.example("template.yaml")).read_text())
    run = CliRunner().invoke(app, ["check", str(file), "--json", "--patch", str(tmp_path / "fix.patch")])
    assert (run.exit_code, bool(json.loads(run.stdout)["set"])) == (1, True)
    git(tmp_path, "apply", "fix.patch")
    assert not ll.check(file).fails()


def test_recommend_writes_its_answer_as_a_patch(written, tmp_path):
    file = written("Resources:\n  Api:\n    Type: AWS::Lambda::Function\n    Properties:\n      MemorySize: 2048\n")
    workload = "duration_s = 0.1\ncpu_share = 0\nmemory_used_mb = 80\ninit_s = 0\ntrigger.kind = 'sync'\n"
    workload += "traffic = {kind = 'poisson', rate_per_s = 2}\n"
    scenario = written(f"template = 'template.yaml'\n[functions.Api]\n{workload}", "app.toml")
    run = CliRunner().invoke(app, ["recommend", str(scenario), "--json", "--patch", str(tmp_path / "fix.patch")])
    git(tmp_path, "apply", "fix.patch")
    assert values(file)["Api.memory_mb"] == json.loads(run.stdout)["set"]["Api.memory_mb"] < 2048


CHOICES = {
    "memory_mb": [192, 3008],
    "timeout_s": [4, 25],
    "architecture": ["arm64"],
    "reserved": [None, 70],
    "provisioned": [0, 7],
    "batch_size": [1, 7],
    "batch_window_s": [0, 3],
    "maximum_concurrency": [None, 9],
    "parallelization_factor": [3],
    "partial_responses": [True, False],
    "bisect": [True],
    "visibility_timeout_s": [333],
    "max_receive_count": [6],
    "rate_per_s": [123],
    "burst": [77],
    "write_units": [44],
    "read_units": [55],
}


def values(source):
    return {path: one.value for path, one in read_template(source).settings().items() if one.known}


def check_random_plan(source, seed):
    """Apply a random plan with Git, and compare what is then read. Return the patch."""
    rng, before = random.Random(seed), values(source)
    paths = [path for path in before if path.rpartition(".")[2] in CHOICES]
    paths = [path for path in paths if before.get(path.replace(".provisioned", ".snapstart")) is not True]
    plan = {path: rng.choice(CHOICES[path.rpartition(".")[2]]) for path in rng.sample(paths, min(8, len(paths)))}
    made = applied(source, plan)
    after = values(source)
    aliased = {path.replace(".provisioned", ".qualifier") for path in made.placed if path.endswith(".provisioned")}
    expected = {path: value for path, value in (before | made.placed).items() if path not in aliased}
    assert {path: after.get(path) for path in expected} == expected
    assert set(plan) == {*made.placed, *(one.path for one in made.unplaced)}
    return made


def plain_sam():
    text = SAM.replace("!Ref Size", "256").replace("!GetAtt Jobs.Arn", "{'Fn::GetAtt': [Jobs, Arn]}")
    return yaml.safe_load(text)


LAYOUTS = {
    "crlf.yaml": SAM.replace("\n", "\r\n"),
    "bom.yaml": "\ufeff" + SAM,
    "unended.yaml": SAM.partition("\n  Items:")[0].replace("&wait ", ""),
    "flow.yaml": yaml.safe_dump(plain_sam(), default_flow_style=True),
    "tabs.json": json.dumps(plain_sam(), indent="\t"),
    "one-line.json": "\ufeff" + json.dumps(plain_sam()),
    "crlf.tf": "\ufeff" + TERRAFORM.replace("\n", "\r\n").rstrip(),
    "tabs.tf": TERRAFORM.replace("\n  ", "\n\t"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_random_plans_read_back_in_any_layout(written, name):
    file = written(LAYOUTS[name], name)
    for seed in range(6):
        check_random_plan(file, seed)
        text = file.read_bytes().decode()
        assert text.startswith("\ufeff") == LAYOUTS[name].startswith("\ufeff")
        assert text.count("\r\n") == text.count("\n") * name.startswith("crlf")
        assert text.count("#") == LAYOUTS[name].count("#")
        if name.endswith(".json"):
            json.loads(file.read_bytes())
    assert text != LAYOUTS[name]


def test_random_plans_read_back_on_the_test_templates(tmp_path):
    git(tmp_path, "init", "-q")
    faults = shutil.copytree(TEMPLATES / "faults", tmp_path / "faults")
    sources = sorted([*faults.glob("*/before.yaml"), *faults.glob("*/*/main.tf")])
    made = [check_random_plan(source, seed) for seed, source in enumerate(sources)]
    assert sum(len(one.placed) for one in made) > 2 * sum(len(one.unplaced) for one in made) > 0


READER = "Resources:\n  Worker:\n    Type: AWS::Serverless::Function\n    Properties:\n      Events:\n"
READER = f"Transform: AWS::Serverless-2016-10-31\n{READER}        Work: {{Type: SQS, Properties: {{Queue: !Ref Q}}}}\n"
HCL_READER = """\
resource "aws_lambda_function" "Worker" {}
resource "aws_lambda_event_source_mapping" "work" {
  function_name    = aws_lambda_function.Worker.arn
  event_source_arn = aws_sqs_queue.q.arn
}
resource "aws_sqs_queue" "q" """


@pytest.mark.parametrize(
    ("queue", "patched"),
    [
        ("\n    Type: AWS::SQS::Queue", "\n    Type: AWS::SQS::Queue\n    Properties:\n      VisibilityTimeout: 90"),
        (" {Type: AWS::SQS::Queue}", " {Properties: {VisibilityTimeout: 90}, Type: AWS::SQS::Queue}"),
        (" {Type: AWS::SQS::Queue, Properties: {}}", " {Type: AWS::SQS::Queue, Properties: {VisibilityTimeout: 90}}"),
        (
            "\n    Properties:\n    Type: AWS::SQS::Queue",
            "\n    Properties: {VisibilityTimeout: 90}\n    Type: AWS::SQS::Queue",
        ),
        ("{}", "{\n  visibility_timeout_seconds = 90\n}"),
        ("{\n}", "{\n  visibility_timeout_seconds = 90\n}"),
        ('{ name = "q" }', '{\n  name = "q"\n\n  visibility_timeout_seconds = 90\n}'),
    ],
)
def test_a_queue_with_no_properties_gets_its_first(written, queue, patched):
    name, start = ("main.tf", HCL_READER) if queue[0] == "{" else ("t.yaml", f"{READER}  Q:")
    file = written(start + queue, name)
    applied(file, {"Worker.trigger.visibility_timeout_s": 90})
    assert file.read_text() == start + patched


def test_a_merged_value_is_overridden_on_the_one_function(written):
    shared = "Metadata:\n  usual: &usual {Timeout: 9}\n"
    file = written(shared + SAM.replace('      MemorySize: "512"', '      <<: *usual\n      MemorySize: "512"'))
    assert changed(applied(file, {"Worker.timeout_s": 20})) == ["+      Timeout: 20"]


def test_a_new_line_ends_as_its_neighbours_do(written):
    file = written("# pasted\r\n" + SAM)
    assert changed(applied(file, {"Worker.timeout_s": 8})) == ["+      Timeout: 8"]
    assert file.read_bytes().count(b"\r") == 1


@pytest.mark.parametrize(("key", "value"), [("memory_mb", 7), ("timeout_s", float("inf")), ("trigger.batch_size", 500)])
def test_a_value_that_aws_refuses_is_an_error(written, key, value):
    with pytest.raises(ll.InputError, match=f"plan: Worker.{key}: "):
        ll.patch(written(SAM), {f"Worker.{key}": value})


def test_asynchronous_retries_are_set_where_each_language_has_them(written):
    plan = {"Worker.trigger.max_retries": 0}
    sam = written(READER.replace("SQS, Properties: {Queue", "SNS, Properties: {Topic"))
    assert changed(applied(sam, plan)) == ["+      EventInvokeConfig:", "+        MaximumRetryAttempts: 0"]
    topic = 'resource "aws_sns_topic_subscription" "s" { endpoint = aws_lambda_function.Worker.arn }'
    (one,) = ll.patch(written(f"{HCL_READER.splitlines()[0]}\n{topic}", "main.tf"), plan).unplaced
    assert "on an aws_lambda_function_event_invoke_config for aws_lambda_function.Worker" in one.change


def test_snapstart_is_not_taken_to_be_on_already(written):
    file = written(SAM)
    made = ll.patch(file, {"Worker.snapstart": {"restore_s": 0.5}, "Api.snapstart": None})
    assert (made.placed, [one.path for one in made.unplaced]) == ({"Api.snapstart": None}, ["Worker.snapstart"])


@pytest.mark.parametrize(
    "retry",
    [
        "[{ErrorEquals: [States.Timeout]}]",
        "\n            - ErrorEquals: [States.Timeout]  # kept",
        "[\n              {ErrorEquals: [States.Timeout]}]",
    ],
)
def test_a_retrier_goes_before_those_of_a_state(written, retry):
    file = written(SAM.replace("Type: Map\n", f"Type: Map\n            Retry: {retry}\n"))
    retriers = [
        {"ErrorEquals": ["Lambda.TooManyRequestsException"], "MaxAttempts": 9},
        {"ErrorEquals": ["States.Timeout"]},
    ]
    assert not applied(file, {"Flow.states.Each.Retry": retriers}).unplaced
    flow = yaml.safe_load(file.read_text().replace("!", ""))["Resources"]["Flow"]
    assert flow["Properties"]["Definition"]["States"]["Each"]["Retry"] == retriers
