"""An application with one of everything, and a secret in every place that can hold one.

Orders takes an HTTP API's requests and sends each to the queue Placed. Payments reads that queue and writes to a table.
Those are a stack. The functions named `extra-…` and their triggers are outside any stack.
"""

import json
import time

import boto3

from tests.collect.mock_aws import ACCOUNT, REGION

SECRET = "hunter2"
NOW_S = int(time.time())
START_S = NOW_S // 3600 * 3600 - 3 * 3600
_TRUST = {
    "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}}]
}
_TRUST["Version"] = "2012-10-17"


def arn(service, name):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{name}"


def _policy(*statements):
    allowed = [{"Effect": "Allow", "Action": action, "Resource": resource} for action, resource in statements]
    return {"Version": "2012-10-17", "Statement": allowed}


def _resource(kind, **properties):
    return {"Type": f"AWS::{kind}", "Properties": properties}


def _stack():
    def function(name, variables, **settings):
        return _resource(
            "Lambda::Function",
            FunctionName=f"shop-{name.lower()}",
            Role={"Fn::GetAtt": [f"{name}Role", "Arn"]},
            Code={"ZipFile": f"password = '{SECRET}'"},
            Handler=f"{SECRET}.handler",
            Runtime="python3.13",
            Description=SECRET,
            Environment={"Variables": {"PASSWORD": {"Ref": "Password"}, f"{SECRET}_name": "x", **variables}},
            Tags=[{"Key": "token", "Value": SECRET}],
            **settings,
        )

    def role(name, *statements):
        policies = [{"PolicyName": SECRET, "PolicyDocument": json.dumps(_policy(*statements))}]
        return _resource("IAM::Role", RoleName=name, AssumeRolePolicyDocument=_TRUST, Policies=policies)

    placed = arn("sqs", "shop-placed")
    return {
        "Parameters": {"Password": {"Type": "String", "Default": SECRET}},
        "Resources": {
            "Failed": _resource("SQS::Queue", QueueName="shop-failed"),
            "Placed": _resource("SQS::Queue", QueueName="shop-placed", VisibilityTimeout=90),
            "Receipts": _resource(
                "DynamoDB::Table",
                TableName="shop-receipts",
                BillingMode="PAY_PER_REQUEST",
                KeySchema=[{"AttributeName": SECRET, "KeyType": "HASH"}],
                AttributeDefinitions=[{"AttributeName": SECRET, "AttributeType": "S"}],
            ),
            "OrdersRole": role(
                "orders", ("sqs:SendMessage", placed), ("ssm:GetParameter", arn("ssm", f"parameter/{SECRET}"))
            ),
            "PaymentsRole": role(
                "payments", ("sqs:ReceiveMessage", placed), ("dynamodb:PutItem", arn("dynamodb", "table/shop-*"))
            ),
            "Orders": function("Orders", {"QUEUE": {"Ref": "Placed"}}, MemorySize=512, Timeout=10),
            "Payments": function("Payments", {"TABLE": {"Ref": "Receipts"}}, MemorySize=256, Timeout=15),
        },
    }


def deploy():
    session = boto3.Session()
    session.client("cloudformation").create_stack(StackName="shop", TemplateBody=json.dumps(_stack()))
    functions, queues, gateway = session.client("lambda"), session.client("sqs"), session.client("apigatewayv2")
    redrive = json.dumps({"deadLetterTargetArn": arn("sqs", "shop-failed"), "maxReceiveCount": 4})
    queues.set_queue_attributes(
        QueueUrl=queues.get_queue_url(QueueName="shop-placed")["QueueUrl"], Attributes={"RedrivePolicy": redrive}
    )
    functions.create_event_source_mapping(
        FunctionName="shop-payments",
        EventSourceArn=arn("sqs", "shop-placed"),
        BatchSize=1,
        ScalingConfig={"MaximumConcurrency": 5},
    )
    functions.put_function_concurrency(FunctionName="shop-payments", ReservedConcurrentExecutions=20)
    api = {"ApiId": gateway.create_api(Name="Storefront", ProtocolType="HTTP", Description=SECRET)["ApiId"]}
    integration = gateway.create_integration(
        IntegrationType="AWS_PROXY",
        IntegrationUri=arn("lambda", "function:shop-orders"),
        TimeoutInMillis=20_000,
        RequestParameters={"append:header.key": SECRET},
        **api,
    )
    gateway.create_integration(IntegrationType="HTTP_PROXY", IntegrationUri=f"https://example.com/{SECRET}", **api)
    gateway.create_route(RouteKey="POST /orders", Target=f"integrations/{integration['IntegrationId']}", **api)
    throttle = {"ThrottlingRateLimit": 500, "ThrottlingBurstLimit": 1000}
    gateway.create_stage(StageName="prod", DefaultRouteSettings=throttle, StageVariables={"key": SECRET}, **api)
    _permit(functions, "shop-orders", "apigateway", arn("execute-api", f"{api['ApiId']}/*/*/orders"))
    _deploy_extras(session)


def _permit(functions, name, service, source):
    functions.add_permission(
        FunctionName=name,
        StatementId=f"{SECRET}{service}",
        Action="lambda:InvokeFunction",
        Principal=f"{service}.amazonaws.com",
        SourceArn=source,
    )


def _deploy_extras(session):
    functions, iam = session.client("lambda"), session.client("iam")
    role = iam.create_role(RoleName="extra", Path="/team/", AssumeRolePolicyDocument=json.dumps(_TRUST))["Role"]["Arn"]
    document = _policy((["dynamodb:*", "kms:Decrypt"], "*"), ("sns:Publish", arn("sns", "news")))
    document["Statement"][1]["Condition"] = {"StringEquals": {"sts:ExternalId": SECRET}}
    managed = iam.create_policy(PolicyName="extra", PolicyDocument=json.dumps(document))["Policy"]["Arn"]
    iam.attach_role_policy(RoleName="extra", PolicyArn=managed)
    for name in ("rest", "topic", "rule", "bucket", "stream", "nightly", "task"):
        variables = {"CONFIG": json.dumps({"table": "sessions", "key": SECRET})} if name == "rest" else {}
        functions.create_function(
            FunctionName=f"extra-{name}",
            Role=role,
            Runtime="nodejs22.x",
            Handler="index.handler",
            Code={"ZipFile": SECRET.encode()},
            Environment={"Variables": variables},
        )
    function = {name: arn("lambda", f"function:extra-{name}") for name in ("rest", "topic", "rule", "bucket", "task")}
    for name in ("sessions", "unrelated"):
        session.client("dynamodb").create_table(
            TableName=name,
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
            ProvisionedThroughput={"ReadCapacityUnits": 7, "WriteCapacityUnits": 9},
        )

    gateway = session.client("apigateway")
    api = gateway.create_rest_api(name="Admin", endpointConfiguration={"types": ["REGIONAL"]})
    route = {"restApiId": api["id"], "httpMethod": "GET"}
    route["resourceId"] = gateway.create_resource(restApiId=api["id"], parentId=api["rootResourceId"], pathPart="a")[
        "id"
    ]
    uri = f"arn:aws:apigateway:{REGION}:lambda:path/2015-03-31/functions/{function['rest']}/invocations"
    gateway.put_method(authorizationType="NONE", **route)
    gateway.put_integration(
        type="AWS",
        integrationHttpMethod="POST",
        uri=uri,
        timeoutInMillis=50_000,
        requestTemplates={"application/json": SECRET},
        **route,
    )
    gateway.create_deployment(restApiId=api["id"], stageName="prod", variables={"key": SECRET})
    limit = {"op": "replace", "path": "/*/*/throttling/rateLimit", "value": "50"}
    gateway.update_stage(restApiId=api["id"], stageName="prod", patchOperations=[limit])
    _permit(functions, "extra-rest", "apigateway", arn("execute-api", f"{api['id']}/*"))

    topics = session.client("sns")
    topic = topics.create_topic(Name="news")["TopicArn"]
    only = {"FilterPolicy": json.dumps({"key": [SECRET]})}
    topics.subscribe(TopicArn=topic, Protocol="lambda", Endpoint=function["topic"], Attributes=only)
    topics.subscribe(TopicArn=topic, Protocol="email", Endpoint=f"{SECRET}@example.com")
    _permit(functions, "extra-topic", "sns", topic)
    functions.put_function_event_invoke_config(
        FunctionName="extra-topic",
        MaximumRetryAttempts=1,
        DestinationConfig={"OnFailure": {"Destination": arn("sqs", "shop-failed")}},
    )

    events = session.client("events")
    events.create_event_bus(Name="company")
    pattern = json.dumps({"source": [SECRET], "detail": {"key": [SECRET]}})
    rule = events.put_rule(Name="audit", EventBusName="company", EventPattern=pattern)["RuleArn"]
    target = {"Id": SECRET, "Arn": function["rule"], "Input": json.dumps(SECRET)}
    events.put_targets(Rule="audit", EventBusName="company", Targets=[target])
    _permit(functions, "extra-rule", "events", rule)

    buckets = session.client("s3")
    buckets.create_bucket(Bucket="uploads", CreateBucketConfiguration={"LocationConstraint": REGION})
    notification = {"LambdaFunctionArn": function["bucket"], "Events": ["s3:ObjectCreated:*"], "Id": SECRET}
    notification["Filter"] = {"Key": {"FilterRules": [{"Name": "prefix", "Value": SECRET}]}}
    buckets.put_bucket_notification_configuration(
        Bucket="uploads", NotificationConfiguration={"LambdaFunctionConfigurations": [notification]}
    )
    _permit(functions, "extra-bucket", "s3", "arn:aws:s3:::uploads")

    session.client("kinesis").create_stream(StreamName="clicks", ShardCount=3)
    functions.create_event_source_mapping(
        FunctionName="extra-stream",
        EventSourceArn=arn("kinesis", "stream/clicks"),
        StartingPosition="LATEST",
        BatchSize=200,
        FilterCriteria={"Filters": [{"Pattern": json.dumps({"data": [SECRET]})}]},
    )
    session.client("scheduler").create_schedule(
        Name="nightly",
        ScheduleExpression="cron(0 2 * * ? *)",
        FlexibleTimeWindow={"Mode": "OFF"},
        Target={"Arn": arn("lambda", "function:extra-nightly"), "RoleArn": role, "Input": SECRET},
    )

    task = {"Type": "Task", "Resource": "arn:aws:states:::lambda:invoke", "End": True, "Comment": SECRET}
    task["Parameters"] = {"FunctionName": function["task"], "Payload": {"key": SECRET}}
    task["Retry"] = [{"ErrorEquals": ["States.ALL"], "MaxAttempts": 2, "Comment": SECRET}]
    states = {
        "Fill": {"Type": "Pass", "Result": SECRET, "Assign": {"key": SECRET}, "Next": "Choose"},
        "Choose": {
            "Type": "Choice",
            "Choices": [{"Variable": "$.key", "StringEquals": SECRET, "Next": "Each"}],
            "Default": "Check",
        },
        "Check": {
            "Type": "Map",
            "ItemReader": {"Parameters": {"Key": SECRET}, "ReaderConfig": {"MaxItems": 7, "CSVHeaders": [SECRET]}},
            "ItemProcessor": {
                "ProcessorConfig": {"Mode": "DISTRIBUTED", "ExecutionType": "STANDARD"},
                "StartAt": "Refuse",
                "States": {"Refuse": {"Type": "Fail", "Error": "OutOfStock"}},
            },
            "Catch": [{"ErrorEquals": ["OutOfStock"], "Next": "Stop"}],
            "End": True,
        },
        "Each": {
            "Type": "Map",
            "MaxConcurrency": 4,
            "ItemSelector": {"key": SECRET},
            "Items": [SECRET] * 3,
            "ItemProcessor": {"StartAt": "Row", "States": {"Row": task}},
            "End": True,
        },
        "Stop": {"Type": "Fail", "Error": SECRET, "Cause": SECRET},
    }
    workflows = session.client("stepfunctions")
    for name, own in (("Import", states), ("Unrelated", {"Fill": {"Type": "Succeed"}})):
        definition = json.dumps({"StartAt": "Fill", "Comment": SECRET, "States": own})
        workflows.create_state_machine(name=name, definition=definition, roleArn=role)

    scaling = session.client("application-autoscaling")
    scaled = {"ServiceNamespace": "dynamodb", "ResourceId": "table/sessions"}
    scaled["ScalableDimension"] = "dynamodb:table:WriteCapacityUnits"
    scaling.register_scalable_target(MinCapacity=9, MaxCapacity=90, **scaled)
    tracking = {"TargetValue": 70, "PredefinedMetricSpecification": {"PredefinedMetricType": "DynamoDBWrite"}}
    scaling.put_scaling_policy(
        PolicyName=SECRET,
        PolicyType="TargetTrackingScaling",
        TargetTrackingScalingPolicyConfiguration=tracking,
        **scaled,
    )
