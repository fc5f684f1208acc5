"""Event source mappings: queues and streams that Lambda reads."""

from collections.abc import Iterator
from typing import Any

from lambdalab.aws import cfn, limits
from lambdalab.templates.description import DeclaredTrigger, Settings
from lambdalab.templates.properties import malformed, unread_limit
from lambdalab.templates.resources import Property, Refusal, Resource, Target
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Block, Unknown, as_flag, as_list, as_number, doubt_in, text_of

_SERVICES = {cfn.QUEUE: "sqs", cfn.STREAM: "kinesis", cfn.TABLE: "dynamodb"}
_NOUNS = {"sqs": "queue", "kinesis": "stream", "dynamodb": "table"}
_OTHERS = {"msk": "Kafka", "selfmanagedkafka": "Kafka", "mq": "Amazon MQ", "documentdb": "DocumentDB"}
_SIGNS = {"Topics": "msk", "SelfManagedEventSource": "msk", "Queues": "mq", "DocumentDBEventSourceConfig": "documentdb"}
_RECEIVES_IN_A_POLICY = 10
_FAILURES_GO_TO = ("RedrivePolicy", "DeadLetterConfig", cfn.ON_FAILURE)


def polled_triggers(stack: Stack) -> Iterator[DeclaredTrigger]:
    redrives = {stack.find(policy["QueueUrl"], cfn.QUEUE): policy for policy in stack.of("SQS::RedrivePolicy")}
    outside: dict[str, Resource] = {}
    of_failures = set(stack.mentioned([one[path] for one in stack.resources for path in _FAILURES_GO_TO], cfn.QUEUE))
    for mapping in stack.of(cfn.MAPPING):
        if stack.mentioned(mapping["FunctionName"], cfn.CDK_HELPER):
            continue
        target = stack.target(mapping["FunctionName"]) or _stand_in(stack, mapping, outside)
        arn = mapping["EventSourceArn"]
        consumers = stack.mentioned(arn, "Kinesis::StreamConsumer")
        feed = stack.find(consumers[0]["StreamARN"] if consumers else arn, *_SERVICES)
        service = "kinesis" if consumers else _service(mapping, feed)
        source = f"{_NOUNS[service]} {feed.label}" if feed and service in _NOUNS else mapping.label
        enabled = mapping.get("Enabled").read(as_flag, True)
        trigger = DeclaredTrigger(None, source, target, mapping, mapping.doubt, enabled.value, feed=feed)
        trigger.endpoint, trigger.filtered = mapping.get("FunctionName"), mapping.has("FilterCriteria")
        trigger.limits = [unread_limit(one.label, "Enhanced fan-out pushes records", one.place) for one in consumers]
        if service in _OTHERS:
            trigger.source = f"{_OTHERS[service]} ({mapping.label})"
        elif service == "sqs":
            trigger.kind, trigger.settings = "sqs", _of_queue(stack, mapping, feed, redrives)
            trigger.reads_dead_letters = feed in of_failures
            stack.refusals += _refused(stack, trigger, redrives.get(feed, feed) if feed else None)
        elif service:
            trigger.kind, trigger.settings = "stream", _of_stream(mapping, feed, service)
            if feed and feed.type == cfn.TABLE:
                trigger.wiring["trigger.table"] = mapping.get("EventSourceArn").implying(feed.label)
        else:
            trigger.kind = doubt_in(arn) or Unknown("the kind of its source is not known")
        if trigger.settings:
            trigger.settings = {f"trigger.{key}": one for key, one in (trigger.settings | {"enabled": enabled}).items()}
        yield trigger


def _stand_in(stack: Stack, mapping: Resource, made: dict[str, Resource]) -> Target:
    """A function with unknown settings, for a mapping whose own is elsewhere. The mapping can still be at fault."""
    modules = stack.mentioned(mapping["FunctionName"], cfn.REMOTE_MODULE)
    name = modules[0].label if modules else f"the function of {mapping.label}"
    unknown = doubt_in(mapping["FunctionName"]) or Unknown("the function is not in the template")
    if name not in made:
        body = Block(mapping.place)
        body.rest = Unknown(unknown.reason)
        made[name] = mapping.part(name, cfn.FUNCTION, body)
    return Target(made[name], Unknown(unknown.reason))


def _refused(stack: Stack, trigger: DeclaredTrigger, redrive: Resource | None) -> Iterator[Refusal]:
    name, most = trigger.target.function.label, trigger.settings["maximum_concurrency"]
    has_pollers = trigger.by.has("ProvisionedPollerConfig") and trigger.by.get("ProvisionedPollerConfig").known
    if most.stated and most.known and has_pollers:
        why = "A mapping cannot have both provisioned pollers and a maximum concurrency."
        yield Refusal(name, most, why, "Remove one.", "trigger.maximum_concurrency")
    if redrive and (dead := stack.find(redrive["RedrivePolicy.deadLetterTargetArn"], cfn.QUEUE)):
        fifo, own = dead.get("FifoQueue").read(as_flag, False), trigger.settings["fifo"]
        if fifo.known and own.known and fifo.value != own.value:
            kind = "FIFO" if own.value else "standard"
            why = f"The dead-letter queue of a {kind} queue must be a {kind} queue too, and {dead.label} is not."
            yield Refusal(name, fifo, why, f"Make {dead.label} a {kind} queue.", "trigger.fifo")
        yield from malformed(name, "trigger.fifo", fifo)


def _service(mapping: Resource, feed: Resource | None) -> str | None:
    if feed:
        return _SERVICES[feed.type]
    if "Service" in mapping.implied:
        return mapping["Service"]
    arn = text_of(mapping["EventSourceArn"])
    told = [service for key, service in _SIGNS.items() if mapping[key] and mapping.get(key).known]
    told += [service for service in _NOUNS if f":{service}:" in arn or f"data.aws_{service}_" in arn]
    if told or not mapping.get("StartingPosition").known:
        return next(iter(told), None)
    return "stream" if mapping["StartingPosition"] else "sqs"  # a stream needs one, and a queue refuses it


def _of_batches(mapping: Resource, default_size: int) -> Settings:
    def partial(types: Any) -> bool | Unknown:
        return "ReportBatchItemFailures" in as_list(types) or doubt_in(*as_list(types)) or False

    return {
        "batch_size": mapping.get("BatchSize").read(as_number, default_size),
        "batch_window_s": mapping.get("MaximumBatchingWindowInSeconds").read(as_number, 0),
        "partial_responses": mapping.get("FunctionResponseTypes").read(partial, False),
    }


def _elsewhere(mapping: Resource, noun: str) -> Property:
    source = mapping.get("EventSourceArn")
    return source.implying(Unknown(f"the {noun} is not in the template" if source.known else source.value.reason))


def _of_queue(
    stack: Stack, mapping: Resource, queue: Resource | None, redrives: dict[Resource | None, Resource]
) -> Settings:
    settings = _of_batches(mapping, limits.SQS_BATCH_SIZE)
    settings["maximum_concurrency"] = mapping.get("ScalingConfig.MaximumConcurrency").read(as_number)
    if queue is None:
        keys = ("visibility_timeout_s", "retention_s", "max_receive_count", "fifo_groups")
        settings |= dict.fromkeys(keys, _elsewhere(mapping, "queue"))
        named_fifo = text_of(mapping["EventSourceArn"]).endswith(".fifo")
        return settings | ({"fifo": mapping.get("EventSourceArn").implying(True)} if named_fifo else {})
    policy = redrives.get(queue, queue)
    receives = policy.get("RedrivePolicy.maxReceiveCount")
    receives = receives.read(as_number, _RECEIVES_IN_A_POLICY if policy["RedrivePolicy"] else None)
    if policy is not queue and policy.doubt != queue.doubt:
        receives = receives.holding(policy.doubt or receives.value)
    elif None in redrives and not receives.stated:
        receives = receives.holding(Unknown(f"the queue of {redrives[None].label} is not known"))
    topic = stack.find(queue["Topic"], cfn.TOPIC)
    fifo = (topic.get("FifoTopic") if topic else queue.get("FifoQueue")).read(as_flag, False)
    groups = Unknown("no template gives the number of message groups") if fifo.value is True else fifo.value or None
    if policy.has("RedrivePolicy"):
        address = policy.get("RedrivePolicy.deadLetterTargetArn")
        unseen = address.implying(Unknown("the dead-letter queue is not in the template"))
        dead = stack.find(address.value, cfn.QUEUE)
        kept = dead.get("MessageRetentionPeriod").read(as_number, limits.SQS_RETENTION_S) if dead else unseen
        settings["dead_letter_retention_s"] = kept
    if fifo.value is True:
        limit = queue.get("FifoThroughputLimit")
        settings["high_throughput"] = limit.read(lambda by: doubt_in(by) or by == "perMessageGroupId", False)
    return settings | {
        "visibility_timeout_s": queue.get("VisibilityTimeout").read(as_number, limits.SQS_VISIBILITY_S),
        "retention_s": queue.get("MessageRetentionPeriod").read(as_number, limits.SQS_RETENTION_S),
        "delay_s": queue.get("DelaySeconds").read(as_number, 0),
        "max_receive_count": receives,
        "fifo": fifo,
        "fifo_groups": fifo.implying(groups),
    }


def _of_stream(mapping: Resource, stream: Resource | None, service: str) -> Settings:
    def capped(value: Any) -> float | Unknown | None:
        return None if (number := as_number(value)) == -1 else number

    settings = _of_batches(mapping, limits.STREAM_BATCH_SIZE) | {
        "parallelization_factor": mapping.get("ParallelizationFactor").read(as_number, 1),
        "max_retries": mapping.get("MaximumRetryAttempts").read(capped),
        "max_age_s": mapping.get("MaximumRecordAgeInSeconds").read(capped),
        "bisect": mapping.get("BisectBatchOnFunctionError").read(as_flag, False),
        "on_failure": mapping.get(cfn.ON_FAILURE).read(lambda _: "destination", "drop"),
    }
    if service == "dynamodb":
        source = mapping.get("EventSourceArn")
        return settings | {
            "shards": source.implying(Unknown("DynamoDB sets the number of shards")),
            "retention_s": source.implying(limits.STREAM_RETENTION_S),
            "poll_s": source.implying(limits.TABLE_STREAM_POLL_S),
        }
    if stream is None:
        return settings | dict.fromkeys(("shards", "retention_s"), _elsewhere(mapping, "stream"))
    hours = stream.get("RetentionPeriodHours").read(as_number)
    shards = stream.get("ShardCount").read(as_number)
    if shards.value is None:
        shards = shards.implying(Unknown("an on-demand stream sets its own shards"))
    return settings | {
        "shards": shards,
        "retention_s": hours.read(lambda count: count * 3_600, limits.STREAM_RETENTION_S),
    }
