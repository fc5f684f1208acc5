"""From the user's choice of stacks and functions to a CloudFormation template of all that they touch."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from lambdalab.aws import cfn
from lambdalab.collect import functions, gateways, permissions, sources, workflows
from lambdalab.collect.client import CallFailed, NotFound
from lambdalab.collect.inventory import Inventory, ResourceKey, allowed, unread
from lambdalab.logs.collected import DESCRIPTION
from lambdalab.support.errors import InputError
from lambdalab.support.progress import progress
from lambdalab.templates.properties import classification

_READERS: dict[str, Callable[[Inventory, ResourceKey], None]] = {
    cfn.FUNCTION: functions.read_function,
    cfn.REST_API: gateways.read_api,
    cfn.ROLE: permissions.read_role,
    cfn.WORKFLOW: workflows.read_workflow,
    cfn.QUEUE: sources.read_queue,
    cfn.TOPIC: sources.read_topic,
    cfn.STREAM: sources.read_stream,
    cfn.TABLE: sources.read_table,
    cfn.RULE: sources.read_rule,
    cfn.BUS: sources.read_bus,
    cfn.SCHEDULE: sources.read_schedule,
    cfn.BUCKET: sources.read_bucket,
}
_SAME_AS = {"ApiGatewayV2::Api": cfn.REST_API, "DynamoDB::GlobalTable": cfn.TABLE}
_ONLY_IF_NAMED = (cfn.ROLE, cfn.SCHEDULE)  # a stack does not give a role's path, or a schedule's group
_CHECK = "check the name, --region and --profile"


class FunctionChoice(NamedTuple):
    """The functions to collect: those of the stacks, those named, and those whose names start with a prefix."""

    stacks: list[str]
    functions: list[str]
    prefixes: list[str]


def read_application(inventory: Inventory, selection: FunctionChoice) -> dict[str, Any]:
    """Read the live settings. Returns the template."""
    with progress(1, "Reading settings", " resources") as bar:

        def read_pending() -> None:
            while inventory.pending:
                bar.total = bar.n + len(inventory.pending)
                key = inventory.pending.popleft()
                with inventory.reading("The settings", key), suppress(NotFound):  # a policy may outlive its queue
                    _READERS[key.type](inventory, key)
                bar.update()

        chosen = _select(inventory, selection)
        functions.read_mappings(inventory, chosen)
        if selection.functions or selection.prefixes:
            workflows.select_calling_workflows(inventory, chosen)
        read_pending()
        permissions.select_named_tables(inventory)
        sources.select_schedules(inventory)
        read_pending()
        sources.read_auto_scaling(inventory)
    permissions.link_senders(inventory)
    facts = {"Region": inventory.aws.region, **_account_limits(inventory), "Unread": inventory.unread}
    facts["LastModified"] = inventory.last_modified
    return {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": DESCRIPTION,
        "Metadata": {"lambdalab": facts},
        "Parameters": inventory.parameters,
        "Resources": {inventory.id_of(key): inventory.written(one) for key, one in inventory.resources.items()},
    }


def _select(inventory: Inventory, selection: FunctionChoice) -> set[ResourceKey]:
    """Have the chosen resources read, and return the functions. A wrong name stops the run at once."""
    for stack in selection.stacks:
        with inventory.reading(f"The resources of the stack {stack}"):
            _select_stack(inventory, stack)
    for name in selection.functions:
        key = inventory.key(name) or ResourceKey(cfn.FUNCTION, name.partition(":")[0])
        try:
            inventory.aws.call("lambda", "GetFunctionConfiguration", FunctionName=key.name)
        except NotFound:
            raise InputError(f"{inventory.aws.region} has no function {name!r}; {_CHECK}") from None
        except CallFailed:
            pass  # it may exist, and its logs and metrics may be allowed
        inventory.select(key)
    if selection.prefixes:
        with inventory.reading("The functions with the prefix"):
            for name in _names_with(inventory, selection.prefixes):
                inventory.select(ResourceKey(cfn.FUNCTION, name))
    chosen = [key for key in inventory.pending if key.type == cfn.FUNCTION]
    if not chosen and inventory.unread:
        raise InputError(f"no function was found, as {inventory.unread[0]['Why']}; `--policy` lists what is needed")
    if not chosen:
        raise InputError(f"{' and '.join(selection.stacks)} holds no Lambda function; name another stack")
    for key in [*chosen, *inventory.wanted_ids]:  # these have the first choice of ids
        inventory.id_of(key)
    return set(chosen)


def _names_with(inventory: Inventory, prefixes: list[str]) -> Iterator[str]:
    names = sorted(one["FunctionName"] for one in inventory.aws.items("lambda", "ListFunctions", "Functions"))
    for prefix in prefixes:
        if not (matches := [name for name in names if name.startswith(prefix)]):
            raise InputError(f"no function's name in {inventory.aws.region} starts with {prefix!r}; {_CHECK}")
        yield from matches


def _select_stack(inventory: Inventory, stack: str) -> None:
    """Nested stacks are included. The stack's own template is never fetched, as its parameters may hold secrets."""
    aws = inventory.aws
    try:
        members = list(aws.items("cloudformation", "ListStackResources", "StackResourceSummaries", StackName=stack))
    except NotFound:
        raise InputError(f"{aws.region} has no stack {stack!r}; {_CHECK}") from None
    for member in members:
        kind, physical = member["ResourceType"].removeprefix("AWS::"), member.get("PhysicalResourceId")
        kind, logical = _SAME_AS.get(kind, kind), member["LogicalResourceId"]
        if not physical or member.get("ResourceStatus") in ("DELETE_COMPLETE", "CREATE_FAILED"):
            continue
        if kind == "CloudFormation::Stack":
            with inventory.reading(f"The resources of the nested stack {logical}"):
                _select_stack(inventory, physical)
        elif "limit" in classification().get(kind, {}) or kind == "ApiGateway::UsagePlan":
            why = f"collect does not read AWS::{kind}"
            inventory.unread.append(unread(logical, f"The limits of {logical}", why, "settings"))
        elif kind in _READERS or kind == "Lambda::EventSourceMapping":
            key = inventory.key(physical) or ResourceKey(kind, physical.removeprefix("default|").replace("|", "/"))
            inventory.wanted_ids[key] = logical
            if kind in _READERS and kind not in _ONLY_IF_NAMED:
                inventory.select(key)


def _account_limits(inventory: Inventory) -> dict[str, Any]:
    limits = {}
    with inventory.reading("The account's concurrency limit"):
        live = inventory.aws.call("lambda", "GetAccountSettings")["AccountLimit"]
        limits["AccountConcurrency"] = live["ConcurrentExecutions"]
        limits["UnreservedConcurrency"] = live["UnreservedConcurrentExecutions"]
    if inventory.keys(cfn.REST_API):
        with inventory.reading("The account's limit in API Gateway"):
            live = inventory.aws.call("apigateway", "GetAccount")
            limits["GatewayThrottle"] = allowed(live.get("throttleSettings", {}), "rateLimit", "burstLimit")
    return limits
