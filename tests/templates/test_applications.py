"""An application that is more than one file: a CDK assembly, several templates, includes and samconfig.toml."""

import json
import shutil
from pathlib import Path

import pytest

import lambdalab as ll
from lambdalab.templates.deployed_names import match_names
from lambdalab.templates.reading import read_template
from lambdalab.templates.wording import spelt
from tests.templates.stacks import command, line_of, sam, saved, values, worker

pytestmark = pytest.mark.usefixtures("here")

CDK = Path(__file__).with_name("cdk")
NAMES = [f"Prod/Shop/{name}" for name in ("Api", "Auth", "Resize", "Seed", "Workers/Worker", "Workers/Store")]
WORKER = "Prod/Shop/Workers/Worker"


@pytest.fixture
def app(here):
    shutil.copytree(CDK, Path(), dirs_exist_ok=True)


@pytest.mark.usefixtures("app")
@pytest.mark.parametrize("given", [".", "cdk.out", "cdk.out/manifest.json", "templates", "no path metadata"])
def test_an_assembly_is_one_application_without_the_cdks_helpers(given):
    files = sorted(Path("cdk.out").rglob("*.template.json"))
    for file in files if given == "no path metadata" else ():
        document = json.loads(file.read_text())
        document["Resources"] = {name: one | {"Metadata": {}} for name, one in document["Resources"].items()}
        file.write_text(json.dumps(document))
    template = read_template({"templates": files, "no path metadata": "cdk.out"}.get(given, given))
    assert list(template.functions) == NAMES
    assert [trigger.source for function in template.functions.values() for trigger in function.triggers] == [
        "a REST API (Prod/Shop/Front/Default/POST)",
        "an API, as its authorizer (Prod/Shop/Token)",
        "bucket Prod/Shop/Uploads",
        "the CDK's provider Prod/Shop/Seeder/framework-onEvent",
        "queue Prod/Data/Jobs",
        "the workflow Prod/Shop/Import",
    ]
    assert [link.to for link in template.functions["Prod/Shop/Api"].links] == [WORKER, "Prod/Shop/Resize"]
    assert [(limit.name, limit.functions) for limit in template.unread] == [("Prod/Data/Orders", ("Prod/Shop/Api",))]


@pytest.mark.usefixtures("app")
def test_a_fault_between_two_stacks_is_found_at_the_line_of_the_construct():
    (finding,) = (one for one in ll.check("cdk.out").findings if one.kind == "refused")
    assert (finding.function, finding.file) == (WORKER, "app.js")
    assert finding.line == line_of(Path("app.js"), "new sqs.Queue")
    assert "`visibilityTimeout: Duration.seconds(1800)` on Prod/Data/Jobs" in finding.fix


@pytest.mark.usefixtures("app")
@pytest.mark.parametrize(
    ("path", "value", "text"),
    [
        (f"{WORKER}.memory_mb", 512, f"`memorySize: 512` on {WORKER}"),
        (f"{WORKER}.architecture", "arm64", "`architecture: Architecture.ARM_64` on"),
        (f"{WORKER}.trigger.maximum_concurrency", 5, f"`maxConcurrency: 5` on {WORKER}/SqsEventSource"),
        (f"{WORKER}.trigger.partial_responses", True, "`reportBatchItemFailures: true` on"),
        (f"{WORKER}.trigger.max_receive_count", 3, "`deadLetterQueue: { maxReceiveCount: 3 }` on Prod/Data/Jobs"),
        ("Prod/Shop/Resize.trigger.on_failure", "destination", "`deadLetterQueue: QUEUE` on Prod/Shop/Resize"),
        ("dependencies.Prod/Data/Orders.table.write_units", 50, "`writeCapacity: 50` on Prod/Data/Orders"),
        ("apis.Prod/Shop/Front.rate_per_s", 200, "`throttlingRateLimit: 200` on Prod/Shop/Front/DeploymentStage"),
        ("Prod/Shop/Import.states.Each.MaxConcurrency", 20, "`maxConcurrency: 20` on state Each of Prod/Shop/Import"),
    ],
)
def test_fixes_are_the_constructs_props(path, value, text):
    assert spelt(read_template("cdk.out"), path, value).text.startswith(text)


@pytest.mark.usefixtures("app")
def test_an_assemblys_scenario_runs_and_its_logs_are_matched():
    text = f"""
    template = "cdk.out"
    horizon_s = 60
    workflows."Prod/Shop/Import".items = {{ Each = 10 }}
    [functions]
    "Prod/Shop/Api" = {{ duration_s = 0.1, traffic = {{ kind = "steady", rate_per_s = 1 }} }}
    "Prod/Shop/Auth".duration_s = 0.1
    "Prod/Shop/Resize".duration_s = 0.1
    "Prod/Shop/Seed".duration_s = 0.1
    "Prod/Shop/Workers/Store".duration_s = 0.1
    "{WORKER}" = {{ duration_s = 0.1, timeout_s = 20 }}
    """
    scenario = ll.load_scenario(saved(Path(), text, "app.toml"))
    assert scenario.functions["Prod/Shop/Api"].unknown == ("init_s", "trigger.authorizer.tokens", "steps")
    totals = ll.simulate(scenario, seed=0).totals()
    assert [totals[name]["requests"] for name in NAMES] == [60, 60, 60, 0, 60, 10]
    template = read_template("cdk.out")
    assert list(match_names(template, ["Prod-Shop-ApiF70053CD-aB3dE6gH9jK2"]).values()) == ["Prod/Shop/Api"]
    assert template.accepted["no_failure_destination", "Prod/Shop/Resize"].reason.startswith("A nightly job")


@pytest.mark.usefixtures("app")
def test_one_of_its_templates_keeps_its_logical_ids_and_a_file_may_still_name_a_helper():
    template = "cdk.out/assembly-Prod/ProdShop82526E42.template.json"
    text = f'template = "{template}"\n[functions.SeederframeworkonEvent9859286A]\n[functions.ApiF70053CD]'
    with pytest.warns(ll.SetupWarning):
        assert "ApiF70053CD" in ll.load_scenario(saved(Path(), text, "app.toml")).functions


DATA = """
Resources:
  Jobs: {Type: AWS::SQS::Queue, Properties: {VisibilityTimeout: 120}}
  Worker: {Type: AWS::Lambda::Function}
Outputs:
  Queue: {Value: !GetAtt Jobs.Arn, Export: {Name: !Sub "${AWS::StackName}-Jobs"}}
"""
READER = "Worker: {Type: AWS::Serverless::Function, Properties: {Events: {E: {Type: SQS, Properties: {Queue: QUEUE}}}}}"


def test_imports_are_resolved_between_templates():
    data, app = saved(Path(), DATA, "data.yaml"), saved(Path(), sam(READER.replace("QUEUE", "!ImportValue prod-Jobs")))
    assert list(read_template([data, app]).functions) == ["data/Worker", "template/Worker"]
    assert values([app, data], "template/Worker")["trigger.visibility_timeout_s"] == 120
    assert values(app, "Worker")["trigger.visibility_timeout_s"].endswith("give that template too")
    twin = saved(Path(), DATA, "twin.yaml")  # either could be the one
    assert values([app, data, twin], "template/Worker")["trigger.visibility_timeout_s"].startswith("?")
    with pytest.warns(ll.SetupWarning):
        scenario = ll.load_scenario(saved(Path(), 'template = ["data.yaml", "template.yaml"]', "app.toml"))
    assert scenario.functions["template/Worker"].trigger.visibility_timeout_s == 120


def test_check_takes_several_templates_as_one_application():
    saved(Path(), DATA, "data.yaml")
    app = sam(READER.replace("QUEUE", "!ImportValue prod-Jobs").replace("{Events", "{Timeout: 20, Events"))
    saved(Path(), app.replace("Timeout: 20", "Timeout: 300"))
    saved(Path(), app, "old/template.yaml")
    assert command("check", "template.yaml").exit_code == 0
    ran = command("check", "data.yaml", "template.yaml", "--json", "--base", "data.yaml", "--base", "old/template.yaml")
    (finding,) = (one for one in json.loads(ran.output)["findings"] if one["level"] == "problem")
    assert (ran.exit_code, finding["kind"], finding["file"], finding["new"]) == (1, "refused", "data.yaml", True)
    with pytest.raises(ll.InputError, match="is a scenario"):
        ll.check(["data.yaml", "app.toml"])


def test_an_output_never_replaces_a_nested_stack():
    saved(Path(), json.dumps({"Resources": {"F": {"Type": "AWS::Lambda::Function"}}}), "inner.json")
    saved(Path(), "Resources: {Inner: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: inner.json}}}")
    with pytest.raises(ll.InputError, match=r"inner\.json"):
        command("check", "template.yaml", "--sarif", "inner.json", "--force")


def test_a_nested_stacks_outputs_reach_its_sibling_and_its_condition_holds():
    saved(Path(), DATA, "stacks/data.yaml")
    saved(Path(), sam(READER.replace("QUEUE", "!Ref Arn"), "Parameters: {Arn: {Type: String}}"), "stacks/app.yaml")
    stacks = """
    App: {Type: AWS::Serverless::Application, Properties: {Location: stacks/app.yaml, Parameters: {Arn: !GetAtt Data.Outputs.Queue}}}
    Data: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: stacks/data.yaml}}
    Unused: {Type: AWS::CloudFormation::Stack, Condition: Never, Properties: {TemplateURL: stacks/data.yaml}}
    """  # noqa: E501
    path = saved(Path(), sam(stacks, "Conditions: {Never: !Equals [a, b]}"))
    template = read_template([path, "stacks/app.yaml"])  # as a hook that is given each changed file would
    assert [name.removeprefix("template/") for name in template.functions] == ["App/Worker", "Data/Worker"]
    assert values(path, "App/Worker")["trigger.visibility_timeout_s"] == 120
    assert Path("stacks/data.yaml") in template.files


@pytest.mark.parametrize(
    "text",
    [
        "Resources: {Again: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: template.yaml}}}",
        "Resources: {Fn::Transform: {Name: AWS::Include, Parameters: {Location: template.yaml}}}",
    ],
)
def test_a_file_that_holds_itself_is_refused(text):
    with pytest.raises(ll.InputError, match="break the loop"):
        read_template(saved(Path(), text))


OPENAPI = """
paths:
  /orders:
    post:
      security: [{token: []}]
      x-amazon-apigateway-integration:
        uri: {"Fn::Sub": "arn:aws:apigateway:x:lambda:path/2015-03-31/functions/${Api.Arn}/invocations"}
        timeoutInMillis: 5000
components:
  securitySchemes:
    token:
      x-amazon-apigateway-authorizer: {authorizerUri: {"Fn::Sub": "${Auth.Arn}"}, authorizerResultTtlInSeconds: 60}
"""
FUNCTIONS = "Api: {Type: AWS::Serverless::Function}\nAuth: {Type: AWS::Serverless::Function}"


@pytest.mark.parametrize(
    "definition",
    [
        "DefinitionUri: api.yaml",
        "DefinitionBody: {Fn::Transform: {Name: AWS::Include, Parameters: {Location: ./api.yaml}}}",
    ],
)
def test_included_resources_and_an_apis_definition_are_read(definition):
    saved(Path(), OPENAPI, "api.yaml")
    saved(Path(), FUNCTIONS, "functions.yaml")
    include = "Fn::Transform: {Name: AWS::Include, Parameters: {Location: functions.yaml}}"
    template = read_template(
        saved(Path(), sam(f"{include}\nFront: {{Type: AWS::Serverless::Api, Properties: {{{definition}}}}}"))
    )
    timeout = template.setting("Api.trigger.gateway_timeout_s")
    assert (timeout.value, timeout.place, template.unread) == (5, ("api.yaml", 8), [])
    assert [template.setting(f"Api.trigger.authorizer.{key}").value for key in ("function", "cache_s")] == ["Auth", 60]


STATES = {
    "StartAt": "Save",
    "States": {
        "Save": {"Type": "Task", "Resource": "${Arn}", "Parameters": {"key": "SECRET"}, "Next": "Check"},
        "Check": {"Type": "Choice", "Choices": [{"Variable": "$.a", "StringEquals": "SECRET", "Next": "Save"}]},
    },
}


def test_a_state_machines_file_is_read_without_its_payloads():
    saved(Path(), json.dumps(STATES), "flow.asl.json")
    flow = "{DefinitionUri: flow.asl.json, DefinitionSubstitutions: {Arn: !GetAtt Api.Arn}}"
    template = read_template(
        saved(Path(), sam(f"{FUNCTIONS}\nFlow: {{Type: AWS::Serverless::StateMachine, Properties: {flow}}}"))
    )
    definition = template.workflows["Flow"].definition
    assert (definition["States"]["Save"]["Resource"], "SECRET" in repr(definition)) == ("Api", False)
    saved(Path(), json.dumps(STATES).replace('"Next": "Check"', '"Next": "Gone"'), "flow.asl.json")
    (limit,) = read_template("template.yaml").unread
    assert (limit.functions, "state 'Save'" in limit.what) == (("Api",), True)


@pytest.mark.parametrize(("consistent", "units"), [("true", 1), ("false", 0.5)])
def test_a_tasks_consistent_read_takes_a_whole_unit(consistent, units):
    parameters = f"{{TableName: !Ref Items, ConsistentRead: {consistent}}}"
    task = f"{{Type: Task, Resource: 'arn:aws:states:::dynamodb:getItem', Parameters: {parameters}, End: true}}"
    definition = f"{{StartAt: Get, States: {{Get: {task}}}}}"
    flow = f"Flow: {{Type: AWS::Serverless::StateMachine, Properties: {{Definition: {definition}}}}}"
    saved(Path(), sam(f"{FUNCTIONS}\nItems: {{Type: AWS::Serverless::SimpleTable}}\n{flow}"))
    file = saved(Path(), "template = 'template.yaml'\nworkflows.Flow.traffic = {kind = 'burst', size = 1}", "a.toml")
    with pytest.warns(ll.SetupWarning):
        (step,) = ll.load_scenario(file).nodes["Flow"].steps
    assert (step.uses, step.read_units) == ("Items", units)


SAMCONFIG = """
version = 0.1
[default.deploy.parameters]
region = "eu-west-1"
parameter_overrides = 'Seconds="20" Note="two words"'
[prod.deploy.parameters]
parameter_overrides = ["ParameterKey=Seconds,ParameterValue=25"]
"""


def test_samconfig_gives_parameters_and_the_command_line_wins():
    path = saved(Path(), sam(worker(timeout="!Ref Seconds"), "Parameters: {Seconds: {Type: Number, Default: 3}}"))
    saved(Path(), SAMCONFIG, "samconfig.toml")
    given = ({}, {"SAM::ConfigEnv": "prod"}, {"Seconds": 9})
    assert [values(path, "Worker", **one)["timeout_s"] for one in given] == [20, 25, 9]
    assert read_template("samconfig.toml").region == "eu-west-1"
    assert values(saved(Path(), path.read_text(), "other.yaml"), "Worker")["timeout_s"] == 3
    with pytest.raises(ll.InputError, match="did you mean 'prod'"):
        read_template(path, {"SAM::ConfigEnv": "prd"})


def test_what_collect_read_of_the_account_and_was_denied():
    denied = "{Resource: Worker, What: Its triggers, Why: lambda:GetPolicy was denied, Part: settings}"
    quotas = "AccountConcurrency: 400, GatewayThrottle: {RateLimit: 2500, BurstLimit: 1250}"
    top = f"Metadata: {{lambdalab: {{Region: eu-south-1, {quotas}, Unread: [{denied}, {{Part: logs}}]}}}}"
    saved(Path(), sam(worker(), top))
    with pytest.warns(ll.SetupWarning):
        scenario = ll.load_scenario(saved(Path(), 'template = "template.yaml"\naccount.concurrency = 500', "app.toml"))
    assert scenario.account == ll.Account(concurrency=500, gateway_rate_per_s=2_500, gateway_burst=1_250)
    assert (scenario.region, [limit.name for limit in scenario.unread]) == ("eu-south-1", ["Worker"])


def test_what_other_applications_reserve_is_not_there_for_this_one():
    top = "Metadata: {lambdalab: {AccountConcurrency: 1000, UnreservedConcurrency: 150}}"
    saved(Path(), sam(worker("ReservedConcurrentExecutions: 50") + "Api: {Type: AWS::Serverless::Function}", top))
    load = "template = 'template.yaml'\nfunctions.Api = {duration_s = 2, traffic = {kind = 'burst', size = 400}}"
    with pytest.warns(ll.SetupWarning):
        scenario = ll.load_scenario(saved(Path(), load, "app.toml"))
    assert (scenario.account.reserved_by_others, scenario.unreserved()) == (800, 150)
    assert ll.simulate(scenario).summary().loc["Api", "throttles"] == 400 - 150
    with pytest.raises(ll.InputError, match=r"raise account\.concurrency to 1001"):
        scenario.replace({"Worker.reserved": 101})


def test_findings_are_accepted_beside_a_resource():
    metadata = "Type: AWS::SQS::Queue\n      Metadata: {lambdalab: {accept: {a_rule: It is idempotent}}}"
    template = read_template(saved(Path(), sam(worker().replace("Type: AWS::SQS::Queue", metadata))))
    assert (template.accepted["a_rule", "Worker"].reason, template.accepted.get(("other", "Worker"))) == (
        "It is idempotent",
        None,
    )
    text = """
    # lambdalab: accept above: A reason
    # Another remark.
    resource "aws_lambda_function" "f" {
      timeout = 3 # lambdalab: accept inside: Another
    }
    resource "aws_lambda_function" "g" {}
    """
    accepted = read_template(saved(Path(), text, "infra/main.tf")).accepted
    assert {key: one.reason for key, one in accepted.items()} == {
        ("above", "f"): "A reason",
        ("inside", "f"): "Another",
    }
    with pytest.raises(ll.InputError, match=r"main\.tf:2: 'above' is accepted with no reason"):
        read_template(saved(Path(), text.replace(": A reason", ""), "infra/main.tf"))


@pytest.mark.parametrize("overrides", ["Seconds=20", "[Seconds=20]", "[{Seconds: 20}]", "{Seconds: 20}"])
def test_samconfig_may_be_yaml(overrides):
    path = saved(Path(), sam(worker(timeout="!Ref Seconds"), "Parameters: {Seconds: {Type: Number, Default: 3}}"))
    saved(Path(), f"default: {{deploy: {{parameters: {{parameter_overrides: {overrides}}}}}}}", "samconfig.yaml")
    assert values(path, "Worker")["timeout_s"] == 20


def test_samconfig_may_take_its_parameters_from_a_file():
    path = saved(Path(), sam(worker(timeout="!Ref Seconds"), "Parameters: {Seconds: {Type: Number, Default: 3}}"))
    saved(Path(), '[default.deploy.parameters]\nparameter_overrides = ["file://prod.yaml"]', "samconfig.toml")
    with pytest.raises(ll.InputError, match=r"prod\.yaml"):
        read_template(path)
    saved(Path(), "[file://prod.yaml, {Seconds: 20}]", "prod.yaml")
    assert values(path, "Worker")["timeout_s"] == 20
