"""What topics, rules, schedules and buckets hand their events to: a function, a queue, a topic or a workflow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lambdalab.aws import cfn
from lambdalab.templates.description import Traffic
from lambdalab.templates.resources import Property, Resource
from lambdalab.templates.schedules import has_passed, scheduled_traffic
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Unknown, as_document, as_flag, as_list, as_mapping, doubt_in, section, text_of

# Each list of a bucket's notifications, and the property that names the receiver. The last is the CDK's spelling.
_NOTIFIED = {
    "LambdaConfigurations": ["Function"],
    "QueueConfigurations": ["Queue", "QueueArn"],
    "TopicConfigurations": ["Topic", "TopicArn"],
    "LambdaFunctionConfigurations": ["LambdaFunctionArn"],
}


class EventDelivery(NamedTuple):
    """Events of `origin`, if that is in the template, go to `endpoint`. `service` is as a permission names it."""

    service: str
    origin: Resource | None
    endpoint: Property
    by: Resource
    filtered: bool = False
    enabled: bool | Unknown = True
    traffic: Traffic | None = None


def deliveries(stack: Stack) -> list[EventDelivery]:
    copies = [(table, table.get("KinesisStreamSpecification.StreamArn")) for table in stack.of(cfn.TABLE)]
    to_streams = [EventDelivery("dynamodb", table, stream, table) for table, stream in copies if stream.stated]
    return [*_of_topics(stack), *_of_rules(stack), *_of_buckets(stack), *to_streams]


def _of_topics(stack: Stack) -> Iterator[EventDelivery]:
    subscriptions: list[tuple[Resource | None, Resource]] = []
    subscriptions += [(topic, one) for topic in stack.of(cfn.TOPIC) for one in topic.each("Subscription")]
    subscriptions += [(stack.find(one["TopicArn"], cfn.TOPIC), one) for one in stack.of(cfn.SUBSCRIPTION)]
    for topic, one in subscriptions:
        yield EventDelivery("sns", topic, one.get("Endpoint"), one, one.has("FilterPolicy"))


def _of_rules(stack: Stack) -> Iterator[EventDelivery]:
    targets = [(rule, one) for rule in stack.of(cfn.RULE) for one in rule.each("Targets")]
    targets += [(stack.find(one["Rule"], cfn.RULE) or one, one) for one in stack.of("Events::Target")]
    targets += [(rule, one) for rule in stack.of(cfn.SCHEDULE) for one in rule.each("Target")]
    for rule, one in targets:
        state = rule.get("State").read(lambda state: doubt_in(state) or state != "DISABLED")
        enabled = rule.get("IsEnabled").read(as_flag, True).value if state.value is None else state.value
        by = replace(rule, doubt=rule.doubt or one.doubt)
        if has_passed(rule["EndDate"]):
            enabled = False
        delivery = EventDelivery("events", None, one.get("Arn"), by, enabled=enabled)
        if rule.has("ScheduleExpression"):
            zone = rule["ScheduleExpressionTimezone"] if rule.has("ScheduleExpressionTimezone") else None
            yield delivery._replace(traffic=scheduled_traffic(rule["ScheduleExpression"], zone))
        else:
            yield delivery._replace(origin=_origin(stack, rule), filtered=True)


def _origin(stack: Stack, rule: Resource) -> Resource | None:
    """The bus on which a function could put a rule's events, or the bucket that they are about."""
    pattern = as_mapping(as_document(rule["EventPattern"]))
    sources = as_list(pattern.get("source"))
    if sources and all(text_of(source).startswith("aws.") for source in sources):  # only AWS can send these
        names = as_list(section(section(pattern, "detail"), "bucket").get("name"))
        return next(filter(None, (stack.find(name, cfn.BUCKET) for name in names)), None)
    return stack.bus(rule["EventBusName"] or "default", rule.environment)


def _of_buckets(stack: Stack) -> Iterator[EventDelivery]:
    for owner in stack.of(cfn.BUCKET, "S3::Notifications", "Custom::S3BucketNotifications"):
        bucket = owner if owner.type == cfn.BUCKET else stack.find(owner["BucketName"], cfn.BUCKET)
        for listing, keys in _NOTIFIED.items():
            for one in owner.each(f"NotificationConfiguration.{listing}"):
                events = [text_of(event) for event in as_list(one["Event"] or one["Events"])]
                filtered = any(map(one.has, ("Filter", "FilterPrefix", "FilterSuffix")))
                filtered |= "s3:ObjectCreated:*" not in events and "s3:ObjectCreated:Put" not in events
                key = next((key for key in keys if one.get(key).stated), keys[0])
                yield EventDelivery("s3", bucket, one.get(key), one, filtered)
