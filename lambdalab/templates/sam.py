"""SAM's shorthand as the resources that it stands for. Each setting keeps its own line and name."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lambdalab.aws import cfn
from lambdalab.templates import resources
from lambdalab.templates.intrinsics import is_intrinsic
from lambdalab.templates.properties import misspelt, unread_limit
from lambdalab.templates.resources import Property, Resource
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Block, as_flag, as_list, as_mapping, doubt_in, reference, section, text_of

FUNCTION = "Serverless::Function"
IMPLICIT_APIS = {"Api": "ServerlessRestApi", "HttpApi": "ServerlessHttpApi"}  # by the type of the event
EVENT_INVOKE_NAMES = {
    "MaximumRetryAttempts": "EventInvokeConfig.MaximumRetryAttempts",
    "MaximumEventAgeInSeconds": "EventInvokeConfig.MaximumEventAgeInSeconds",
    cfn.ON_FAILURE: "EventInvokeConfig.DestinationConfig.OnFailure",
    cfn.ON_SUCCESS: "EventInvokeConfig.DestinationConfig.OnSuccess",
}
_DEFINITION = {"Body": "DefinitionBody", "BodyS3Location": "DefinitionUri"}
# The type that each is read as, and its own names for that type's properties.
_SAME_AS: dict[str, tuple[str, dict[str, str]]] = {
    FUNCTION: (cfn.FUNCTION, {"DeadLetterConfig.TargetArn": "DeadLetterQueue.TargetArn"}),
    "DynamoDB::GlobalTable": (cfn.TABLE, {}),
    "Serverless::SimpleTable": (cfn.TABLE, {}),
    "Serverless::Application": (cfn.NESTED_STACK, {}),
    "Serverless::Api": (cfn.REST_API, _DEFINITION),
    "Serverless::HttpApi": (cfn.HTTP_API, _DEFINITION),
    "Serverless::WebFunction": ("Lambda::WebFunction", {}),
    "Serverless::StateMachine": (
        cfn.WORKFLOW,
        {"StateMachineName": "Name", "StateMachineType": "Type", "DefinitionS3Location": "DefinitionUri"},
    ),
}
_POLLED = {"SQS": "Queue", "Kinesis": "Stream", "DynamoDB": "Stream", "MSK": "Stream", "MQ": "Broker"}
_POLLED |= {"SelfManagedKafka": "KafkaBootstrapServers", "DocumentDB": "Cluster"}
_PRINCIPALS = {"CloudWatchLogs": "logs", "IoTRule": "iot", "Cognito": "cognito-idp", "AlexaSkill": "alexa-appkit"}
_OF_A_QUEUE = ("VisibilityTimeout", "MessageRetentionPeriod", "DelaySeconds", "RedrivePolicy.maxReceiveCount")
_OF_A_MAPPING = ("ScalingConfig.MaximumConcurrency", "MaximumBatchingWindowInSeconds", "FunctionResponseTypes")
_RULES = ("Schedule", "ScheduleV2", "EventBridgeRule", "CloudWatchEvent")
_EVENT_TYPES = (*_POLLED, *_PRINCIPALS, *_RULES, *IMPLICIT_APIS, "SNS", "S3")


def with_implicit_apis(declared: Block) -> Block:
    """A template's resources, and the APIs that SAM adds for events that name none."""
    declared = Block(declared.place).take(declared)
    for entry in list(declared.values()):
        for event in section(section(entry, "Properties"), "Events").values():
            kind = text_of(as_mapping(event).get("Type"))
            names_one = {"RestApiId", "ApiId"} & set(section(event, "Properties"))
            if kind in IMPLICIT_APIS and not names_one and IMPLICIT_APIS[kind] not in declared:
                api = Block(event.place).take({"Type": f"AWS::Serverless::{kind}"})
                declared.put(IMPLICIT_APIS[kind], api, event.place)
    return declared


def with_globals(entry: Block, globals_: dict[str, Any]) -> Any:
    """A resource's properties. Its own values win, mappings merge and lists are joined, but for its architecture."""
    properties = entry.get("Properties") or Block(entry.place)
    shared = globals_.get(entry["Type"].removeprefix("AWS::Serverless::"))
    ignored = as_list(entry.get("IgnoreGlobals"))
    if not isinstance(shared, Block) or "*" in ignored or not isinstance(properties, Block):
        return properties
    shared = Block(shared.place).take(shared)
    for key in list(shared):
        if key in ignored or (key == "Architectures" and key in properties):
            del shared[key]
    return _merged(shared, properties, top=True)


def _merged(shared: Any, own: Any, top: bool = False) -> Any:
    if isinstance(shared, list) and isinstance(own, list):
        return shared + own
    if not all(isinstance(one, Block) and (top or not is_intrinsic(one)) for one in (shared, own)):
        return own
    block = Block(own.place).take(shared).take(own)
    block.update({key: _merged(shared[key], own[key]) for key in own if key in shared})
    return block


def expanded(declared: Resource, stack: Stack) -> Iterator[Resource]:
    """A resource under CloudFormation's type, and then those that its shorthand stands for."""
    type_, renamed = _SAME_AS.get(declared.type, (declared.type, {}))
    shorthand = declared.type.startswith("Serverless::")
    resource = replace(declared, type=type_, renamed=renamed, shorthand=shorthand)
    resource.declared_as = "" if shorthand else declared.type
    stack.refusals += misspelt(resource)
    yield resource
    if declared.type == FUNCTION:
        yield from _parts_of_function(resource)
    if shorthand and type_ in (cfn.FUNCTION, cfn.WORKFLOW):
        yield from _events(resource, stack)


def _invoked(resource: Resource) -> str:
    """What a resource's events invoke."""
    has_alias = resource.type == cfn.FUNCTION and resource.has("AutoPublishAlias")
    return reference(f"{resource.id}.Alias" if has_alias else resource.id)


def _parts_of_function(function: Resource) -> Iterator[Resource]:
    """Its alias, its settings for asynchronous events and its URL."""
    own, target = reference(function.id), _invoked(function)
    if target != own:
        version = replace(
            function, id=f"{function.id}.Version", type=cfn.VERSION, body={}, implied={"FunctionName": own}
        )
        implied = {"FunctionName": own, "Name": function["AutoPublishAlias"], "FunctionVersion": reference(version.id)}
        implied[cfn.PROVISIONED] = function.get(cfn.PROVISIONED)
        yield from (replace(version, id=f"{function.id}.Alias", type=cfn.ALIAS, implied=implied), version)
    elif function.get("ProvisionedConcurrencyConfig").stated:  # which SAM refuses
        yield replace(function, type=cfn.ALIAS, implied={"FunctionName": own, "Name": resources.LATEST})
    if function["EventInvokeConfig"] is not None:
        implied = {"FunctionName": target}
        yield replace(function, type="Lambda::EventInvokeConfig", renamed=EVENT_INVOKE_NAMES, implied=implied)
    if (url := function.get("FunctionUrlConfig")).stated and url.known:
        yield replace(function, type="Lambda::Url", place=url.place, implied={"TargetFunctionArn": target})


def _events(owner: Resource, stack: Stack) -> Iterator[Resource]:
    def leave_out(name: str, what: str, setting: Property) -> None:
        stack.unread.append(unread_limit(f"{owner.label}.{name}", what, setting.place, functions=[owner.label]))

    events = owner.get("Events")
    if events.stated and (not events.known or getattr(events.value, "rest", None)):
        leave_out("Events", f"Some events of {owner.label} cannot be resolved", events)
    for name, event in events.value.items() if isinstance(events.value, Block) else ():
        if isinstance(event, Block) and event.get("Type") in _EVENT_TYPES:
            part = owner.part(f"event {name} of {owner.label}", "", event.get("Properties"), events.value.places[name])
            for resource in _event(replace(part, event=name), event["Type"], _invoked(owner)):
                stack.refusals += [one._replace(function=owner.label) for one in misspelt(resource)]
                yield resource
        elif event is not None:
            leave_out(name, f"The type of the event {name} is not known", owner.get(f"Events.{name}"))


def _event(event: Resource, kind: str, target: str) -> Iterator[Resource]:
    def standing_for(type_: str, renamed: dict[str, str] | None = None, **implied: Any) -> Resource:
        return replace(event, type=type_, renamed=renamed or {}, implied=implied)

    if kind in _POLLED:
        yield standing_for(cfn.MAPPING, {"EventSourceArn": _POLLED[kind]}, FunctionName=target, Service=kind.lower())
    elif kind in IMPLICIT_APIS:
        api = event["RestApiId" if kind == "Api" else "ApiId"] or IMPLICIT_APIS[kind]
        yield standing_for(f"Serverless::{kind}Event", Uri=target, ApiId=event.sibling(api))
    elif kind in _RULES:
        on = as_flag(event["Enabled"]) if event["Enabled"] is not None else True
        state = event["State"] or doubt_in(on) or ("ENABLED" if on else "DISABLED")
        renamed = {"EventPattern": "Pattern"} | ({"ScheduleExpression": "Schedule"} if kind == "Schedule" else {})
        type_ = cfn.SCHEDULE if kind == "ScheduleV2" else cfn.RULE
        yield standing_for(type_, renamed, Targets=[{"Arn": target}], Target={"Arn": target}, State=state)
    elif kind == "S3":
        notification = {"Function": target, "Filter": event["Filter"], "Event": event["Events"]}
        notifications = {"NotificationConfiguration.LambdaConfigurations": notification}
        yield standing_for("S3::Notifications", None, BucketName=event["Bucket"], **notifications)
    elif kind != "SNS":
        yield standing_for(cfn.PERMISSION, FunctionName=target, Principal=_PRINCIPALS[kind])
    elif event["SqsSubscription"] in (None, "false"):
        yield standing_for(cfn.SUBSCRIPTION, {"TopicArn": "Topic"}, Endpoint=target)
    else:
        yield from _through_queue(event, target)


def _through_queue(event: Resource, target: str) -> Iterator[Resource]:
    """An SNS event with a queue between. Of a mapping's settings SAM passes on only the batch size."""

    def only_on(owner: str, keys: tuple[str, ...]) -> dict[str, Property]:
        return {key: Property(None, event.place, key, owner, False) for key in keys}

    arn = event["SqsSubscription.QueueArn"]
    if generated := event["SqsSubscription"] == "true":
        settings = only_on(f"a queue of your own, given in SqsSubscription of {event.label}", _OF_A_QUEUE)
        queue = event.part(f"generated for {event.label}", cfn.QUEUE, {}, Topic=event["Topic"], **settings)
        arn = reference(queue.id)
        yield queue
    yield replace(event, type=cfn.SUBSCRIPTION, renamed={"TopicArn": "Topic"}, implied={"Endpoint": arn})
    settings = only_on(f"an event of the type SQS, in place of {event.label}", _OF_A_MAPPING)
    settings |= {} if generated else {"BatchSize": event.get("SqsSubscription.BatchSize")}
    yield event.part(event.label, cfn.MAPPING, FunctionName=target, EventSourceArn=arn, Service="sqs", **settings)


def connectors(source: Resource, declared: Any) -> Iterator[Resource]:
    """Connectors that are written inside their source."""
    for connector in declared.values() if isinstance(declared, Block) else ():
        if isinstance(connector, Block):
            name, body = f"a connector of {source.label}", connector.get("Properties")
            yield source.part(name, "Serverless::Connector", body, connector.place, **{"Source.Id": source.logical_id})
