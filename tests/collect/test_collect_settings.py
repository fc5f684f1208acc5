"""The template that `collect` writes, as the template reader understands it."""

import gzip
import json

import pytest

import lambdalab as ll
from lambdalab.collect.policy import OPERATIONS, iam_action
from lambdalab.templates.reading import read_template
from lambdalab.templates.values import Unknown
from tests.collect.history import PERIOD
from tests.collect.mock_aws import error, run, template_in
from tests.collect.shop import SECRET, arn

pytestmark = pytest.mark.usefixtures("shop")
SHORT = ["--since", "10m"]


def settings_in(folder):
    functions = read_template(folder / "template.json").functions
    return {name: {key: one.value for key, one in own.settings().items()} for name, own in functions.items()}


@pytest.fixture(scope="module")
def everything(_mock, history, tmp_path_factory):
    """The folder of the stack and the functions outside it, and the calls that made it."""
    folder = tmp_path_factory.mktemp("everything")
    _mock.reset()
    run("collect", "shop", "--prefix", "extra-", *PERIOD, "-o", folder)
    return folder, set(_mock.calls)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("Orders", {"memory_mb": 512, "timeout_s": 10, "reserved": None, "runtime": "python3.13"}),
        ("Orders", {"trigger.kind": "sync", "trigger.gateway": "http", "trigger.gateway_timeout_s": 20}),
        ("Payments", {"reserved": 20, "trigger.batch_size": 1, "trigger.maximum_concurrency": 5}),
        ("Payments", {"trigger.visibility_timeout_s": 90, "trigger.max_receive_count": 4}),
        ("extra-rest", {"trigger.gateway": "rest", "trigger.gateway_timeout_s": 50}),
        ("extra-topic", {"trigger.kind": "async", "trigger.max_retries": 1, "trigger.on_failure": "destination"}),
        ("extra-rule", {"trigger.kind": "async", "trigger.max_retries": 2}),
        ("extra-bucket", {"trigger.kind": "async"}),
        ("extra-nightly", {"trigger.kind": "async"}),
        ("extra-stream", {"trigger.kind": "stream", "trigger.shards": 3, "trigger.batch_size": 200}),
    ],
)
def test_the_reader_gets_what_was_deployed(everything, function, expected):
    assert expected.items() <= settings_in(everything[0])[function].items()


def test_the_account_s_limit_is_recorded_and_nothing_is_unread(everything):
    facts = template_in(everything[0])["Metadata"]["lambdalab"]
    assert (facts["AccountConcurrency"], facts["Region"], facts["Unread"]) == (400, "eu-west-1", [])


def test_the_reader_knows_every_property_and_finds_nothing_that_aws_would_refuse(everything):
    template = read_template(everything[0] / "template.json")
    assert list(template.refusals) == []
    assert [limit.name for limit in template.unread if "not known" in limit.what or "resolved" in limit.what] == []
    assert (template.setting("apis.Admin.rate_per_s").value, template.setting("apis.Storefront.burst").value) == (
        50,
        1000,
    )


def test_a_route_s_own_throttle_and_its_authorizer_reach_the_reader(mock, tmp_path):
    function = arn("lambda", "function:extra-%s")
    uri = f"arn:aws:apigateway:eu-west-1:lambda:path/2015-03-31/functions/{function}/invocations"
    method = {"authorizerId": "x", "methodIntegration": {"type": "AWS_PROXY", "uri": uri % "rest"}}
    mock.answers |= {
        "GetResources": {"items": [{"path": "/orders/{id}", "resourceMethods": {"GET": method}}]},
        "GetAuthorizers": {"items": [{"id": "x", "authorizerUri": uri % "task", "authorizerResultTtlInSeconds": 60}]},
        "GetStages": {
            "item": [{"stageName": "a", "methodSettings": {"~1orders~1{id}/GET": {"throttlingRateLimit": 7}}}]
        },
    }
    run("collect", "--function", "extra-rest", "--function", "extra-task", *SHORT, "-o", tmp_path)
    wiring = read_template(tmp_path / "template.json").functions["extra-rest"].triggers[0].wiring
    keys = ("throttle.rate_per_s", "authorizer.function", "authorizer.cache_s")
    assert [wiring[f"trigger.{key}"].value for key in keys] == [7, "extra-task", 60]


def test_a_workflow_may_invoke_a_function_that_was_not_chosen(mock, tmp_path):
    states = {
        "A": {"Type": "Task", "Resource": arn("lambda", "function:extra-task"), "Next": "B"},
        "B": {"Type": "Task", "Resource": arn("lambda", "function:other"), "End": True},
    }
    mock.answers["DescribeStateMachine"] = {"definition": json.dumps({"StartAt": "A", "States": states})}
    run("collect", "--function", "extra-task", *SHORT, "-o", tmp_path)
    traffic = 'workflows.Import.traffic = { kind = "poisson", rate_per_s = 1 }'
    (tmp_path / "app.toml").write_text(f'template = "template.json"\n{traffic}')
    with pytest.warns(ll.SetupWarning):  # of the workload that no template gives
        scenario = ll.load_scenario(tmp_path / "app.toml")
    assert "workflows.Import.tasks.B" in scenario.missing()


def test_tables_and_workflows_are_found_only_through_the_functions(everything):
    resources = template_in(everything[0])["Resources"]
    assert resources["sessions"]["Properties"]["ProvisionedThroughput"]["WriteCapacityUnits"] == 9
    each = resources["Import"]["Properties"]["Definition"]["States"]["Each"]
    assert each["MaxConcurrency"] == 4
    assert each["ItemProcessor"]["States"]["Row"]["Parameters"] == {"FunctionName": {"Ref": "extra-task"}}
    assert not {"unrelated", "Unrelated"} & set(resources)


def test_a_workflow_keeps_its_counts_of_items_and_the_errors_that_it_catches(everything):
    states = template_in(everything[0])["Resources"]["Import"]["Properties"]["Definition"]["States"]
    assert states["Each"]["Items"] == [0, 1, 2]
    assert states["Check"]["ItemReader"] == {"ReaderConfig": {"MaxItems": 7}}
    assert states["Check"]["ItemProcessor"]["States"]["Refuse"] == {"Type": "Fail", "Error": "OutOfStock"}
    assert states["Stop"] == {"Type": "Fail"}


@pytest.mark.parametrize(
    ("choice", "sender", "receiver"),
    [
        (["shop"], "Orders", "Payments"),
        (["--prefix", "shop-"], "shop-orders", "shop-payments"),
        (
            ["--function", "shop-orders", "--function", arn("lambda", "function:shop-payments")],
            "shop-orders",
            "shop-payments",
        ),
    ],
)
def test_who_sends_to_whom_is_known_however_the_functions_are_chosen(tmp_path, choice, sender, receiver):
    run("collect", *choice, *SHORT, "-o", tmp_path)
    functions = read_template(tmp_path / "template.json").functions
    assert set(functions) == {sender, receiver}
    assert receiver in [link.to for link in functions[sender].links]
    assert sender not in [link.to for link in functions[receiver].links]


def test_no_planted_secret_is_written(everything):
    files = [file for file in everything[0].rglob("*") if file.is_file()]
    assert {"template.json", "metrics.json", "shop-orders.log.gz"} <= {file.name for file in files}
    for file in files:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert SECRET.encode() not in content, file


def test_the_policy_allows_exactly_the_calls_that_are_made(everything):
    calls = everything[1]
    assert calls == {(service, operation) for service, own in OPERATIONS.items() for operation in own}
    assert all(operation.startswith(("Get", "List", "Describe", "Filter")) for _, operation in calls)
    policy = json.loads(run("collect", "--policy"))
    actions = {action for statement in policy["Statement"] for action in statement["Action"]}
    assert actions == {iam_action(*call) for call in calls} - {"sts:GetCallerIdentity"}
    assert "lambda:GetFunction" not in actions  # which would give a link to the code


def test_a_denied_setting_is_unknown_and_loses_nothing_else(mock, tmp_path, collected):
    mock.answers["GetFunctionConcurrency"] = error("AccessDeniedException")
    printed = run("collect", "shop", *SHORT, "-o", tmp_path)
    assert "Unknown, because lambda:GetFunctionConcurrency was denied: the reserved concurrency of Orders, " in printed
    denied, whole = settings_in(tmp_path)["Payments"], settings_in(collected)["Payments"]
    assert isinstance(denied.pop("reserved"), Unknown)
    assert denied == {key: value for key, value in whole.items() if key != "reserved"}
    given = read_template(tmp_path / "template.json", {"PaymentsReservedConcurrentExecutions": "7"})
    assert given.functions["Payments"].settings()["reserved"].value == 7


def test_every_denied_service_is_named_and_none_stops_the_run(mock, tmp_path):
    """Every call but those that find the functions is denied, a few at a time, so that the later ones are reached."""
    needed = {"GetCallerIdentity", "ListStackResources", "ListFunctions", "GetMetricData", "FilterLogEvents"}
    left = {(service, one) for service, own in OPERATIONS.items() for one in own if one not in needed}
    left.remove(("logs", "DescribeLogGroups"))
    while left:
        mock.reset()
        for _, operation in left:
            mock.answers[operation] = error("AccessDenied")
        mock.answers["GetMetricData"] = mock.answers["FilterLogEvents"] = error("InternalFailure")
        printed = run("collect", "shop", "--prefix", "extra-", *SHORT, "-o", tmp_path)
        reached = {call for call in left if call in mock.calls}
        assert reached
        for call in reached:
            assert f"{iam_action(*call)} was denied" in printed
        assert "cloudwatch:GetMetricData failed (InternalFailure)" in printed
        assert SECRET not in printed + (tmp_path / "template.json").read_text()
        assert len(settings_in(tmp_path)) == 9
        left -= reached


def test_an_unread_queue_has_no_default_settings(mock, tmp_path):
    mock.answers["GetQueueAttributes"] = error("ServiceUnavailable")
    run("collect", "shop", *SHORT, "-o", tmp_path)
    assert "Placed" in [limit.name for limit in read_template(tmp_path / "template.json").unread]
    settings = settings_in(tmp_path)["Payments"]
    assert isinstance(settings["trigger.visibility_timeout_s"], Unknown)
    assert settings["trigger.maximum_concurrency"] == 5


def test_an_alias_gives_its_own_version_s_settings_and_its_provisioned_concurrency(mock, tmp_path):
    live = arn("lambda", "function:shop-payments:live")
    mapping = {"UUID": "1", "FunctionArn": live, "EventSourceArn": arn("sqs", "shop-placed"), "State": "Enabled"}
    provisioned = {"FunctionArn": live, "RequestedProvisionedConcurrentExecutions": 3}
    mock.answers |= {
        "ListEventSourceMappings": {"EventSourceMappings": [mapping]},
        "ListAliases": {"Aliases": [{"Name": "live", "FunctionVersion": "4"}]},
        "ListProvisionedConcurrencyConfigs": {"ProvisionedConcurrencyConfigs": [provisioned]},
        "GetPolicy": error("ResourceNotFoundException"),
        "GetFunctionConfiguration": lambda given: {"MemorySize": 2048} if ":live" in given["FunctionName"] else None,
    }
    run("collect", "--function", "shop-payments", *SHORT, "-o", tmp_path)
    assert {"memory_mb": 2048, "provisioned": 3}.items() <= settings_in(tmp_path)["shop-payments"].items()
    series = json.loads((tmp_path / "metrics.json").read_text())["MetricDataResults"]
    use = next(one for one in series if one["MetricName"] == "ProvisionedConcurrencyUtilization")
    assert use["Dimensions"] == {"FunctionName": "shop-payments", "Resource": "shop-payments:live"}


def test_nested_stacks_are_read_and_equal_logical_ids_stay_apart(mock, tmp_path):
    def member(kind, logical, physical):
        return {"ResourceType": f"AWS::{kind}", "LogicalResourceId": logical, "PhysicalResourceId": physical}

    stacks = {
        "outer": [member("Lambda::Function", "Handler", "shop-orders"), member("CloudFormation::Stack", "A", "inner")],
        "inner": [member("Lambda::Function", "Handler", "shop-payments"), member("Pipes::Pipe", "Pipe", "pipe")],
    }
    mock.answers["ListStackResources"] = lambda given: {"StackResourceSummaries": stacks[given["StackName"]]}
    assert "does not read AWS::Pipes::Pipe" in run("collect", "outer", *SHORT, "-o", tmp_path)
    memory = {name: own["memory_mb"] for name, own in settings_in(tmp_path).items()}
    assert memory == {"Handler": 512, "shop-payments": 256}
