"""Every trigger of a function, what stands in front of it, and who sends to whom."""

import cProfile
import pstats
from pathlib import Path

import pytest

import lambdalab as ll
from lambdalab.advice.assessment import Assessment
from lambdalab.scenario_file.load_save import ScenarioFile
from lambdalab.templates.reading import read_template
from lambdalab.templates.wording import spelt
from tests.templates.stacks import sam, saved

pytestmark = pytest.mark.usefixtures("here")


def function(name, more):
    return f"\n{name}: {{Type: AWS::Serverless::Function, Properties: {{{more}}}}}"


def links(path):
    functions = read_template(path).functions
    return [(name, link.to, link.filtered) for name, one in functions.items() for link in one.links]


EVENTS = """Orders: {Type: SQS, Properties: {Queue: !GetAtt Jobs.Arn, BatchSize: 1}},
  Get: {Type: HttpApi, Properties: {Path: /a, Method: get}}, Put: {Type: HttpApi, Properties: {Path: /a, Method: put}},
  Tick: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}"""
SEVERAL = sam(function("Worker", f"Events: {{{EVENTS}}}") + "\nJobs: {Type: AWS::SQS::Queue}")
STEADY = 'traffic = { kind = "steady", rate_per_s = 1 }'


def loaded(text, template):
    saved(Path(), template)
    return ll.load_scenario(saved(Path(), f'template = "template.yaml"\nhorizon_s = 120\n{text}', "app.toml"))


def requests(scenario):
    return ll.simulate(scenario, seed=0).sources()["requests"].to_dict()


def test_every_trigger_is_a_source_and_one_with_no_traffic_is_unknown():
    scenario = loaded(f"[functions.Worker]\nduration_s = 0.1\n{STEADY}", SEVERAL)
    assert scenario.functions["Worker"].unknown == ("init_s", "sources.Get.traffic")
    assert requests(scenario) == {"Worker": 120, "Worker.Get": 0, "Worker.Tick": 2}
    found = ll.check("app.toml")
    assert (found.copes, found.needs) == (None, ["Worker.sources.Get.traffic"])
    assert scenario.replace({found.needs[0]: ll.Steady(rate_per_s=1)}).unread == ()


def test_a_second_trigger_that_aws_refuses_is_a_finding_with_a_fix():
    second = "Late: {Type: SQS, Properties: {Queue: !GetAtt Jobs.Arn, BatchSize: 100}}, Tick:"
    saved(Path(), SEVERAL.replace("Tick:", second))
    for source in ("template.yaml", saved(Path(), 'template = "template.yaml"', "app.toml")):
        (finding,) = (one for one in ll.check(source).findings if one.kind == "refused")
        assert finding.set == {"Worker.sources.Late.trigger.batch_window_s": 1}
        assert "`MaximumBatchingWindowInSeconds: 1` on event Late of Worker" in finding.fix


def test_a_file_can_name_each_source():
    text = f"functions.Worker.duration_s = 0.1\n[functions.Worker.sources]\nOrders.{STEADY}\nGet.{STEADY}"
    assert requests(loaded(text, SEVERAL)) == {"Worker.Orders": 120, "Worker.Get": 120, "Worker.Tick": 2}
    with pytest.raises(ll.InputError, match="did you mean 'Orders'"):
        loaded(text.replace("Orders", "Order"), SEVERAL)
    edit = spelt(read_template("template.yaml"), "Worker.sources.Get.trigger.gateway_timeout_s", 5)
    assert edit.text == "`TimeoutInMillis: 5000` on event Get of Worker"


REST = """
resource "aws_lambda_function" "api" {}
resource "aws_lambda_function" "auth" {}
resource "aws_api_gateway_rest_api" "front" {}
resource "aws_api_gateway_resource" "orders" {
  parent_id = aws_api_gateway_rest_api.front.root_resource_id
  path_part = "orders"
}
resource "aws_api_gateway_authorizer" "token" { authorizer_uri = aws_lambda_function.auth.invoke_arn }
resource "aws_api_gateway_method" "post" {
  rest_api_id   = aws_api_gateway_rest_api.front.id
  resource_id   = aws_api_gateway_resource.orders.id
  http_method   = "POST"
  authorizer_id = aws_api_gateway_authorizer.token.id
}
resource "aws_api_gateway_integration" "post" {
  resource_id = aws_api_gateway_resource.orders.id
  http_method = aws_api_gateway_method.post.http_method
  uri         = aws_lambda_function.api.invoke_arn
}
resource "aws_api_gateway_method_settings" "limit" {
  rest_api_id = aws_api_gateway_rest_api.front.id
  method_path = "orders/POST"
  settings {
    throttling_rate_limit  = 7
    throttling_burst_limit = 3
  }
}
"""
SAM_REST = """
Front:
  Type: AWS::Serverless::Api
  Properties:
    MethodSettings: [{HttpMethod: POST, ResourcePath: /~1orders, ThrottlingRateLimit: 7, ThrottlingBurstLimit: 3}]
    Auth: {DefaultAuthorizer: Token, Authorizers: {Token: {FunctionArn: !GetAtt auth.Arn}}}"""
SAM_REST += function("api", "Events: {A: {Type: Api, Properties: {RestApiId: Front, Path: /orders, Method: post}}}")
SAM_REST += function("auth", "")


@pytest.mark.parametrize(("text", "name"), [(REST, "main.tf"), (sam(SAM_REST), "template.yaml")], ids=["tf", "sam"])
def test_a_routes_throttle_and_authorizer(text, name):
    saved(Path(), text, name)
    file = f'template = "{name}"\nfunctions.auth.duration_s = 0.1\n[functions.api]\nduration_s = 0.1\n{STEADY}\n'
    scenario = ll.load_scenario(saved(Path(), file + "trigger.authorizer.tokens = 5", "app.toml"))
    authorizer, throttle = ll.Authorizer(function="auth", tokens=5), ll.Throttle(rate_per_s=7, burst=3)
    assert scenario.functions["api"].trigger == ll.Sync(gateway="rest", throttle=throttle, authorizer=authorizer)
    assert (scenario.unread, scenario.functions["api"].unknown) == ((), ("init_s",))
    with pytest.warns(ll.SetupWarning, match="auth"):
        scenario = ll.load_scenario(saved(Path(), file.replace("functions.auth.duration_s = 0.1", ""), "app.toml"))
    assert [(limit.name, limit.functions) for limit in scenario.unread] == [("auth", ("api",))]


def test_an_events_route_settings_are_laid_over_its_apis():
    text = "Globals: {HttpApi: {RouteSettings: {$default: {ThrottlingRateLimit: 7, ThrottlingBurstLimit: 1}}}}"
    event = "Events: {A: {Type: HttpApi, Properties: {RouteSettings: {ThrottlingBurstLimit: 3}}}}"
    template = read_template(saved(Path(), sam(function("F", event), text)))
    assert [template.setting(f"F.trigger.throttle.{key}").value for key in ("rate_per_s", "burst")] == [7, 3]


@pytest.mark.parametrize(("rate_per_s", "copes"), [(4, True), (14, None), (30, False)])
def test_two_routes_take_between_one_and_two_times_their_stages_throttle(rate_per_s, copes):
    text = "Globals: {HttpApi: {DefaultRouteSettings: {ThrottlingRateLimit: 10, ThrottlingBurstLimit: 20}}}"
    events = ", ".join(f"{path}: {{Type: HttpApi, Properties: {{Path: /{path}, Method: get}}}}" for path in "ab")
    saved(Path(), sam(function("F", f"Events: {{{events}}}"), text))
    file = 'template = "template.yaml"\n[functions.F]\nduration_s = 0.1\ntraffic = {kind = "steady", rate_per_s = RATE}'
    assessment = Assessment(ll.load_scenario(saved(Path(), file.replace("RATE", str(rate_per_s)), "app.toml")))
    assert assessment.copes is copes
    assert [need.path for need in assessment.needs] == ["F.trigger.routes"] * (copes is None)


def test_a_throttle_that_cannot_be_resolved_is_an_unread_limit():
    path = saved(Path(), sam(SAM_REST.replace("Limit: 7", "Limit: !ImportValue rate")))
    assert [limit.name for limit in read_template(path).unread] == ["Front.ThrottlingRateLimit"]


def test_links_through_a_bucket_and_the_default_bus():
    rule = "Events: {E: {Type: EventBridgeRule, Properties: {Pattern: {source: [SOURCE]}}}}"
    upload = "Events: {E: {Type: S3, Properties: {Bucket: !Ref Files, Events: 's3:ObjectCreated:*'}}}"
    text = function("Writer", "Policies: [S3WritePolicy: {BucketName: !Ref Files}]")
    text += function("Reader", f"Policies: [EventBridgePutEventsPolicy: {{EventBusName: default}}], {upload}")
    text += function("Ours", rule.replace("SOURCE", "shop")) + function("OfAws", rule.replace("SOURCE", "aws.ec2"))
    text += function("OnlyReads", "Policies: [S3ReadPolicy: {BucketName: !Ref Files}]")
    path = saved(Path(), sam(text + "\nFiles: {Type: AWS::S3::Bucket}"))
    assert links(path) == [("Writer", "Reader", False), ("Reader", "Ours", True)]


def test_a_tables_stream_follows_the_writes_that_the_file_states():
    text = function("Writer", "Policies: [DynamoDBWritePolicy: {TableName: !Ref Rows}], Events: {A: {Type: Api}}")
    text += function("Audit", "Events: {E: {Type: DynamoDB, Properties: {Stream: !GetAtt Rows.StreamArn}}}")
    file = "functions.Audit = { duration_s = 0.1, trigger.shards = 1 }\n"
    file += f'[functions.Writer]\n{STEADY}\nsteps = [{{ uses = "Rows", write_units = 1 }}]'
    assert requests(loaded(file, sam(text + "\nRows: {Type: AWS::DynamoDB::Table}"))) == {"Writer": 120, "Audit": 120}


def test_a_workflow_calls_a_function_beside_its_queue():
    flow = "{Definition: {StartAt: A, States: {A: {Type: Task, Resource: !GetAtt Worker.Arn, End: true}}}"
    flow += ", Events: {T: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}}}"
    text = function("Worker", "Events: {Q: {Type: SQS, Properties: {Queue: !GetAtt Jobs.Arn}}}")
    text += f"\nJobs: {{Type: AWS::SQS::Queue}}\nFlow: {{Type: AWS::Serverless::StateMachine, Properties: {flow}}}"
    scenario = loaded(f"[functions.Worker]\nduration_s = 0.1\n{STEADY}", sam(text))
    assert requests(scenario) == {"Worker": 120, "Worker.Flow": 2}


def sharing_a_role(count, variables):
    """Each function reads its own queue, and the one role may send to them all."""
    arns = ", ".join(f"!GetAtt Q{n}.Arn" for n in range(count))
    statement = f"{{Effect: Allow, Action: 'sqs:*', Resource: [{arns}]}}"
    text = (
        f"Role: {{Type: AWS::IAM::Role, Properties: {{Policies: [{{PolicyDocument: {{Statement: [{statement}]}}}}]}}}}"
    )
    for n in range(count):
        named = ", ".join(f"V{one}: !Ref Q{one % count}" for one in variables(n))
        event = f"{{Type: SQS, Properties: {{Queue: !GetAtt Q{n}.Arn}}}}"
        text += function(
            f"F{n}", f"Role: !GetAtt Role.Arn, Environment: {{Variables: {{{named}}}}}, Events: {{E: {event}}}"
        )
        text += f"\nQ{n}: {{Type: AWS::SQS::Queue}}"
    return saved(Path(), sam(text))


def test_a_shared_role_links_only_what_one_functions_variables_name():
    assert links(sharing_a_role(3, lambda n: [])) == []
    assert links(sharing_a_role(3, lambda n: range(3))) == []
    assert links(sharing_a_role(3, lambda n: [n + 1] * (n < 2))) == [("F0", "F1", False), ("F1", "F2", False)]


@pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")
def test_the_work_grows_with_the_functions_and_not_with_their_square():
    def calls(count):
        path = sharing_a_role(count, lambda n: [n + 1])
        with cProfile.Profile() as profile:
            ScenarioFile(None, {}).scenario(read_template(path))
        return pstats.Stats(profile).total_calls

    calls(2)
    assert calls(160) < 4.3 * calls(40)


SMALL_TABLE = "\nItems: {Type: AWS::DynamoDB::Table, Properties: {TableName: items,"
SMALL_TABLE += " ProvisionedThroughput: {WriteCapacityUnits: 1}}}"
WORKER = function("Worker", "Events: {E: {Type: SQS, Properties: {Queue: !GetAtt Jobs.Arn}}}")
WORKER += "\nJobs: {Type: AWS::SQS::Queue}"
NAMES_BOTH = "Environment: {Variables: {TABLE: !Ref Items, QUEUE: !Ref Jobs}}"


def statement(effect, action, resource):
    return f"{{Statement: [{{Effect: {effect}, Action: '{action}', Resource: {resource}}}]}}"


@pytest.mark.parametrize(
    ("properties", "limits"),
    [
        (f"Role: 'arn:aws:iam::1:role/shared', {NAMES_BOTH}", {"Items", "Api.steps"}),
        (f"Policies: [!ImportValue policy], {NAMES_BOTH}", {"Items", "Api.steps"}),
        (f"Policies: ['arn:aws:iam::1:policy/ours'], {NAMES_BOTH}", {"Items", "Api.steps"}),
        ("Role: 'arn:aws:iam::1:role/shared'", {"Items"}),
        ("Policies: [AmazonDynamoDBFullAccess]", {"Items"}),
        ("Policies: [AmazonS3FullAccess]", set()),
        ("Policies: [AmazonDynamoDBFullAccess], Environment: {Variables: {TABLE: items}}", {"Items"}),
        (f"""Policies: [{statement("Allow", "dynamodb:PutItem", "'arn:aws:dynamodb:*:*:table/items'")}]""", {"Items"}),
        ("Policies: [DynamoDBCrudPolicy: {TableName: !ImportValue orders}]", {"Api.tables"}),
        (
            f"""Policies: [{statement("Allow", "dynamodb:PutItem", "'arn:aws:dynamodb:*:*:table/shop-*'")}]""",
            {"Items", "Api.tables"},
        ),
        (
            "Policies: ['arn:aws:iam::aws:policy/AWSXrayWriteOnlyAccess'], Environment: {Variables: {Q: !Ref Jobs}}",
            set(),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")
def test_what_a_function_may_use_is_never_left_out_in_silence(properties, limits):
    path = saved(Path(), sam(function("Api", properties) + WORKER + SMALL_TABLE))
    file = f'template = "template.yaml"\n[functions.Api]\nduration_s = 0.1\n{STEADY}\n'
    scenario = ll.load_scenario(saved(Path(), file, "app.toml"))
    assert {limit.name for limit in scenario.unread if "Api" in limit.functions} == limits
    assert links(path) == []
    scenario = ll.load_scenario(saved(Path(), file + "steps = [{sends = 'Worker'}]", "app.toml"))
    assert {limit.name for limit in scenario.unread if "Api" in limit.functions} == limits - {"Api.steps"}


@pytest.mark.parametrize(("action", "linked"), [("sqs:Send*", False), ("sqs:PurgeQueue", True)])
def test_a_deny_takes_a_link_away(action, linked):
    policies = ", ".join(statement(*one, "!GetAtt Jobs.Arn") for one in [("Allow", "sqs:*"), ("Deny", action)])
    path = saved(Path(), sam(function("Api", f"Policies: [{policies}]") + WORKER))
    assert links(path) == [("Api", "Worker", False)] * linked
