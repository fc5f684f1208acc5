"""Services that invoke a function themselves: gateways, topics, rules, schedules, buckets and the like."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lambdalab.aws import cfn, limits
from lambdalab.templates.deliveries import EventDelivery
from lambdalab.templates.description import DeclaredTrigger, Settings
from lambdalab.templates.properties import unread_limit
from lambdalab.templates.resources import Resource, Target, same_version
from lambdalab.templates.sam import EVENT_INVOKE_NAMES
from lambdalab.templates.schedules import shortest_gap_s
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Unknown, as_mapping, as_number, mentioned, reference, text_of

Found = Iterator[tuple[str, DeclaredTrigger]]  # with the service, as a permission names it

# How each service invokes a function. Any other caller may do either.
_KINDS = dict.fromkeys(("s3", "sns", "events", "scheduler", "logs", "iot", "ses", "config", "codecommit"), "async")
_KINDS |= dict.fromkeys(("apigateway", "elasticloadbalancing", "cognito-idp", "appsync", "alexa-appkit"), "sync")
_KINDS |= dict.fromkeys(("bedrock", "lex", "lexv2", "connect", "secretsmanager", "firehose", "edgelambda"), "sync")
_KINDS |= {"lambda.alarms": "async", "transfer": "sync", "appconfig": "sync"}
_DELIVERED_BY = {"sns": "sns", "s3": "s3", "events": "eventbridge", "scheduler": "eventbridge", "lambda": "lambda"}
_CUSTOM = ("Custom::", "CloudFormation::CustomResource")
# Resources that invoke whatever function they name, and their services.
_CALLERS = {
    "AppSync::DataSource": "appsync",
    "CloudFront::Distribution": "edgelambda",
    "Cognito::UserPool": "cognito-idp",
    "ElasticLoadBalancingV2::TargetGroup": "elasticloadbalancing",
    "EventsV2::Subscriber": "eventsv2",
    "KinesisFirehose::DeliveryStream": "firehose",
    "Logs::SubscriptionFilter": "logs",
    "Pipes::Pipe": "pipes",
    "Serverless::GraphQLApi": "appsync",
    "Serverless::WebSocketApi": "apigateway",
}


def pushed_triggers(
    stack: Stack, delivered: list[EventDelivery], others: Found, idle_apis: set[Resource]
) -> list[DeclaredTrigger]:
    """With `others`, those of gateways and workflows. `idle_apis` invoke nothing beyond those."""
    found = [*others, *_delivered(stack, delivered), *_others(stack)]
    found += _permitted(stack, {(service, trigger.target.function) for service, trigger in found}, idle_apis)
    configs = defaultdict(list)
    for config in stack.of("Lambda::EventInvokeConfig"):
        if target := stack.target(config["FunctionName"], config["Qualifier"] or None):
            configs[target.function].append((config, target))
    for service, trigger in found:
        if trigger.kind == "async":
            sender = trigger.by.setting("service", _DELIVERED_BY.get(service, "other"))
            trigger.settings = _asynchronous(trigger.target, configs[trigger.target.function])
            trigger.settings["trigger.service"] = sender.implying(sender.value)
    return [trigger for _, trigger in found]


def trigger_by(by: Resource, kind: str | Unknown | None, source: str, target: Target) -> DeclaredTrigger:
    """With no `kind`, it is the caller's choice."""
    kind = kind or Unknown(f"{by.label} may or may not wait for its answer")
    return DeclaredTrigger(kind, source, target, by, by.doubt)


def named_targets(stack: Stack, caller: Resource) -> Iterator[Target]:
    """Every function that a resource names, other than in its permissions."""
    named = {key: value for key, value in as_mapping(caller.body).items() if key not in ("Policies", "Events")}
    for mention in dict.fromkeys(mentioned(named)):
        if stack.mentioned(value := reference(*mention), cfn.FUNCTION, cfn.ALIAS, cfn.VERSION) and (
            to := stack.target(value)
        ):
            # The text around the reference may add a qualifier.
            yield to._replace(qualifier=Unknown(f"{caller.label} chooses it")) if to.version is None else to


def _permitted(stack: Stack, seen: set[tuple[str, Resource]], idle_apis: set[Resource]) -> Found:
    """A permission stands for a trigger only where the service's own resource was not found."""
    for permission in stack.of(cfn.PERMISSION):
        target = stack.target(permission["FunctionName"], permission["Qualifier"])
        principal = text_of(permission["Principal"])
        service = "lambda.alarms" if principal.startswith("lambda.alarms") else principal.partition(".")[0]
        needless = service in ("sqs", "kinesis", "dynamodb") or "Url" in text_of(permission["Action"])
        needless = needless or permission.has("InvokedViaFunctionUrl")
        needless = needless or not idle_apis.isdisjoint(stack.mentioned(permission["SourceArn"]))
        if target and ("events" if service == "scheduler" else service, target.function) not in seen and not needless:
            caller = service if service in _KINDS else "a direct caller"
            trigger = trigger_by(permission, _KINDS.get(service), f"{caller} ({permission.label})", target)
            if service == "apigateway":
                unread = Unknown("the API's definition was not read")
                trigger.settings["trigger.gateway"] = permission.get("Principal").implying(unread)
                what = "An API that was not read may invoke it, and may have a throttle"
                supply = "Check the API's template together with this one"
                trigger.limits.append(unread_limit(permission.label, what, permission.place, supply))
            trigger.path = stack.mentioned([permission["SourceArn"], permission["UserPool"]])
            yield service, trigger


def _asynchronous(target: Target, configs: list[tuple[Resource, Target]]) -> Settings:
    """Lambda's retries are set for one qualifier, and the dead-letter queue for the whole function."""
    function = target.function
    config = _absent_config(function)
    for declared, own in configs:
        doubt = declared.doubt if declared.doubt != function.doubt else None
        if own.qualifier == target.qualifier and not doubt:
            config = declared
            break
        if same_version(own, target) is not False:
            config = replace(declared, body=doubt or Unknown(f"{declared.label} may be for another qualifier"))
    kept = config.get(cfn.ON_FAILURE).read(lambda _: "destination")
    if kept.value is None:
        kept = function.get("DeadLetterConfig.TargetArn").read(lambda _: "dead-letter-queue", "drop")
    return {
        "trigger.max_retries": config.get("MaximumRetryAttempts").read(as_number, limits.ASYNC_MAX_RETRIES),
        "trigger.max_age_s": config.get("MaximumEventAgeInSeconds").read(as_number, limits.ASYNC_MAX_AGE_S),
        "trigger.on_failure": kept,
    }


def _absent_config(function: Resource) -> Resource:
    """Where a function's settings for asynchronous events would be written. Only the CDK has them on the function."""
    if function.shorthand and function["EventInvokeConfig"] is None:
        return replace(function, renamed=EVENT_INVOKE_NAMES)
    config = replace(function, body={}, implied={})
    if function.terraform:
        return replace(config, id=f"an aws_lambda_function_event_invoke_config for {function.id}")
    return replace(config, name=f"an AWS::Lambda::EventInvokeConfig for {function.label}")


def _delivered(stack: Stack, delivered: list[EventDelivery]) -> Found:
    for one in delivered:
        if target := stack.target(one.endpoint.value):
            noun = {"sns": "topic", "s3": "bucket"}.get(one.service)
            source = f"{noun} {one.origin.label}" if one.origin and noun else one.by.label
            trigger = trigger_by(one.by, "async", source, target)
            trigger.feed, trigger.endpoint, trigger.filtered = one.origin, one.endpoint, one.filtered
            trigger.enabled, trigger.traffic = one.enabled, one.traffic
            if one.traffic is not None:
                trigger.period_s = one.by.get("ScheduleExpression").read(shortest_gap_s)
            yield one.service, trigger


def _others(stack: Stack) -> Found:
    for url in stack.of("Lambda::Url"):
        if target := stack.target(url["TargetFunctionArn"], url["Qualifier"] or None):
            yield "url", trigger_by(url, "sync", "its URL", target)
    for config in stack.of("Lambda::EventInvokeConfig"):
        for value in (config[cfn.ON_SUCCESS], config[cfn.ON_FAILURE]):
            if target := stack.target(value.get("Destination") if isinstance(value, dict) else value):
                yield "lambda", trigger_by(config, "async", f"a destination of {config.label}", target)
    for custom in stack.resources:
        if custom.type.startswith(_CUSTOM) and (target := stack.target(custom["ServiceToken"])):
            source = f"CloudFormation, as it deploys {custom.label}"
            yield "cloudformation", _on_deployment(trigger_by(custom, "async", source, target))
    for helper in stack.of(cfn.CDK_HELPER):
        for target in named_targets(stack, helper):
            yield "lambda", _on_deployment(trigger_by(helper, "sync", f"the CDK's provider {helper.label}", target))
    for caller in stack.of(*_CALLERS):
        service = _CALLERS[caller.type]
        for target in named_targets(stack, caller):
            yield service, trigger_by(caller, _KINDS.get(service) or _kind_chosen_by(caller), caller.label, target)


def _on_deployment(trigger: DeclaredTrigger) -> DeclaredTrigger:
    return replace(trigger, traffic={"kind": "poisson", "rate_per_s": 0})


def _kind_chosen_by(caller: Resource) -> str | None:
    """A pipe waits for a function unless it is told not to."""
    if caller.type != "Pipes::Pipe":
        return None
    chosen = caller["TargetParameters.LambdaFunctionParameters.InvocationType"]
    return {None: "sync", "REQUEST_RESPONSE": "sync", "FIRE_AND_FORGET": "async"}.get(chosen and text_of(chosen))
