import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import lambdalab as ll
from tests.templates.stacks import command, faults, line_of, redrive, sam, saved, worker

pytestmark = pytest.mark.usefixtures("here")

ROOT = Path(__file__).parents[2]
RESERVED = "ReservedConcurrentExecutions: {}".format
CAP = "ScalingConfig: {{MaximumConcurrency: {}}}".format
OPEN = "Parameters: {Free: {Type: Number}}\nConditions: {Open: !Equals [!Ref Free, 1]}"
WORKLOAD = """
template = "template.yaml"
horizon_s = 300
[functions.Worker]
duration_s = 2
traffic = { kind = "burst", size = 2000 }
"""


def function(properties, event):
    return f"""
    F:
      Type: AWS::Serverless::Function
      Properties: {{Events: {{E: {{{event}}}}}, {properties}}}
    S: {{Type: AWS::Kinesis::Stream, Properties: {{ShardCount: 2}}}}
    """


def stream(properties=""):
    return function("", f"Type: Kinesis, Properties: {{Stream: !GetAtt S.Arn, {properties}}}")


def provisioned(invoked):
    return f"""
    F:
      Type: AWS::Serverless::Function
      Properties:
        {{MemorySize: 1024, AutoPublishAlias: live,
         ProvisionedConcurrencyConfig: {{ProvisionedConcurrentExecutions: 10}}}}
    Sub: {{Type: AWS::SNS::Subscription, Properties: {{Endpoint: {invoked}}}}}
    """


def written(resources, name="template.yaml", top=OPEN):
    return saved(Path(), sam(resources, top), name)


def acted_on(found):
    return [(one.kind, one.level) for one in faults(found.findings)]


@pytest.mark.parametrize(
    ("resources", "kind", "level", "on_line", "fix"),
    [
        (
            worker(queue="VisibilityTimeout: 29"),
            "refused",
            "problem",
            "Timeout: 29",
            "`VisibilityTimeout: 180` on Jobs",
        ),
        (worker(queue="", timeout=60), "refused", "problem", "Jobs:", "`VisibilityTimeout: 360` on Jobs"),
        (worker(event="BatchSize: 11"), "refused", "problem", "BatchSize", "`MaximumBatchingWindowInSeconds: 1`"),
        (worker("", "BatchSize: 11", "FifoQueue: true"), "refused", "problem", "BatchSize", "`BatchSize: 10`"),
        (worker(event=CAP(1)), "refused", "problem", "Scaling", "MaximumConcurrency: 2"),
        (worker("MemorySize: 64"), "refused", "problem", "MemorySize", "`MemorySize: 128` on Worker"),
        (worker(RESERVED(5), queue=redrive(2)), "throttled_to_dead_letters", "problem", "Reserved", "Concurrency: 5"),
        (
            worker(RESERVED(100), queue=redrive(1)),
            "throttled_to_dead_letters",
            "warning",
            "Reserved",
            "Concurrency: 100",
        ),
        (worker(RESERVED(5), CAP(50)), "maximum_above_reserved", "problem", "Scaling", "MaximumConcurrency: 5"),
        (worker(RESERVED(0)), "reserved_zero", "warning", "Reserved", "Raise or remove"),
        (worker(event="MaximumBatchingWindowInSeconds: 200"), "visibility_below_window", "warning", "180", "380"),
        (stream(), "endless_retries", "problem", "Events", "`MaximumRetryAttempts: 3`"),
        (stream("MaximumRecordAgeInSeconds: 604800"), "endless_retries", "problem", "Events", "Attempts: 3`"),
        (stream("MaximumRetryAttempts: 10000"), "endless_retries", "warning", "Events", "Attempts: 3`"),
        (function("Timeout: 60", "Type: Api"), "timeout_beyond_gateway", "warning", "Timeout", "`Timeout: 29` on F"),
        (provisioned("!GetAtt F.Arn"), "unreached_provisioned", "problem", "Provisioned", "at live"),
    ],
    ids=range(16),
)
def test_each_fault_is_found_at_its_line_with_its_fix(resources, kind, level, on_line, fix):
    path = written(resources)
    found = ll.check(path)
    assert acted_on(found) == [(kind, level)]
    finding = found.findings[0]
    assert (finding.file, finding.line) == ("template.yaml", line_of(path, on_line))
    assert fix in finding.fix
    assert (found.fails(), found.fails("warning")) == (level == "problem", True)


@pytest.mark.parametrize(
    "resources",
    [
        worker(),
        worker(queue="VisibilityTimeout: 30"),
        worker(RESERVED(20), CAP(20), redrive(1)),
        worker(RESERVED(100), queue=redrive(5)),
        worker(RESERVED(0), "Enabled: false"),
        worker(event="BatchSize: 100, MaximumBatchingWindowInSeconds: 5"),
        stream("MaximumRetryAttempts: 0"),
        stream("MaximumRecordAgeInSeconds: 600"),
        function("Timeout: 30", "Type: Api"),
        function(
            "Timeout: 60", "Type: Api, Properties: {TimeoutInMillis: 60000, ResponseTransferMode: RESPONSE_STREAM}"
        ),
        provisioned("!Ref F.Alias"),
        provisioned("!Sub '${F.Arn}:live'"),
        provisioned("!GetAtt F.Arn") + "X: {Type: Custom::Caller, Properties: {Calls: !Ref F.Alias}}",
        # Each would be a fault with AWS's default in place of the unknown.
        worker(queue="VisibilityTimeout: !Ref Free", timeout=60),
        worker(queue="VisibilityTimeout: 1", timeout="!Ref Free"),
        worker(event="BatchSize: 100, MaximumBatchingWindowInSeconds: !Ref Free"),
        worker(RESERVED(2), CAP("!Ref Free"), redrive(1)),
        worker(RESERVED(2), "ScalingConfig: !If [Open, {MaximumConcurrency: 2}, !Ref 'AWS::NoValue']", redrive(1)),
        stream("MaximumRetryAttempts: !Ref Free"),
        stream("Enabled: !Ref Free"),
        function("Timeout: 60", "Type: SQS, Properties: {Queue: !ImportValue q}"),
        provisioned("!Sub '${F.Arn}:${Free}'"),
    ],
    ids=range(22),
)
def test_what_is_healthy_or_unknown_is_quiet(resources):
    assert acted_on(ll.check(written(resources))) == []


def test_the_dead_letters_of_a_burst_are_those_of_a_simulation():
    (finding,) = faults(ll.check(written(worker(RESERVED(5), queue=redrive(2)))).findings)
    assert "If 1,000 messages come at once and each call takes 15 s, roughly 800 become" in finding.evidence
    queue = ll.SQS(visibility_timeout_s=180, max_receive_count=2)
    same = ll.Function(duration_s=15, timeout_s=30, reserved=5, trigger=queue, traffic=ll.Burst(size=1000))
    scenario = ll.Scenario(functions={"Worker": same})
    before, after = (ll.simulate(one).totals()["Worker"] for one in (scenario, scenario.replace(finding.set)))
    assert (before["dead_letters"], after["throttles"]) == (pytest.approx(800, rel=0.1), 0)


def test_a_bare_template_is_checked_without_the_simulator():
    code = "import sys, lambdalab as ll; print(len(ll.check(sys.argv[1]).findings) > 0, 'numba' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, ll.example("template.yaml")], capture_output=True, check=True)
    assert done.stdout.split() == [b"True", b"False"]


def test_the_cost_of_unreached_provisioning():
    (finding,) = faults(ll.check(written(provisioned("!GetAtt F.Arn"))).findings)
    assert finding.figures["month_usd"] == pytest.approx(10 * 730 * 3600 * 0.0000041667)


def test_a_fix_is_in_terraforms_words():
    text = """
    resource "aws_lambda_function" "f" { reserved_concurrent_executions = 3 }
    resource "aws_sqs_queue" "q" { redrive_policy = jsonencode({ maxReceiveCount = 1 }) }
    resource "aws_lambda_event_source_mapping" "m" {
      function_name    = aws_lambda_function.f.arn
      event_source_arn = aws_sqs_queue.q.arn
    }
    """
    (finding,) = faults(ll.check(saved(Path(), text, "main.tf")).findings)
    assert "`scaling_config { maximum_concurrency = 3 }` on aws_lambda_event_source_mapping.m" in finding.fix


def test_a_second_queue_is_checked():
    second = """Second: {Type: AWS::SQS::Queue, Properties: {VisibilityTimeout: 5}}
    Map:
      Type: AWS::Lambda::EventSourceMapping
      Properties: {FunctionName: !Ref Worker, EventSourceArn: !GetAtt Second.Arn}"""
    found = ll.check(written(worker() + second))
    assert ("on Second" in found.findings[0].fix, found.findings[0].set) == (
        True,
        {"Worker.sources.Second.trigger.visibility_timeout_s": 180},
    )


def test_json_names_what_is_unknown():
    path = written(worker(timeout="!Ref Free"))
    read = json.loads(command("check", path, "--json").stdout)["functions"]["Worker"]
    assert (read["timeout_s"], read["why_unknown"]) == (None, {"timeout_s": "parameter Free has no value"})
    assert read["trigger"].items() >= {"kind": "sqs", "visibility_timeout_s": 180, "batch_size": 10}.items()
    assert command("check", path, "--parameter", "Free=200").exit_code == 1
    with pytest.raises(ll.InputError, match="did you mean 'Free'"):
        ll.check(path, parameters={"Fre": 1})


def test_no_value_but_a_setting_reaches_an_output():
    top = "Parameters: {P: {Type: String, Default: CANARY}, N: {Type: String, Default: CANARY, NoEcho: true}}"
    leaky = "Environment: {Variables: {A: CANARY, B: !Sub '${Jobs}/${P}'}}, FunctionName: !Ref P, MemorySize: !Ref P"
    written(worker(f"{leaky}, Architectures: [!Ref P], AutoPublishAlias: !Ref N", queue="", timeout=60), top=top)
    saved(
        Path(), 'variable "v" { default = "CANARY" }\nresource "aws_lambda_function" "f" { timeout = var.v }', "t/m.tf"
    )
    for source in ("template.yaml", "t"):
        runs = [("check", "--sarif", "out.sarif"), ("check", "--json"), ("import", "-o", "out.toml", "--force")]
        outputs = [command(name, source, *options).output for name, *options in runs]
        assert "CANARY" not in "".join([*outputs, *(path.read_text() for path in Path().glob("out.*"))])


def test_only_what_is_new_fails():
    written(worker(queue="VisibilityTimeout: 5"), "old.yaml")
    written("\n\n" + worker("MemorySize: 256", queue="VisibilityTimeout: 5") + "\n")
    same = command("check", "template.yaml", "--base", "old.yaml")
    assert same.exit_code == 0
    assert "Worker.memory_mb: 128 → 256" in same.stdout
    written(worker(event="BatchSize: 11", queue="VisibilityTimeout: 5"))
    assert command("check", "template.yaml", "--base", "old.yaml", "--sarif", "out.sarif").exit_code == 1
    results = json.loads(Path("out.sarif").read_text())["runs"][0]["results"]
    assert sorted(one["baselineState"] for one in results if one["level"] == "error") == ["new", "unchanged"]
    assert results[0]["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "template.yaml"}
    written(worker())
    assert [one.kind for one in ll.check("template.yaml", "old.yaml").fixed] == ["refused"]


def test_a_change_is_simulated_on_the_same_traffic_and_agrees_with_the_report():
    written(worker(queue=redrive(1)), "old.yaml")
    path = written(worker(RESERVED(5), queue=redrive(1)))
    saved(Path(), WORKLOAD, "app.toml")
    found = ll.check("app.toml", base="old.yaml")
    data = found.to_dict()
    new, old = data["simulated"]["Worker"], data["base"]["simulated"]["Worker"]
    assert (new["requests"], old["requests"], old["dead_letters"]) == (2000, 2000, 0)
    assert new["dead_letters"] == ll.simulate(ll.load_scenario("app.toml"), 0).totals()["Worker"]["dead_letters"] > 0
    assert found.findings == ll.diagnose("app.toml").findings
    (harm,) = (one for one in found.new if one.kind == "dead_letters")
    assert (harm.file, "MaximumConcurrency" in harm.fix or "Remove `Reserved" in harm.fix) == (path.name, True)


def test_a_change_in_headroom():
    saved(
        Path(),
        'template = "template.yaml"\n[functions.F]\nduration_s = 1\ntraffic.kind = "steady"\ntraffic.rate_per_s = 2',
        "app.toml",
    )
    written(function(RESERVED(20), "Type: Api"), "old.yaml")
    written(function(RESERVED(10), "Type: Api"))
    found = ll.check("app.toml", base="old.yaml")
    new, old = found.to_dict()["headroom"], found.to_dict()["base"]["headroom"]
    assert (old["multiple"], new["multiple"]) == pytest.approx((20 / 2, 10 / 2), rel=0.05)  # Little's law
    assert "Before the change it could take 9.9" in repr(found).replace("\n ", "")
    assert (new["bottleneck"], found.fails()) == ("F.reserved", False)


def test_an_old_problem_that_gets_much_worse_is_new():
    saved(Path(), WORKLOAD, "app.toml")
    written(worker(RESERVED(15), queue=redrive(1)), "old.yaml")
    written(worker(RESERVED(15) + ", MemorySize: 256", queue=redrive(1)))
    assert not ll.check("app.toml", base="old.yaml").fails()
    written(worker(RESERVED(2), queue=redrive(1)))
    assert "dead_letters" in [one.kind for one in ll.check("app.toml", base="old.yaml").new]


def test_no_simulated_finding_rests_on_an_unknown_and_a_scenario_can_supply_it():
    written(worker(RESERVED(5), queue=redrive("!Ref Free")))
    saved(Path(), WORKLOAD, "app.toml")
    found = ll.check("app.toml")
    assert faults(found.findings) == []
    assert faults(ll.diagnose("app.toml").findings) == []
    with pytest.warns(ll.SetupWarning, match="trigger.max_receive_count"):
        assert ll.load_scenario("app.toml").functions["Worker"].unknown == ("init_s", "trigger.max_receive_count")
    assert "trigger.max_receive_count" in found.not_simulated[0]["what"]
    saved(Path(), WORKLOAD + "trigger.max_receive_count = 1", "app.toml")
    assert {"throttled_to_dead_letters", "dead_letters"} <= {one.kind for one in ll.check("app.toml").findings}


def test_a_scenario_hides_no_fault_and_a_refused_setting_is_a_finding_there_too():
    path = written(worker(event="BatchSize: 11", queue="VisibilityTimeout: 5"))
    saved(Path(), WORKLOAD + "trigger.visibility_timeout_s = 500", "app.toml")
    assert acted_on(found := ll.check("app.toml")) == [("refused", "problem")] * 2
    assert "overrides trigger.visibility_timeout_s" in found.to_dict()["notes"][-1]
    with pytest.raises(ll.InputError, match=f"template.yaml:{line_of(path, 'BatchSize')}: .*batch_size"):
        ll.load_scenario("app.toml")


def test_the_hook_and_the_workflow():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    names = ["a/template.yaml", "cdk.out/S.template.json", "main.tf", "package.json"]
    assert [name for name in names if re.search(hook["files"], name)] == names[:3]
    assert command(*hook["entry"].split()[1:], written(stream(), "a.yaml"), written(worker())).exit_code == 1

    steps = yaml.safe_load((ROOT / "book/examples/check-workflow.yml").read_text())["jobs"]["check"]["steps"]
    (script,) = (step["run"] for step in steps if "lambdalab check" in step.get("run", ""))
    commit = "git add template.yaml && git -c user.name=a -c user.email=a@example.invalid commit -qm a"
    written(worker("MemorySize: 64"))
    subprocess.run(f"git init -q && {commit}", shell=True, check=True)
    written(worker("MemorySize: 64", timeout=20))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CHECKED": "template.yaml", "RUNNER_TEMP": "temp"}
    done = subprocess.run(["bash", "-ec", f"{commit}\n{script}"], env=environment, capture_output=True, text=True)
    assert (done.returncode, "Already there before" in done.stdout, Path("lambdalab.sarif").exists()) == (0, True, True)
