"""The queues, topics, streams, tables, rules, schedules and buckets around the functions, and their auto scaling."""

import json
from typing import Any

from lambdalab.aws import cfn
from lambdalab.collect.inventory import WITHHELD, Inventory, ResourceKey, allowed
from lambdalab.collect.permissions import condition_values
from lambdalab.templates.values import as_list

_CAPACITY = (
    "ProvisionedThroughput.ReadCapacityUnits",
    "ProvisionedThroughput.WriteCapacityUnits",
)
_ON_DEMAND_CAPACITY = (
    "OnDemandThroughput.MaxReadRequestUnits",
    "OnDemandThroughput.MaxWriteRequestUnits",
    "WarmThroughput.ReadUnitsPerSecond",
    "WarmThroughput.WriteUnitsPerSecond",
)
_SCALABLE_TARGET = ("ServiceNamespace", "ScalableDimension", "MinCapacity", "MaxCapacity", "SuspendedState")
_SCHEDULED_ACTION = ("Schedule", "Timezone", "StartTime", "EndTime", "ScalableTargetAction")
_TRACKING = (
    "TargetValue",
    "DisableScaleIn",
    "ScaleInCooldown",
    "ScaleOutCooldown",
    "CustomizedMetricSpecification.Statistic",
)
_SCALING_POLICY = (
    "PolicyType",
    "PredictiveScalingPolicyConfiguration.Mode",
    "StepScalingPolicyConfiguration.AdjustmentType",
    *(f"TargetTrackingScalingPolicyConfiguration.{name}" for name in _TRACKING),
)
# For each kind of a bucket's receiver: the list and the ARN as S3 names them, and then as CloudFormation does.
_NOTIFICATIONS = (
    ("LambdaFunctionConfigurations", "LambdaFunctionArn", "LambdaConfigurations", "Function"),
    ("QueueConfigurations", "QueueArn", "QueueConfigurations", "Queue"),
    ("TopicConfigurations", "TopicArn", "TopicConfigurations", "Topic"),
)


def read_queue(inventory: Inventory, key: ResourceKey) -> None:
    url = inventory.aws.call("sqs", "GetQueueUrl", QueueName=key.name)["QueueUrl"]
    live = inventory.aws.call("sqs", "GetQueueAttributes", QueueUrl=url, AttributeNames=["All"])["Attributes"]
    settings = ("VisibilityTimeout", "MessageRetentionPeriod", "DelaySeconds", "FifoQueue", "FifoThroughputLimit")
    properties = {"QueueName": key.name, **allowed(live, *settings)}
    if redrive := json.loads(live.get("RedrivePolicy") or "{}"):
        dead_letters = inventory.link(redrive["deadLetterTargetArn"])
        receives = redrive.get("maxReceiveCount")
        properties["RedrivePolicy"] = {"deadLetterTargetArn": dead_letters, "maxReceiveCount": receives}
    for statement in as_list(json.loads(live.get("Policy") or "{}").get("Statement")):
        for sender in condition_values(statement, "aws:SourceArn"):  # a topic, a rule or a bucket
            inventory.link(sender)
    inventory.add(key, properties)
    inventory.dimensions[key] = {"QueueName": key.name}


def read_topic(inventory: Inventory, key: ResourceKey) -> None:
    """Only subscriptions of functions and queues are kept. Others hold addresses, phone numbers and URLs."""
    aws, subscriptions = inventory.aws, []
    for one in aws.items("sns", "ListSubscriptionsByTopic", "Subscriptions", TopicArn=inventory.arn(key)):
        if one["Protocol"] in ("lambda", "sqs") and one["SubscriptionArn"].startswith("arn:"):
            subscriptions.append({"Protocol": one["Protocol"], "Endpoint": inventory.link(one["Endpoint"])})
            with inventory.reading("A subscription's filter", key):
                live = aws.call("sns", "GetSubscriptionAttributes", SubscriptionArn=one["SubscriptionArn"])
                if json.loads(live["Attributes"].get("FilterPolicy") or "{}"):
                    subscriptions[-1]["FilterPolicy"] = {WITHHELD: [WITHHELD]}
    inventory.add(key, {"TopicName": key.name, "FifoTopic": key.name.endswith(".fifo"), "Subscription": subscriptions})
    inventory.dimensions[key] = {"TopicName": key.name}


def read_stream(inventory: Inventory, key: ResourceKey) -> None:
    live = inventory.aws.call("kinesis", "DescribeStreamSummary", StreamName=key.name)["StreamDescriptionSummary"]
    settings = allowed(live, "RetentionPeriodHours", "StreamModeDetails.StreamMode")
    inventory.add(key, {"Name": key.name, "ShardCount": live["OpenShardCount"], **settings})
    inventory.dimensions[key] = {"StreamName": key.name}


def read_table(inventory: Inventory, key: ResourceKey) -> None:
    live = inventory.aws.call("dynamodb", "DescribeTable", TableName=key.name)["Table"]
    mode = live.get("BillingModeSummary", {}).get("BillingMode", "PROVISIONED")
    capacity = _CAPACITY if mode == "PROVISIONED" else _ON_DEMAND_CAPACITY
    indexes = [allowed(index, "IndexName", *capacity) for index in live.get("GlobalSecondaryIndexes", ())]
    settings = allowed(live, "StreamSpecification.StreamViewType", *capacity)
    properties = {"TableName": key.name, "BillingMode": mode, "GlobalSecondaryIndexes": indexes or None}
    inventory.add(key, properties | settings)
    inventory.dimensions[key] = {"TableName": key.name}


def read_bus(inventory: Inventory, key: ResourceKey) -> None:
    if key.name != "default":  # which no template declares
        inventory.add(key, {"Name": key.name})


def read_rule(inventory: Inventory, key: ResourceKey) -> None:
    bus, _, name = key.name.rpartition("/")
    on_bus = {"EventBusName": bus} if bus else {}
    live = inventory.aws.call("events", "DescribeRule", Name=name, **on_bus)
    targets = inventory.aws.items("events", "ListTargetsByRule", "Targets", Rule=name, **on_bus)
    properties = allowed(live, "Name", "State", "ScheduleExpression")
    properties["Targets"] = [_target(inventory, target) for target in targets]
    if bus:
        properties["EventBusName"] = inventory.link(inventory.arn(ResourceKey(cfn.BUS, bus)))
    if pattern := json.loads(live.get("EventPattern") or "{}"):
        # The events of AWS's own services are not those that a function sends.
        sources = [str(source) for source in as_list(pattern.get("source"))] or [WITHHELD]
        properties["EventPattern"] = {"source": [one if one.startswith("aws.") else WITHHELD for one in sources]}
        if sources == ["aws.s3"]:
            names = [
                name for name in pattern.get("detail", {}).get("bucket", {}).get("name", ()) if isinstance(name, str)
            ]
            buckets = [inventory.link(inventory.arn(ResourceKey(cfn.BUCKET, name))) for name in names]
            properties["EventPattern"]["detail"] = {"bucket": {"name": buckets}}
    inventory.add(key, properties)
    inventory.dimensions[key] = {"RuleName": name} | on_bus


def select_schedules(inventory: Inventory) -> None:
    """A schedule invokes its target through a role, so no target's policy leads to it."""
    with inventory.reading("The schedules of EventBridge Scheduler"):
        for schedule in inventory.aws.items("scheduler", "ListSchedules", "Schedules"):
            if inventory.key(schedule["Target"]["Arn"]) in inventory.resources:
                inventory.select(ResourceKey(cfn.SCHEDULE, f"{schedule['GroupName']}/{schedule['Name']}"))


def read_schedule(inventory: Inventory, key: ResourceKey) -> None:
    group, _, name = key.name.partition("/")
    live = inventory.aws.call("scheduler", "GetSchedule", GroupName=group, Name=name)
    window = ("FlexibleTimeWindow.Mode", "FlexibleTimeWindow.MaximumWindowInMinutes")
    settings = allowed(live, "Name", "State", "ScheduleExpression", "ScheduleExpressionTimezone", "EndDate", *window)
    inventory.wanted_ids.setdefault(key, inventory.wanted_ids.get(ResourceKey(cfn.SCHEDULE, name), name))
    inventory.add(key, settings | {"Target": _target(inventory, live["Target"])})


def _target(inventory: Inventory, target: dict[str, Any]) -> dict[str, Any]:
    retries = allowed(target, "RetryPolicy.MaximumRetryAttempts", "RetryPolicy.MaximumEventAgeInSeconds")
    dead_letters = inventory.link((target.get("DeadLetterConfig") or {}).get("Arn"))
    receiver = inventory.link(target["Arn"]) if inventory.key(target["Arn"]) else WITHHELD  # which may hold a path
    return {"Arn": receiver, "DeadLetterConfig": dead_letters and {"Arn": dead_letters}, **retries}


def read_bucket(inventory: Inventory, key: ResourceKey) -> None:
    live = inventory.aws.call("s3", "GetBucketNotificationConfiguration", Bucket=key.name)
    notifications: dict[str, Any] = {}
    for live_list, live_arn, own_list, own_arn in _NOTIFICATIONS:
        for one in live.get(live_list, ()):
            rules = one.get("Filter", {}).get("Key", {}).get("FilterRules", ())
            kept = [{"Name": rule["Name"].lower(), "Value": WITHHELD} for rule in rules if rule["Value"]]
            entry = {own_arn: inventory.link(one[live_arn]), "Filter": {"S3Key": {"Rules": kept}} if kept else None}
            notifications.setdefault(own_list, []).extend(entry | {"Event": event} for event in one["Events"])
    if "EventBridgeConfiguration" in live:
        notifications["EventBridgeConfiguration"] = {"EventBridgeEnabled": True}
    inventory.add(key, {"BucketName": key.name, "NotificationConfiguration": notifications or None})


def read_auto_scaling(inventory: Inventory) -> None:
    """The scaling of provisioned concurrency and of tables."""
    for namespace, kind, separator in (("lambda", cfn.FUNCTION, ":"), ("dynamodb", cfn.TABLE, "/")):
        if inventory.keys(kind):
            with inventory.reading(f"The auto scaling in {namespace}"):
                _read_scaling_in(inventory, namespace, kind, separator)


def _read_scaling_in(inventory: Inventory, namespace: str, kind: str, separator: str) -> None:
    def listed(noun: str, **only: str) -> list[dict[str, Any]]:
        operation = f"Describe{noun}"
        return list(inventory.aws.items("application-autoscaling", operation, noun, ServiceNamespace=namespace, **only))

    for target in listed("ScalableTargets"):
        first, name, *rest = target["ResourceId"].split(separator)
        if (owner := ResourceKey(kind, name)) not in inventory.resources:
            continue
        only = allowed(target, "ResourceId", "ScalableDimension")
        policies, actions = listed("ScalingPolicies", **only), listed("ScheduledActions", **only)
        label = "".join([inventory.id_of(owner), *rest, target["ScalableDimension"].rpartition(":")[2]])
        key = ResourceKey("ApplicationAutoScaling::ScalableTarget", label)
        properties = allowed(target, *_SCALABLE_TARGET)
        properties["ResourceId"] = {"Fn::Sub": separator.join([first, f"${{{inventory.id_of(owner)}}}", *rest])}
        properties["ScheduledActions"] = [allowed(one, *_SCHEDULED_ACTION) for one in actions] or None
        inventory.add(key, properties)
        for number, policy in enumerate(policies, 1):
            settings = allowed(policy, *_SCALING_POLICY)
            policy_key = ResourceKey("ApplicationAutoScaling::ScalingPolicy", f"{label}Policy{number}")
            inventory.add(policy_key, settings | {"ScalingTargetId": inventory.ref(key)})
