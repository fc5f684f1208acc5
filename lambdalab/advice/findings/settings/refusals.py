"""Settings that AWS refuses. The model holds AWS's limits, so what it refuses AWS does."""

import re
from collections.abc import Iterator
from typing import Any

from lambdalab.advice.findings.settings.known import QUEUES, Known, fault, known_of_trigger
from lambdalab.aws import limits
from lambdalab.model.base import FieldError
from lambdalab.model.function import Function
from lambdalab.model.traffic import Poisson
from lambdalab.model.triggers import SQS, Async, Stream, Sync
from lambdalab.support.finding import Finding
from lambdalab.support.formats import number
from lambdalab.templates.description import DeclaredFunction, DeclaredTrigger
from lambdalab.templates.resources import LATEST, Refusal

_TRIGGERS = {"sync": Sync, "async": Async, "sqs": SQS, "stream": Stream}
_WINDOW = "trigger.batch_window_s"
_CHAPTERS = {  # by how a key starts; the first that matches counts
    ("timeout_s", "trigger.gateway"): "backoff",
    ("reserved", "trigger.throttle"): "throttling",
    ("trigger",): QUEUES,
    ("memory_mb", "tmp_mb", "provisioned", "qualifier"): "cost",
    ("snapstart",): "cold-starts",
}


def cannot_run(function: DeclaredFunction) -> bool:
    """Whether the model refuses the settings that would be simulated."""
    triggers: list[DeclaredTrigger | None] = [group[0] for group in function.sources().values()]
    return any(
        any(refused(function.name, known_of_trigger(function, one), {"qualifier"} & exempt(function, one)))
        for one in triggers or [None]
    )


def exempt(function: DeclaredFunction, trigger: DeclaredTrigger | None) -> set[str]:
    """Settings whose limits are other than the model's, under features that are not simulated."""
    keys = {"memory_mb", "timeout_s", "tmp_mb"} if function.resource.has("CapacityProviderConfig") else set()
    if trigger and trigger.by.has("ProvisionedPollerConfig"):
        keys |= {"trigger.batch_size", "trigger.batch_window_s", "trigger.maximum_concurrency"}
    if trigger and (trigger.misses_provisioned or not function.provisions):
        keys.add("qualifier")
    return keys


def of_refusal(name: str, refusal: Refusal) -> Finding:
    """One that the template's reader saw."""
    setting = refusal.setting
    words = f"AWS refuses this {setting.name}", refusal.why, refusal.fix, _chapter(refusal.key)
    figures = {"setting": setting.name, "resource": setting.owner}
    return Finding(name, "refused", "problem", *words, figures, file=setting.place.file, line=setting.place.line)


def refused(name: str, known: Known, exempt_keys: set[str]) -> Iterator[Finding]:
    """Each setting that the model refuses. It is then taken out, so that the next one shows."""
    values = {key: value for key, value in known.items() if value is not None and key not in exempt_keys}
    if not isinstance(values.get("provisioned"), int | float):  # auto scaling meets its limits only as it runs
        values.pop("provisioned", None)
    if values.get("trigger.kind") == "sqs" and not values.get("trigger.fifo"):
        values.setdefault(_WINDOW, 1)  # an unknown window may be one that allows any batch
    while (error := _first_error(values)) and error.path in values:
        key = error.path
        fix = next((change for change in _fixes(key, values) if _mends(change, key, values)), {})
        cause, remedy = (re.sub(r"\b(tmp_mb|reserved)\b", r"`\1`", text) for text in (error.cause, error.remedy))
        if values.get("qualifier") == LATEST and _mends({"qualifier": None}, key, values):
            remedy = "put it on an alias (in SAM, set AutoPublishAlias)"
        value = f" is {number(known[key])}" if remedy and key.startswith("trigger.") else ""
        advice = "" if fix else f"{remedy[:1].upper()}{remedy[1:] or 'Change it'}."
        words = f"AWS refuses this `{key}`", f"`{key}`{value}: {cause}.", advice
        yield fault(name, key, "refused", "problem", *words, _chapter(key), fix=fix)
        del values[key]


def _chapter(key: str) -> str:
    return next((chapter for starts, chapter in _CHAPTERS.items() if key.startswith(starts)), "what-breaks-first")


def _arguments(known: Known) -> dict[str, Any]:
    """Known settings, by dotted path, as the arguments of a `Function`."""
    table = {key: value for key, value in known.items() if "." not in key and key != "snapstart"}
    table |= {"snapstart": {"restore_s": 0}} if known.get("snapstart") else {}
    trigger = {key.removeprefix("trigger."): value for key, value in known.items() if key.startswith("trigger.")}
    trigger |= {"fifo_groups": 1} if trigger.pop("fifo", False) else {}
    trigger.pop("enabled", None)
    if not trigger.get("gateway"):
        trigger.pop("gateway_timeout_s", None)
    return table | ({"trigger": trigger} if "kind" in trigger else {})


def _first_error(values: Known) -> FieldError | None:
    """The model's first refusal of these values."""
    try:
        Function(**_arguments(values), duration_s=0, traffic=Poisson(rate_per_s=0))
    except FieldError as error:
        return error
    return None


def _mends(change: Known, key: str, values: Known) -> bool:
    error = _first_error({**values, **change})
    return error is None or error.path not in (key, *change)


def _fixes(key: str, values: Known) -> Iterator[dict[str, Any]]:
    """Changes that may mend a key, the mildest first."""
    model: Any = _TRIGGERS[values["trigger.kind"]] if key.startswith("trigger.") else Function
    field = model.model_fields.get(key.removeprefix("trigger."))
    value = values[key]
    for rule in field.metadata if field and isinstance(value, int | float) else ():
        if hasattr(rule, "ge") and value < rule.ge:
            yield {key: int(rule.ge)}
        if hasattr(rule, "le") and value > rule.le:
            yield {key: int(rule.le)}
    if key == "trigger.batch_size":
        if values.get("trigger.fifo") is False:
            yield {_WINDOW: 1}
        yield {key: limits.SQS_BATCH_SIZE}
    if key == _WINDOW:
        yield {key: 0}
