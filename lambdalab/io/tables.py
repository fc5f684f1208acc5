"""The two tables that logs, local runs and simulations all give. What a source cannot tell is missing, never 0."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from lambdalab.aws.invocations import OUTCOMES, START_KINDS

INVOCATION_COLUMNS: dict[str, Any] = {
    "function": "category",
    "version": "category",
    "environment": "category",  # the log stream
    "request_id": "str",  # Lambda's own retries share one
    "start_s": "float64",  # the request took the environment, so before any init that it waited for
    "end_s": "float64",  # the REPORT. Both are Unix time in logs and local runs, and count from 0 in simulations
    "init_ms": "float64",  # Init Duration or Restore Duration; for "init_retried", the first, wasted init
    "duration_ms": "float64",  # as in the REPORT: it includes an init that ran inside the invoke
    "billed_ms": "float64",
    "memory_mb": "float64",
    "memory_used_mb": "float64",
    "provisioned": "boolean",  # ran on provisioned concurrency
    "start_kind": pd.CategoricalDtype(START_KINDS),
    "outcome": pd.CategoricalDtype(OUTCOMES),
}
# Columns of booleans that a table has only if some row is True.
INVOCATION_FLAGS = (
    "errors_hidden",  # a seeming success, in a log that could not have told of the handler's exception
    "edge",  # ran on Lambda@Edge
    "free_restore",  # a SnapStart restore of a Java runtime, which AWS does not charge for
)

# CloudWatch's names, each with the statistic that the table holds.
METRICS = {
    "Invocations": "Sum",
    "Errors": "Sum",
    "Throttles": "Sum",
    "Duration": "Average",
    "DurationMaximum": "Maximum",
    "ConcurrentExecutions": "Maximum",
    "ProvisionedConcurrentExecutions": "Maximum",
    "ProvisionedConcurrencyUtilization": "Maximum",
    "ProvisionedConcurrencyInvocations": "Sum",
    "ProvisionedConcurrencySpilloverInvocations": "Sum",
    "AsyncEventsReceived": "Sum",
    "AsyncEventsDropped": "Sum",
    "AsyncEventAge": "Maximum",
    "DeadLetterErrors": "Sum",
    "DestinationDeliveryFailures": "Sum",
    "RecursiveInvocationsDropped": "Sum",
    "IteratorAge": "Maximum",
    "ApproximateAgeOfOldestMessage": "Maximum",  # this and the next two are SQS's own metrics
    "ApproximateNumberOfMessagesVisible": "Maximum",
    "NumberOfMessagesSent": "Sum",
    "IncomingRecords": "Sum",  # Kinesis's own metric
}
# Those of a queue or a stream, and not of the function that reads it.
SOURCE_METRICS = (
    "ApproximateAgeOfOldestMessage",
    "ApproximateNumberOfMessagesVisible",
    "NumberOfMessagesSent",
    "IncomingRecords",
)
# Metrics that only an export has, and no simulation.
EXPORTED_METRICS = {
    "cpu_total_time": "Average",  # Lambda Insights', in milliseconds
    "ConsumedReadCapacityUnits": "Sum",  # this and the next two are a table's
    "ConsumedWriteCapacityUnits": "Sum",
    "Writes": "Sum",  # the SampleCount of ConsumedWriteCapacityUnits
    "ExecutionsStarted": "Sum",  # a workflow's
    "Count": "Sum",  # an API's
}
# One row for each function and period that had activity. `time_s` is the period's start.
METRIC_KEYS: dict[str, Any] = {"function": "category", "time_s": "float64", "period_s": "float64"}


def invocations_table(columns: Mapping[str, Any]) -> pd.DataFrame:
    """The invocations table from the columns that a source knows."""
    table = pd.DataFrame(columns, copy=False)
    flags = {name: table[name].fillna(False).astype(bool) for name in INVOCATION_FLAGS if name in table}
    table = table.reindex(columns=list(INVOCATION_COLUMNS)).astype(INVOCATION_COLUMNS)
    return table.assign(**{name: flag for name, flag in flags.items() if flag.any()})


def metrics_table(columns: Mapping[str, Any]) -> pd.DataFrame:
    """The metrics table. A metric that the source does not have is left out."""
    present = [name for name in METRICS | EXPORTED_METRICS if name in columns]
    return pd.DataFrame(columns, copy=False)[[*METRIC_KEYS, *present]].astype(METRIC_KEYS)
