"""Provisioned concurrency: how much, on which alias or version, and how it is scaled."""

from collections import defaultdict
from typing import Any

from lambdalab.aws import cfn, limits
from lambdalab.templates.description import Provision
from lambdalab.templates.properties import unread_limit
from lambdalab.templates.resources import LATEST, Property, Refusal, Resource, Target
from lambdalab.templates.schedules import Cron, cron, has_passed, utc_offset_s
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Unknown, as_number, doubt_in, reference, text_of


def provisions(stack: Stack) -> list[Provision]:
    found: dict[tuple[Resource, Any], Provision] = {}
    for resource in stack.of(cfn.ALIAS, cfn.VERSION, "Lambda::Provisioning"):
        amount = resource.get(cfn.PROVISIONED).read(as_number)
        if resource.type == "Lambda::Provisioning" or resource["Name"] == LATEST:
            target = stack.target(resource["FunctionName"], resource["Qualifier"])
        else:
            target = stack.target(reference(resource.id))
        if target and amount.value:
            found[target.function, target.qualifier] = Provision(target, _if_created(amount, resource, target))
            if target.version == LATEST and amount.known:
                why = f"Provisioned concurrency needs a published version, and {resource.label} points at {LATEST}."
                version = resource.get("FunctionVersion")
                fix = "Point it at a published version."
                stack.refusals.append(Refusal(target.function.label, version, why, fix, "provisioned"))
    parts = defaultdict(list)  # the policies and scheduled actions of each scalable target
    for part in stack.of(cfn.SCALING_POLICY, "ApplicationAutoScaling::ScheduledAction"):
        scalable = stack.find(part["ScalingTargetId"] or part["ResourceId"], cfn.SCALABLE)
        parts[text_of((scalable or part)["ResourceId"])].append(part)
    for scalable in stack.of(cfn.SCALABLE):
        name = text_of(scalable["ResourceId"])
        if "function:" in name and (target := stack.target(scalable["ResourceId"])):
            fixed = found.get((target.function, target.qualifier))
            scaled = _scaled(stack, scalable, target, parts[name], fixed.amount.value if fixed else 0)
            found[target.function, target.qualifier] = scaled
    return list(found.values())


def _if_created(amount: Property, resource: Resource, target: Target) -> Property:
    return amount.holding(resource.doubt) if resource.doubt not in (None, target.function.doubt) else amount


def _scaled(stack: Stack, scalable: Resource, target: Target, parts: list[Resource], start: Any) -> Provision:
    def provision(amount: Any, left_out: str = "") -> Provision:
        setting = _if_created(scalable.get("MinCapacity").holding(amount), scalable, target)
        name = f"{scalable.label}.ScheduledActions"
        return Provision(target, setting, (unread_limit(name, left_out, scalable.place),) if left_out else ())

    low, high = as_number(scalable["MinCapacity"]), as_number(scalable["MaxCapacity"])
    actions = [*scalable.each("ScheduledActions"), *(part for part in parts if part.type != cfn.SCALING_POLICY)]
    suspended = scalable.has("SuspendedState.ScheduledScalingSuspended")
    actions = [action for action in actions if not suspended and not has_passed(action["EndTime"])]
    if doubt := doubt_in(low, high, *(one.doubt for one in parts if one.doubt != scalable.doubt)):
        return provision(doubt)
    for policy in parts:
        share = policy.get("TargetTrackingScalingPolicyConfiguration.TargetValue").read(as_number)
        least, most = limits.TRACKING_TARGETS
        if share.stated and share.known and not least <= share.value <= most:
            if not policy.has("TargetTrackingScalingPolicyConfiguration.CustomizedMetricSpecification"):
                why = f"The target is a share of the environments, from {least} to {most}, and this is {share.value:g}."
                stack.refusals.append(Refusal(target.function.label, share, why, "Write 70% as 0.7.", "provisioned"))
            return provision(Unknown("its target is not a share of the environments"))
        if share.value is not None:
            tracking = {"kind": "tracking", "target": share.value, "min": low, "max": high}
            left_out = "A schedule moves the bounds of tracking" if actions else ""
            return provision(doubt_in(share.value) or tracking, left_out)
    amount = _scheduled(actions, start, low, high)
    some_days = {one: times for one in actions if (times := cron(one["Schedule"])) and times.days}
    if some_days and isinstance(amount, dict):
        amount = _on_some_days(amount, actions, some_days)
    return provision(amount, "It scales on some days only" if some_days else "")


def _on_some_days(daily: dict[str, Any], actions: list[Resource], some_days: dict[Resource, Cron]) -> Any:
    """A schedule whose actions skip days. The model has one only if it rests at its least count on those."""
    (action, times), least = next(iter(some_days.items())), min(daily["count"])
    midnight_hour = -utc_offset_s(action["Timezone"]) / 3_600
    _, overnight = max(zip([(hour - midnight_hour) % 24 for hour in daily["at_hour"]], daily["count"], strict=True))
    floors = [one.get("ScalableTargetAction.MinCapacity").read(as_number) for one in actions if one not in some_days]
    most_at_rest = max([overnight, *(floor.value or 0 for floor in floors)])
    if most_at_rest > least or any(other.days != times.days for other in some_days.values()):
        return Unknown("its scheduled scaling differs from day to day")
    return daily | {"days_per_month": times.days_per_month}


def _scheduled(actions: list[Resource], count: Any, low: Any, high: Any) -> Any:
    """An action moves the bounds, and the count moves only if it lies outside them. By the second day it repeats."""
    moves = []
    for action in actions:
        bounds = [
            action.get(f"ScalableTargetAction.{key}").read(as_number).value for key in ("MinCapacity", "MaxCapacity")
        ]
        if doubt := doubt_in(action["Schedule"], action["Timezone"], *bounds):
            return doubt
        if not (times := cron(action["Schedule"], action["Timezone"])):
            return Unknown("its scheduled scaling does not repeat daily")
        moves += [(at_s / 3_600, bounds) for at_s in times.at_s]
    if doubt := doubt_in(count):
        return doubt
    count, counts = min(max(count, low), high), {}
    for hour, (least, most) in sorted(moves, key=lambda move: move[0]) * 2:
        low, high = low if least is None else least, high if most is None else most
        counts[hour] = count = min(max(count, low), max(high, low))
    if len(set(counts.values())) < 2:
        return count
    return {"kind": "schedule", "at_hour": list(counts), "count": list(counts.values())}
