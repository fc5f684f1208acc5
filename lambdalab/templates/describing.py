"""From a stack of resources to its description: functions with their settings and triggers, tables and workflows."""

import math
import re
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

from lambdalab.aws import cfn, limits
from lambdalab.model.function import offers_snapstart
from lambdalab.support.errors import InputError
from lambdalab.templates.deliveries import EventDelivery, deliveries
from lambdalab.templates.description import DeclaredFunction, DeclaredTrigger, Settings, Template, joined
from lambdalab.templates.gateways import Gateways
from lambdalab.templates.polled import polled_triggers
from lambdalab.templates.properties import malformed
from lambdalab.templates.provisioning import provisions
from lambdalab.templates.pushed import pushed_triggers
from lambdalab.templates.resources import Acceptance, Omission, Property, Refusal, Resource, same_version
from lambdalab.templates.stack import Stack
from lambdalab.templates.tables import Tables
from lambdalab.templates.unread import unread_limits
from lambdalab.templates.values import Unknown, as_list, as_number, doubt_in, reference, text_of
from lambdalab.templates.wiring import Senders
from lambdalab.templates.wording import key_of
from lambdalab.templates.workflows import Workflows


def describe(stack: Stack, paths: list[Path]) -> Template:
    polled, delivered = list(polled_triggers(stack)), deliveries(stack)
    gateways, tables = Gateways(stack), Tables(stack)
    workflows = Workflows(stack, {trigger.feed: trigger for trigger in polled})
    pushed = pushed_triggers(stack, delivered, chain(gateways.triggers(), workflows.triggers()), gateways.idle_apis())
    functions = _functions(stack, [*polled, *pushed])
    wiring = Senders(stack, functions, delivered)
    for function in functions:
        function.links = wiring.links(function)
        function.possible_links = wiring.possible_links(function)
        function.has_outside_table = wiring.has_outside_table(function)
    for function in functions:
        _add_provisioning(stack, function)
    starts = _starts(stack, delivered)
    for resource, workflow in workflows.read.items():
        workflow.traffic = joined([doubt_in(one.enabled, one.by.doubt) or one.traffic for one in starts[resource]])
    template = Template(
        paths,
        _by_name(functions),
        {workflow.name: workflow for workflow in workflows.read.values()},
        {table.label: settings for table, settings in tables.settings.items()},
        gateways.apis,
        unread_limits(stack, functions, wiring.users(), tables),
        list(dict.fromkeys(stack.omissions)),
        helpers={helper.label for helper in stack.of(cfn.CDK_HELPER)},
        region=stack.region if isinstance(stack.region, str) else None,
        account=_account(stack, functions),
        resources=stack.resources,
    )
    template.accepted = _accepted(stack, template)
    for path, setting in template.settings().items():
        stack.refusals += malformed(path.partition(".")[0], key_of(path), setting)
    _share_out_refusals(stack, template)
    return template


def _functions(stack: Stack, triggers: list[DeclaredTrigger]) -> list[DeclaredFunction]:
    """Those of the stack, and then any outside it that one of its mappings invokes."""
    own: dict[Resource, list[DeclaredTrigger]] = {resource: [] for resource in stack.of(cfn.FUNCTION)}
    provided = defaultdict(list)
    for trigger in triggers:
        own.setdefault(trigger.target.function, []).append(trigger)
    for provision in provisions(stack):
        provided[provision.target.function].append(provision)
    configs = stack.of("Lambda::RecursionConfig")
    recursion = {stack.find(config["FunctionName"], cfn.FUNCTION): config for config in configs}
    log_groups = {text_of(group["LogGroupName"] or reference(group.id)): group for group in stack.of("Logs::LogGroup")}
    functions = []
    for resource, its_triggers in own.items():
        settings = _settings(resource) | _log_class(stack, resource, log_groups)
        if (loops := recursion.get(resource, resource).get("RecursiveLoop")).value == "Allow":
            settings["recursion"] = loops.holding("allow")
        stack.refusals += _refused_snapstart(resource, settings)
        ordered = sorted(its_triggers, key=_precedence)
        functions.append(DeclaredFunction(resource.label, resource, settings, ordered, provided[resource]))
    return functions


def _account(stack: Stack, functions: list[DeclaredFunction]) -> dict[str, float]:
    """What is neither unreserved nor set aside by these functions is held by others in the account."""
    account = dict(stack.account)
    set_aside = account.get("concurrency", 0) - account.pop("unreserved", math.inf)
    by_others = set_aside - sum(function.set_aside() for function in functions)
    return account | ({"reserved_by_others": by_others} if by_others > 0 else {})


def _by_name(functions: list[DeclaredFunction]) -> dict[str, DeclaredFunction]:
    by_name = {function.name: function for function in functions}
    if len(by_name) < len(functions):
        twice = next(function for function in functions if by_name[function.name] is not function)
        raise InputError(f"{twice.resource.place}: two functions would be named {twice.name!r}; rename one")
    return by_name


def _precedence(trigger: DeclaredTrigger) -> tuple[Any, ...]:
    """The first in the file that surely runs and can be simulated. A schedule beside another is often a ping."""
    unsure = trigger.doubt != trigger.target.function.doubt, trigger.by.type == cfn.PERMISSION and not trigger.by.event
    return not trigger.enabled, not isinstance(trigger.kind, str), trigger.traffic is not None, unsure, trigger.place


def _starts(stack: Stack, delivered: list[EventDelivery]) -> dict[Resource | None, list[EventDelivery]]:
    """The rules and schedules that start each workflow."""
    starts = defaultdict(list)
    for delivery in delivered:
        if delivery.enabled is not False:
            starts[stack.find(delivery.endpoint.value, cfn.WORKFLOW)].append(delivery)
    return starts


def _accepted(stack: Stack, template: Template) -> dict[tuple[str, str], Acceptance]:
    """What is accepted beside a resource holds for the functions and workflows that it belongs to."""
    owned = {name: [workflow.resource] for name, workflow in template.workflows.items()}
    for name, function in template.functions.items():
        parts = _in_front_of(function)
        owned[name] = [*parts, *stack.mentioned([one["RedrivePolicy"] for one in parts], cfn.QUEUE), function.resource]
    return {(one.rule, name): one for name, parts in owned.items() for part in parts for one in part.accepted[::-1]}


def _in_front_of(function: DeclaredFunction) -> list[Resource]:
    return [one for trigger in function.triggers for one in (*trigger.path, trigger.feed, trigger.by) if one]


def _share_out_refusals(stack: Stack, template: Template) -> None:
    """One that names no function goes to the first that its resource is in front of, or is only listed."""
    behind = {
        part.construct or part.label: function
        for function in reversed(template.functions.values())
        for part in _in_front_of(function)
    }
    for refusal in {(one.function, one.setting.place, one.why): one for one in stack.refusals}.values():
        if function := template.functions.get(refusal.function or "") or behind.get(refusal.setting.owner):
            function.refusals.append(refusal)
        else:
            template.omissions.append(Omission(None, refusal.why.removesuffix("."), refusal.setting.place))


def _log_class(stack: Stack, function: Resource, groups: dict[str, Resource]) -> Settings:
    own_names = function["FunctionName"], reference(function.id), reference(function.id, "function_name")
    names = [function["LoggingConfig.LogGroup"], *(f"/aws/lambda/{text_of(one)}" for one in own_names)]
    named = (groups[name] for name in map(text_of, names) if name in groups)
    group = stack.find(names[0], "Logs::LogGroup") or next(named, None)
    if group and group["LogGroupClass"] == "INFREQUENT_ACCESS":
        return {"log_class": group.get("LogGroupClass").holding("infrequent_access")}
    return {}


def _refused_snapstart(function: Resource, settings: Settings) -> list[Refusal]:
    runtime = settings["runtime"]
    is_wanted = settings["snapstart"].value is True and function["PackageType"] != "Image"
    if not is_wanted or not runtime.known or offers_snapstart(runtime.value) is not False:
        return []
    why = f"The runtime {runtime.value} has no SnapStart."
    fix = "Remove it, or deploy the function as a container image."
    return [Refusal(function.label, settings["snapstart"], why, fix, "snapstart")]


def _settings(function: Resource) -> Settings:
    def architecture(names: Any) -> str | Unknown:
        name = next(iter(as_list(names)), "x86_64")
        return name if name in ("x86_64", "arm64") else doubt_in(name) or Unknown("it is not x86_64 or arm64")

    def runtime_name(name: Any) -> str | Unknown:
        shaped = re.fullmatch(
            r"(python|nodejs|java|dotnet(core)?|ruby|go|provided)[\d.x]*(al\d+|-edge)?", text_of(name)
        )
        return name if shaped else doubt_in(name) or Unknown("it is not the name of a runtime")

    runtime = function.get("Runtime").read(runtime_name)
    reserved = function.get("ReservedConcurrentExecutions").read(as_number)
    settings = {
        "memory_mb": function.get("MemorySize").read(as_number, limits.MIN_MEMORY_MB),
        "timeout_s": function.get("Timeout").read(as_number, limits.DEFAULT_TIMEOUT_S),
        "architecture": function.get("Architectures").read(architecture, "x86_64"),
        "runtime": runtime,
        "tmp_mb": function.get("EphemeralStorage.Size").read(as_number, limits.MIN_TMP_MB),
        "reserved": reserved.holding(None) if function.terraform and reserved.value == -1 else reserved,
        "snapstart": function.get("SnapStart.ApplyOn").read(
            lambda on: doubt_in(on) or on == "PublishedVersions", False
        ),
    }
    if settings["snapstart"].value is True:
        charged = runtime.read(lambda name: not text_of(name).startswith("java"), True)
        settings["snapstart.charged"] = runtime.implying(charged.value)
        settings["snapstart.restore_s"] = runtime.implying(Unknown("no template gives the time of a restore"))
    return settings


def _add_provisioning(stack: Stack, function: DeclaredFunction) -> None:
    resource, provided = function.resource, function.provisions
    alias = resource.get("AutoPublishAlias") if resource.shorthand else None  # SAM makes its own
    none = resource.setting(
        "provisioned_concurrent_executions" if resource.terraform else cfn.PROVISIONED, 0, stated=False
    )
    none = none._replace(within=alias.within) if alias else none._replace(owner=f"an alias of {function.name}")
    function.own["provisioned"] = provided[0].amount if provided else none
    if provided:
        function.own["qualifier"] = provided[0].amount.holding(provided[0].target.qualifier)
    for trigger in function.triggers:
        trigger.settings["qualifier"] = (
            alias or Property(None, trigger.place, "qualifier", trigger.source, False)
        ).holding(trigger.target.qualifier)
        reached = {same_version(trigger.target, one.target): one.amount for one in provided}
        if True in reached:
            trigger.settings["provisioned"] = reached[True]
        elif None not in reached:
            trigger.misses_provisioned = bool(provided)
        else:
            trigger.settings["provisioned"] = reached[None].holding(Unknown(f"{trigger.source} may not reach it"))
    live = [trigger for trigger in function.triggers if trigger.enabled]
    sure = any(trigger.enabled is True for trigger in function.sure_triggers())
    if not sure or any(function.name in limit.functions for limit in stack.unread):
        return
    for one in provided:
        missed = all(same_version(trigger.target, one.target) is False for trigger in live)
        if missed and not stack.used_otherwise(one.target):
            function.unreached.append(one)
