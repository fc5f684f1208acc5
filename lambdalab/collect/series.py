"""Which CloudWatch metrics a collected folder holds for each type of resource, and how they are labelled."""

from collections.abc import Mapping
from typing import Any

from lambdalab.aws import cfn

_COUNTS = ("Invocations", "Errors", "Throttles", "AsyncEventsReceived", "AsyncEventsDropped", "DeadLetterErrors")
_TABLE_COUNTS = ("ConsumedReadCapacityUnits", "ConsumedWriteCapacityUnits", "ReadThrottleEvents", "WriteThrottleEvents")
# For each type: its namespace, and the metrics to read with each statistic.
_METRICS: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {
    cfn.FUNCTION: (
        "AWS/Lambda",
        {
            "Sum": (*_COUNTS, "DestinationDeliveryFailures", "RecursiveInvocationsDropped"),
            "Average": ("Duration",),
            "Maximum": ("Duration", "ConcurrentExecutions", "AsyncEventAge", "IteratorAge"),
        },
    ),
    cfn.QUEUE: (
        "AWS/SQS",
        {
            "Sum": ("NumberOfMessagesSent",),
            "Maximum": ("ApproximateAgeOfOldestMessage", "ApproximateNumberOfMessagesVisible"),
        },
    ),
    cfn.STREAM: ("AWS/Kinesis", {"Sum": ("IncomingRecords",)}),
    cfn.TABLE: ("AWS/DynamoDB", {"Sum": _TABLE_COUNTS, "SampleCount": ("ConsumedWriteCapacityUnits",)}),
    cfn.WORKFLOW: ("AWS/States", {"Sum": ("ExecutionsStarted", "ExecutionsFailed")}),
    cfn.TOPIC: ("AWS/SNS", {"Sum": ("NumberOfMessagesPublished",)}),
    cfn.RULE: ("AWS/Events", {"Sum": ("TriggeredRules",)}),
    cfn.REST_API: ("AWS/ApiGateway", {"Sum": ("Count",)}),
}
_PROVISIONED = {
    "Sum": ("ProvisionedConcurrencyInvocations", "ProvisionedConcurrencySpilloverInvocations"),
    "Maximum": ("ProvisionedConcurrentExecutions", "ProvisionedConcurrencyUtilization"),
}
Series = dict[str, Any]  # one metric with one statistic: at first what to ask for, and then its points too


def account_series() -> list[Series]:
    """The concurrency of the whole Region."""
    return _series("Account", "Resource:Account", "AWS/Lambda", {"Maximum": ("ConcurrentExecutions",)}, {})


def resource_series(
    kind: str, name: str, logical_id: str, dimensions: dict[str, str], provisioned_alias: str | None
) -> list[Series]:
    """The series of one resource. `kind` is its type, and `name` its name in AWS."""
    label = f"FunctionName:{name}" if kind == cfn.FUNCTION else f"Resource:{logical_id}"
    group = _series(logical_id, label, *_METRICS[kind], dimensions)
    if kind == cfn.FUNCTION:
        group += _series(logical_id, label, "LambdaInsights", {"Average": ("cpu_total_time",)}, {"function_name": name})
    if provisioned_alias:
        of_alias = dimensions | {"Resource": f"{name}:{provisioned_alias}"}
        group += _series(logical_id, label, "AWS/Lambda", _PROVISIONED, of_alias)
    return group


def _series(
    resource: str, label: str, namespace: str, metrics: Mapping[str, tuple[str, ...]], dimensions: dict[str, str]
) -> list[Series]:
    shared = {"Resource": resource, "Namespace": namespace, "Dimensions": dimensions}
    return [
        {"Label": f"{label} {name} {statistic}", "MetricName": name, "Stat": statistic, **shared}
        for statistic, names in metrics.items()
        for name in names
    ]
