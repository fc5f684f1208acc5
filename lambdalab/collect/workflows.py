"""Step Functions' state machines: the shape of each definition, without any of its data."""

import json
import re
from collections.abc import Iterator
from typing import Any

from lambdalab.aws import cfn
from lambdalab.collect.inventory import WITHHELD, Inventory, ResourceKey, allowed

_NAMES = ("StartAt", "Type", "Next", "End", "Default", "ProcessorConfig.Mode", "ProcessorConfig.ExecutionType")
_NUMBERS = (
    "HeartbeatSeconds",
    "MaxConcurrency",
    "MaxItems",
    "MaxItemsPerBatch",
    "Seconds",
    "TimeoutSeconds",
    "Timestamp",  # never a number, so only its presence is kept
    "ToleratedFailureCount",
    "ToleratedFailurePercentage",
)
_PROCESSORS = ("Iterator", "ItemProcessor")
_RETRY = ("ErrorEquals", "IntervalSeconds", "MaxAttempts", "BackoffRate", "MaxDelaySeconds", "JitterStrategy")
_LISTS = {"Retry": _RETRY, "Catch": ("ErrorEquals", "Next"), "Choices": ("Next",)}
# The parameters that say what a task acts on, each with the type that a bare name would have.
_TARGETS = {"FunctionName": cfn.FUNCTION, "TableName": cfn.TABLE, "StreamName": cfn.STREAM, "EventBusName": cfn.BUS}
_TARGETS |= dict.fromkeys(("QueueUrl", "TopicArn", "StateMachineArn", "StreamARN"), "")
_EXPRESSION = "{% withheld %}"
_PATH = "$.withheld"


def read_workflow(inventory: Inventory, key: ResourceKey) -> None:
    live = inventory.aws.call("stepfunctions", "DescribeStateMachine", stateMachineArn=inventory.arn(key))
    written = json.loads(live["definition"])
    definition = _shape(inventory, written, set(_handled_errors(written)))
    inventory.add(key, {"StateMachineName": key.name, "StateMachineType": live.get("type"), "Definition": definition})
    inventory.dimensions[key] = {"StateMachineArn": inventory.arn(key)}


def select_calling_workflows(inventory: Inventory, functions: set[ResourceKey]) -> None:
    """A workflow invokes a function through a role, so outside a stack only its definition shows that it does."""
    aws, names = inventory.aws, {function.name for function in functions}
    with inventory.reading("The workflows that invoke the functions"):
        for machine in aws.items("stepfunctions", "ListStateMachines", "stateMachines"):
            with inventory.reading(f"Whether the workflow {machine['name']} invokes the functions"):
                live = aws.call("stepfunctions", "DescribeStateMachine", stateMachineArn=machine["stateMachineArn"])
                if names & set(re.findall(r'(?::function:|"FunctionName"\s*:\s*")([\w-]+)', live["definition"])):
                    inventory.select(ResourceKey(cfn.WORKFLOW, machine["name"]))


def _handled_errors(part: dict[str, Any]) -> Iterator[str]:
    """The error names in every Retry and Catch of a definition."""
    for handler in (*part.get("Retry", ()), *part.get("Catch", ())):
        yield from handler["ErrorEquals"]
    processors = [part[name] for name in _PROCESSORS if name in part]
    for inner in (*part.get("States", {}).values(), *part.get("Branches", ()), *processors):
        yield from _handled_errors(inner)


def _shape(inventory: Inventory, part: dict[str, Any], handled_errors: set[str]) -> dict[str, Any]:
    """The allowed fields of a definition, a state, a branch or a Map's processor."""
    kept = allowed(part, *_NAMES)
    if part.get("Error") in handled_errors:  # any other text in a Fail state decides nothing, and may be private
        kept["Error"] = part["Error"]
    if isinstance(part.get("Items"), list):
        kept["Items"] = list(range(len(part["Items"])))
    for name in _NUMBERS:
        if name in part:
            kept[name] = part[name] if isinstance(part[name], int | float) else _EXPRESSION
        if f"{name}Path" in part:
            kept[f"{name}Path"] = _PATH
    for name, fields in _LISTS.items():
        if name in part:
            kept[name] = [allowed(item, *fields) for item in part[name]]
    if "States" in part:
        kept["States"] = {name: _shape(inventory, state, handled_errors) for name, state in part["States"].items()}
    if "Branches" in part:
        kept["Branches"] = [_shape(inventory, branch, handled_errors) for branch in part["Branches"]]
    for name in (*_PROCESSORS, "ItemBatcher"):
        if name in part:
            kept[name] = _shape(inventory, part[name], handled_errors)
    if config := part.get("ItemReader", {}).get("ReaderConfig"):
        kept["ItemReader"] = {"ReaderConfig": _shape(inventory, config, handled_errors)}
    if "Resource" in part:
        kept["Resource"] = inventory.link(part["Resource"])
        for name in ("Parameters", "Arguments"):
            if name in part:
                kept[name] = _targets(inventory, part[name])
    return kept


def _targets(inventory: Inventory, parameters: Any) -> Any:
    """Of a task's parameters, only what it acts on, whether it waits for a function, and how it reads a table."""
    if not isinstance(parameters, dict):
        return _EXPRESSION
    kept: dict[str, Any] = {}
    for name, kind in _TARGETS.items():
        if f"{name}.$" in parameters:
            kept[f"{name}.$"] = _PATH
        elif name in parameters:
            kept[name] = _target(inventory, str(parameters[name]), kind)
    if parameters.get("InvocationType") == "Event":
        kept["InvocationType"] = "Event"
    if parameters.get("ConsistentRead") is True:
        kept["ConsistentRead"] = True
    if isinstance(parameters.get("Entries"), list):
        kept["Entries"] = [_targets(inventory, entry) for entry in parameters["Entries"]]
    return kept


def _target(inventory: Inventory, value: str, kind: str) -> Any:
    if value.startswith("{%"):
        return _EXPRESSION
    if kind and re.fullmatch(r"[\w.-]+(:[\w$-]+)?", value):
        value = inventory.arn(ResourceKey(kind, value))
    return inventory.link(value) if value.startswith("arn:") or inventory.key(value) else WITHHELD
