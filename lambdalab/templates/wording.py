"""A scenario's key and value, as the owner of a template would type them."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from lambdalab.model.base import plain
from lambdalab.templates.construct_props import DURATIONS
from lambdalab.templates.description import Template
from lambdalab.templates.resources import Property
from lambdalab.templates.values import Place

_PER_SECOND = {"RetentionPeriodHours": 1 / 3_600, "retention_period": 1 / 3_600}  # where the unit is not a second
_PER_SECOND |= dict.fromkeys(("TimeoutInMillis", "timeoutInMillis", "timeout_milliseconds"), 1_000)
_OFF_IF_ABSENT = ("trigger.partial_responses", "trigger.high_throughput", "provisioned")
_OF_THE_SENDER = {"trigger.fifo_groups": "`MessageGroupId` values", "trigger.keys": "partition keys"}
_IN_THE_CDK = {
    "snapStart": "SnapStartConf.ON_PUBLISHED_VERSIONS",
    "deadLetterQueue": "QUEUE",
    "fifoThroughputLimit": "FifoThroughputLimit.PER_MESSAGE_GROUP_ID",
}


class Edit(NamedTuple):
    """A change to make, such as "Set" and "`Timeout: 30` on Worker", and its place if that is in a template."""

    verb: str
    text: str
    place: Place | None = None

    def __str__(self) -> str:
        return f"{self.verb} {self.text}"


def in_the_sender(path: str, value: Any) -> Edit | None:
    """A change that only the code that sends the requests can make. None for any other."""
    noun, function = _OF_THE_SENDER.get(key_of(path)), path.removeprefix("functions.").partition(".")[0]
    if noun and isinstance(value, int):
        return Edit("Use", f"{value:,} different {noun} in the code that sends to {function}")
    return None


def spelt(template: Template, path: str, value: Any) -> Edit | None:
    """How to set one of `Scenario.replace`'s dotted paths in a template. None if no template has such a setting."""
    setting = template.setting(path)
    return assignment(key_of(path), value, setting) if setting and setting.is_writable else None


def key_of(path: str) -> str:
    """A dotted path without the function, source, workflow or table that it belongs to."""
    return re.sub(r"^((functions|workflows|dependencies)\.)?.*?\.(sources\.[^.]+\.)?", "", path, count=1)


def assignment(key: str, value: Any, setting: Property) -> Edit:
    """The same for a function's `key`, such as "trigger.batch_size", whose setting is at hand."""
    if key == "qualifier" and setting.name != "AutoPublishAlias":
        return Edit("Set", f"the alias {value} as the target of {setting.owner}", setting.place)
    if property_value(key, value, setting.name) is None:
        what = "provisioned concurrency" if key == "provisioned" else f"`{setting.name}`"
        return Edit("Remove", f"{what} from {setting.owner}", setting.place)
    if key == "trigger.gateway":
        return Edit("Use", f"API Gateway's {value.upper()} API for {setting.owner}", setting.place)
    return Edit("Set", _assigned(key, value, setting), setting.place)


def _assigned(key: str, value: Any, setting: Property) -> str:
    name, where = setting.name, f"on {setting.owner}"
    if key == "provisioned" and isinstance(value := plain(value), Mapping):
        bounds = ", ".join(f"{part} {json.dumps(one)}" for part, one in value.items() if part != "kind")
        return f"auto scaling ({value.get('kind')}: {bounds}) {where}"
    *outer, last = name.split(".")
    terraform = setting.syntax == "terraform"
    text = _in_the_cdk(key, value, setting) if setting.syntax == "cdk" else _in_a_template(key, value, last, terraform)
    text = f"{last} = {text}" if terraform else f"{last}: {text}"
    for block in reversed(outer):
        if not terraform:
            text = f"{block}: {{ {text} }}"
        elif block == "redrive_policy":
            text, where = f"{block} = jsonencode({{ {text} }})", f"{where}, beside its deadLetterTargetArn"
        else:  # a module takes objects, where a resource takes blocks
            text = f"{block} {{ {text} }}" if re.search(r"\baws_\w+\.", setting.owner) else f"{block} = {{ {text} }}"
    return f"`{text}` {where}"


def property_value(key: str, value: Any, name: str) -> Any:
    """A setting's value as the property `name` holds it. None if the property is then left out."""
    if value is None or (key in _OFF_IF_ABSENT and not value):
        return None
    match key:
        case "trigger.partial_responses":
            return ["ReportBatchItemFailures"]
        case "trigger.high_throughput":
            return "perMessageGroupId"
        case "architecture":
            return [value]
        case "snapstart":
            return None if value is False else "PublishedVersions"
        case "recursion":
            return value.capitalize()
        case "type" | "log_class":
            return value.upper()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return math.ceil(round(value * _PER_SECOND.get(name.rpartition(".")[2], 1), 6))
    return plain(value)


def _in_a_template(key: str, value: Any, name: str, terraform: bool) -> str:
    if key == "trigger.on_failure":
        return "QUEUE_ARN"
    written = property_value(key, value, name)
    is_word = isinstance(written, str) or key in ("architecture", "trigger.partial_responses")
    return json.dumps(written).replace('"', "") if is_word and not terraform else json.dumps(written)


def _in_the_cdk(key: str, value: Any, setting: Property) -> str:
    if setting.name in DURATIONS:
        return f"Duration.seconds({math.ceil(value)})"
    match setting.name:
        case "architecture":
            return "Architecture.ARM_64" if value == "arm64" else "Architecture.X86_64"
        case "ephemeralStorageSize":
            return f"Size.mebibytes({value})"
        case "taskTimeout":
            return f"Timeout.duration(Duration.seconds({math.ceil(value)}))"
        case "stateMachineType":
            return f"StateMachineType.{value.upper()}"
        case "recursiveLoop":
            return f"RecursiveLoop.{value.upper()}"
        case "onFailure":
            return "new SqsDlq(QUEUE)" if "EventSource" in setting.owner else "new SqsDestination(QUEUE)"
    return _IN_THE_CDK.get(setting.name) or _in_a_template("", value, setting.name, False)
