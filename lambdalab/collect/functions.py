"""A function's live settings, with its aliases, event source mappings and permissions."""

import json
import re
from contextlib import suppress
from typing import Any

from lambdalab.collect.client import CallFailed, NotFound
from lambdalab.collect.inventory import WITHHELD, ArnLink, Inventory, ResourceKey, allowed
from lambdalab.collect.permissions import condition_values
from lambdalab.templates.values import as_list

_SETTINGS = ("MemorySize", "Timeout", "Runtime", "Architectures", "EphemeralStorage.Size", "SnapStart.ApplyOn")
_FURTHER_SETTINGS = (
    "AcceleratorConfig.AcceleratorMemorySize",
    "PackageType",
    "LoggingConfig.LogFormat",
    "LoggingConfig.LogGroup",
    "LoggingConfig.SystemLogLevel",
    "TenancyConfig.TenantIsolationMode",
    "DurableConfig.ExecutionTimeout",
    "CapacityProviderConfig.LambdaManagedInstancesCapacityProviderConfig.CapacityProviderArn",
)
_MAPPING_SETTINGS = (
    "BatchSize",
    "BisectBatchOnFunctionError",
    "FunctionResponseTypes",
    "MaximumBatchingWindowInSeconds",
    "MaximumRecordAgeInSeconds",
    "MaximumRetryAttempts",
    "ParallelizationFactor",
    "ProvisionedPollerConfig.MaximumPollers",
    "ProvisionedPollerConfig.MinimumPollers",
    "ScalingConfig.MaximumConcurrency",
    "StartingPosition",
    "TumblingWindowInSeconds",
)
_MAPPING_SIGNS = ("Topics", "Queues", "SelfManagedEventSource", "DocumentDBEventSourceConfig")  # of other services


def read_function(inventory: Inventory, key: ResourceKey) -> None:
    aws, name = inventory.aws, key.name
    properties: dict[str, Any] = {"FunctionName": name}
    inventory.add(key, properties)
    inventory.dimensions[key] = {"FunctionName": name}
    aliases = _read_aliases(inventory, key)
    invoked = {qualifier for qualifier in ["", *aliases] if _read_permissions(inventory, key, qualifier)}
    invoked |= _mapped_qualifiers(inventory, key)
    _read_settings(inventory, key, invoked.pop() if len(invoked) == 1 else "")
    if aliases:  # moving one deploys a version, and modifies nothing
        inventory.last_modified.pop(name, None)

    with inventory.reading("The reserved concurrency", key):
        try:
            answer = aws.call("lambda", "GetFunctionConcurrency", FunctionName=name)
        except CallFailed:
            properties["ReservedConcurrentExecutions"] = inventory.unknown(key, "ReservedConcurrentExecutions")
            raise
        properties |= allowed(answer, "ReservedConcurrentExecutions")
    with inventory.reading("The setting for recursive loops", key):
        properties |= allowed(aws.call("lambda", "GetFunctionRecursionConfig", FunctionName=name), "RecursiveLoop")
    with inventory.reading("The URLs", key):
        for url in aws.items("lambda", "ListFunctionUrlConfigs", "FunctionUrlConfigs", FunctionName=name):
            target = {"TargetFunctionArn": ArnLink(url["FunctionArn"])}
            part = _part(inventory, key, "Url", _qualifier(url["FunctionArn"]))
            inventory.add(part, target | allowed(url, "AuthType", "InvokeMode"))
    _read_asynchronous_settings(inventory, key)


def read_mappings(inventory: Inventory, functions: set[ResourceKey]) -> None:
    """The Region's mappings are listed at once, since a function's own list leaves out those of its aliases."""
    with inventory.reading("The queues and streams that the functions read"):
        for mapping in inventory.aws.items("lambda", "ListEventSourceMappings", "EventSourceMappings"):
            if (function := inventory.key(mapping["FunctionArn"])) not in functions or function is None:
                continue
            properties = {
                "FunctionName": ArnLink(mapping["FunctionArn"]),
                "EventSourceArn": inventory.link(mapping.get("EventSourceArn")),
                "Enabled": mapping.get("State") not in ("Disabled", "Disabling", "Deleting"),
                "DestinationConfig": _destinations(inventory, mapping),
                **allowed(mapping, *_MAPPING_SETTINGS),
                **{sign: [WITHHELD] for sign in _MAPPING_SIGNS if mapping.get(sign)},
            }
            if mapping.get("FilterCriteria", {}).get("Filters") or mapping.get("KMSKeyArn"):  # which encrypts a filter
                properties["FilterCriteria"] = {"Filters": [{"Pattern": WITHHELD}]}
            if "/consumer/" in mapping.get("EventSourceArn", ""):  # enhanced fan-out
                consumer = _part(inventory, function, "Consumer", mapping["UUID"][:8])
                inventory.add(consumer, {"StreamARN": properties["EventSourceArn"]}, "Kinesis::StreamConsumer")
                properties["EventSourceArn"] = inventory.ref(consumer)
            key = ResourceKey("Lambda::EventSourceMapping", mapping["UUID"])
            inventory.wanted_ids.setdefault(key, f"{inventory.id_of(function)}Mapping{key.name[:8]}")
            inventory.add(key, properties)


def _part(inventory: Inventory, function: ResourceKey, noun: str, suffix: str) -> ResourceKey:
    return ResourceKey(f"Lambda::{noun}", f"{inventory.id_of(function)}{noun}{suffix}")


def _qualifier(arn: str) -> str:
    """The alias or version at the end of a function's ARN. It is empty for $LATEST."""
    return "".join(arn.split(":")[7:]).replace("$LATEST", "")


def _mapped_qualifiers(inventory: Inventory, key: ResourceKey) -> set[str]:
    mappings = (inventory.resources[one]["Properties"] for one in inventory.keys("Lambda::EventSourceMapping"))
    arns = (mapping["FunctionName"].arn for mapping in mappings if mapping["Enabled"])
    return {_qualifier(arn) for arn in arns if inventory.key(arn) == key}


def _read_settings(inventory: Inventory, key: ResourceKey, qualifier: str) -> None:
    """Where every trigger invokes one alias, its version's settings are the live ones, and not those of $LATEST."""
    properties = inventory.resources[key]["Properties"]
    name = f"{key.name}:{qualifier}" if qualifier else key.name
    with inventory.reading("The settings", key):
        try:
            live = inventory.aws.call("lambda", "GetFunctionConfiguration", FunctionName=name)
        except CallFailed:
            for setting in (path.partition(".")[0] for path in _SETTINGS):
                properties[setting] = inventory.unknown(key, setting)
            raise
        properties |= allowed(live, *_SETTINGS, *_FURTHER_SETTINGS)
        inventory.last_modified[key.name] = live["LastModified"]
        properties["FileSystemConfigs"] = [WITHHELD] if live.get("FileSystemConfigs") else None
        properties["Role"] = inventory.link(live.get("Role"))
        if dead_letters := live.get("DeadLetterConfig", {}).get("TargetArn"):
            properties["DeadLetterConfig"] = {"TargetArn": inventory.link(dead_letters)}
        environment = live.get("Environment", {})
        inventory.variables[key] = set(re.findall(r"[\w.:/$-]+", " ".join(environment.get("Variables", {}).values())))
        if "Error" in environment:
            raise CallFailed("the environment variables cannot be decrypted without kms:Decrypt")


def _read_aliases(inventory: Inventory, key: ResourceKey) -> list[str]:
    """Adds the aliases, and the versions that have provisioned concurrency. Returns their names."""
    aws, versions = inventory.aws, {}
    with inventory.reading("The aliases", key):
        for alias in aws.items("lambda", "ListAliases", "Aliases", FunctionName=key.name):
            weights = (alias.get("RoutingConfig") or {}).get("AdditionalVersionWeights", {})
            split = [{"FunctionVersion": version, "FunctionWeight": weight} for version, weight in weights.items()]
            versions[alias["Name"]] = allowed(alias, "FunctionVersion")
            versions[alias["Name"]]["RoutingConfig"] = {"AdditionalVersionWeights": split} if split else None
    amounts: dict[str, Any] = {}
    with inventory.reading("The provisioned concurrency", key):
        operation, field = "ListProvisionedConcurrencyConfigs", "ProvisionedConcurrencyConfigs"
        try:
            for config in aws.items("lambda", operation, field, FunctionName=key.name):
                amounts[_qualifier(config["FunctionArn"])] = config["RequestedProvisionedConcurrentExecutions"]
        except CallFailed:
            amounts = {name: inventory.unknown(key, f"{name}Provisioned") for name in versions}
            raise
    for name in versions | amounts:
        properties = {"FunctionName": inventory.ref(key), "Name": name, **versions.get(name, {})}
        if name in amounts:
            properties["ProvisionedConcurrencyConfig"] = {"ProvisionedConcurrentExecutions": amounts[name]}
        inventory.add(_part(inventory, key, "Alias", name), properties)
    return list(versions | amounts)


def _read_permissions(inventory: Inventory, key: ResourceKey, qualifier: str) -> bool:
    """Who may invoke the function, which leads to its APIs, topics, rules and buckets. Returns whether anyone may."""
    statements: list[dict[str, Any]] = []
    with inventory.reading("The triggers", key), suppress(NotFound):  # a function need not have a policy
        named = {"FunctionName": key.name} | ({"Qualifier": qualifier} if qualifier else {})
        statements = as_list(json.loads(inventory.aws.call("lambda", "GetPolicy", **named)["Policy"])["Statement"])
    statements = [statement for statement in statements if statement.get("Effect") == "Allow"]
    for number, statement in enumerate(statements, 1):
        principal = statement.get("Principal")
        services = as_list(principal.get("Service")) if isinstance(principal, dict) else []
        sources = [inventory.link(arn) for arn in condition_values(statement, "aws:SourceArn")]
        properties = {
            "FunctionName": ArnLink(inventory.arn(key) + (f":{qualifier}" if qualifier else "")),
            "Principal": services[0] if services else WITHHELD,
            "SourceArn": next((link for link in sources if link and inventory.key(link.arn)), None),
            "InvokedViaFunctionUrl": bool(condition_values(statement, "lambda:InvokedViaFunctionUrl")) or None,
            **allowed(statement, "Action"),
        }
        inventory.add(_part(inventory, key, "Permission", f"{qualifier}{number}"), properties)
    return bool(statements)


def _read_asynchronous_settings(inventory: Inventory, key: ResourceKey) -> None:
    settings = ("MaximumRetryAttempts", "MaximumEventAgeInSeconds")

    def add(qualifier: str, properties: dict[str, Any]) -> None:
        target = {"FunctionName": inventory.ref(key), "Qualifier": qualifier or "$LATEST"}
        inventory.add(_part(inventory, key, "EventInvokeConfig", qualifier), target | properties)

    with inventory.reading("The asynchronous settings", key):
        operation, field = "ListFunctionEventInvokeConfigs", "FunctionEventInvokeConfigs"
        try:
            for config in inventory.aws.items("lambda", operation, field, FunctionName=key.name):
                destinations = {"DestinationConfig": _destinations(inventory, config)}
                add(_qualifier(config["FunctionArn"]), allowed(config, *settings) | destinations)
        except CallFailed:
            unknown = {setting: inventory.unknown(key, setting) for setting in (*settings, "DestinationConfig")}
            aliases = (inventory.resources[alias]["Properties"] for alias in inventory.keys("Lambda::Alias"))
            for name in ["", *(alias["Name"] for alias in aliases if alias["FunctionName"] == inventory.ref(key))]:
                add(name, unknown)
            raise


def _destinations(inventory: Inventory, config: dict[str, Any]) -> dict[str, Any] | None:
    given = config.get("DestinationConfig") or {}
    arns = {when: given.get(when, {}).get("Destination") for when in ("OnSuccess", "OnFailure")}
    return {when: {"Destination": inventory.link(arn)} for when, arn in arns.items() if arn} or None
