"""The properties that one change of a plan sets. Some need others beside them before AWS deploys them."""

from collections.abc import Mapping
from typing import Any

from lambdalab.aws import cfn
from lambdalab.patching.editing import NotPlaced
from lambdalab.templates.description import Template
from lambdalab.templates.resources import LATEST, Property
from lambdalab.templates.values import mentioned, text_of
from lambdalab.templates.wording import in_the_sender, key_of, property_value

ALIAS_NAME = "live"
_UNITS = {"write_units": "WriteCapacityUnits", "read_units": "ReadCapacityUnits"}
_BY_HAND = {
    "trigger.on_failure": "it needs a queue or a topic to send to, and permission to send",
    "trigger.gateway": "it needs another kind of API",
    "ProcessorConfig": "a distributed Map needs permission to start executions",
}

Writes = list[tuple[Property, Any]]  # None removes the property


def properties_for(template: Template, path: str, plan: Mapping[str, Any]) -> Writes:
    """What to write for one path of the plan."""
    key, value, setting = key_of(path), plan[path], template.setting(path)
    if path.startswith("dependencies.") and key.removeprefix("table.") in _UNITS and (not setting or value is None):
        return _billing_mode(template, path.removesuffix(key.removeprefix("table.")), plan)
    if path.startswith("account."):
        raise NotPlaced("it is a quota of the account, so ask for it in Service Quotas")
    if in_the_sender(path, value):
        raise NotPlaced("no template holds this setting")
    if not setting or not setting.is_writable:
        raise NotPlaced("no template that was read holds this setting")
    if why := _BY_HAND.get(key) or _BY_HAND.get(setting.name):
        raise NotPlaced(why)
    name = path.partition(".")[0]
    writes = [(setting, property_value(key, value, setting.name))]
    match key:
        case "qualifier" if setting.name == "AutoPublishAlias":
            return [(setting, value or ALIAS_NAME)]
        case "qualifier":
            raise NotPlaced("its trigger has to name another alias")
        case "snapstart":
            raise NotPlaced(_why_not_snapstart(template, name))
        case "provisioned":
            return _provisioned(template, name, setting, value) + writes
        case "trigger.max_receive_count" if not setting.stated or value is None:
            raise NotPlaced("it adds or removes a dead-letter queue")
        case "trigger.high_throughput" if value:
            scope = "deduplication_scope" if setting.syntax == "terraform" else "DeduplicationScope"
            return [*writes, (setting._replace(name=scope), "messageGroup")]
        case "type" if setting.syntax != "terraform" and template.workflows[name].resource.has("StateMachineName"):
            raise NotPlaced("a new type replaces the state machine, so CloudFormation needs a new name for it too")
    return writes


def _why_not_snapstart(template: Template, name: str) -> str:
    function, why = template.functions[name], "you must check that the code is safe to restore from a snapshot"
    has_version = any(trigger.target.qualifier != LATEST for trigger in function.triggers)
    if has_version or function.resource.has("AutoPublishAlias"):
        return why
    return f"{why}, and publish a version for its triggers to invoke"


def _provisioned(template: Template, name: str, setting: Property, value: Any) -> Writes:
    """SAM's alias, if the function lacks one."""
    if not isinstance(value, int | None) or setting.name == "MinCapacity":
        raise NotPlaced("it is set by Application Auto Scaling")
    if not value and setting.name != cfn.PROVISIONED:
        raise NotPlaced("what declares the provisioned concurrency has to be removed")
    function = template.functions[name].resource
    if not value or setting.stated or function.has("AutoPublishAlias"):
        return []
    if not function.shorthand:
        raise NotPlaced("it needs an alias, which the function's triggers must invoke")
    return [(function.get("AutoPublishAlias"), ALIAS_NAME)]


def _billing_mode(template: Template, prefix: str, plan: Mapping[str, Any]) -> Writes:
    """A table from provisioned to on demand, or back."""
    table = next(
        (one for one in template.resources if one.type == cfn.TABLE and prefix == f"dependencies.{one.label}.table."),
        None,
    )
    if not table:
        raise NotPlaced("no template that was read holds this table")
    units = [plan.get(prefix + key, ...) for key in _UNITS]
    if ... in units or units.count(None) == 1:
        raise NotPlaced("a change of billing mode needs both the read and the write units")
    targets = [one["ResourceId"] for one in template.resources if one.type == cfn.SCALABLE]
    is_scaled = table.id in dict(mentioned(targets)) or f"table/{text_of(table['TableName'])}" in targets
    others = ("GlobalSecondaryIndexes", "OnDemandThroughput", "Replicas", "Replica")
    if is_scaled or any(map(table.has, others)):
        raise NotPlaced("the table's indexes, replicas, maximums or auto scaling must change with its billing mode")
    writes = [
        (table.get(f"ProvisionedThroughput.{name}"), property_value("", count, name))
        for name, count in zip(_UNITS.values(), units, strict=True)
    ]
    mode = table.get("BillingMode"), "PAY_PER_REQUEST" if units[0] is None else "PROVISIONED"
    return writes if table.shorthand else [mode, *writes]  # SAM's simple table has no mode of its own
