"""The resources found so far, under their ids in the template, and what could not be read."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, count
from typing import Any, NamedTuple

from lambdalab.aws import cfn
from lambdalab.collect.client import Aws, CallFailed

WITHHELD = "(withheld)"  # in place of a value whose presence matters

# How each type's ARN goes on after the partition, up to the resource's name.
_ARN_STARTS = {
    cfn.FUNCTION: "lambda:{region}:{account}:function:",
    cfn.ROLE: "iam::{account}:role/",
    cfn.WORKFLOW: "states:{region}:{account}:stateMachine:",
    cfn.QUEUE: "sqs:{region}:{account}:",
    cfn.TOPIC: "sns:{region}:{account}:",
    cfn.STREAM: "kinesis:{region}:{account}:stream/",
    cfn.TABLE: "dynamodb:{region}:{account}:table/",
    cfn.RULE: "events:{region}:{account}:rule/",
    cfn.BUS: "events:{region}:{account}:event-bus/",
    cfn.SCHEDULE: "scheduler:{region}:{account}:schedule/",
    cfn.BUCKET: "s3:::",
    cfn.REST_API: "execute-api:{region}:{account}:",  # or an HTTP or WebSocket API, whose ARN looks the same
}
_NAMES_WITH_SLASHES = (cfn.ROLE, cfn.RULE, cfn.BUS, cfn.SCHEDULE)


class ResourceKey(NamedTuple):
    """A resource's CloudFormation type, without `AWS::`, and its name in AWS."""

    type: str
    name: str


@dataclass(frozen=True)
class ArnLink:
    """An ARN in a property. It is written as a `Ref` if its resource gets into the template, and else as it is."""

    arn: str


class Inventory:
    """Each resource that is read may name others, which then wait in `pending`."""

    def __init__(self, aws: Aws, partition: str, account: str) -> None:
        self.aws, self.account = aws, account
        self.pending: deque[ResourceKey] = deque()
        self.resources: dict[ResourceKey, dict[str, Any]] = {}  # as the template will have them
        self.wanted_ids: dict[ResourceKey, str] = {}  # a stack's logical ids, and others that say more than a name
        self.parameters: dict[str, Any] = {}
        self.unread: list[dict[str, Any]] = []
        self.last_modified: dict[str, str] = {}  # by function, where that is the time of its last deployment
        self.dimensions: dict[ResourceKey, dict[str, str]] = {}  # of each resource that has metrics
        self.variables: dict[ResourceKey, set[str]] = {}  # the words in each function's variables; never written
        self._seen: set[ResourceKey] = set()
        self._ids: dict[ResourceKey, str] = {}
        self._taken_ids = {"Account"}  # which names the metrics of the whole Region
        self._arn_starts = {
            kind: f"arn:{partition}:" + start.format(region=aws.region, account=account)
            for kind, start in _ARN_STARTS.items()
        }

    def arn(self, key: ResourceKey) -> str:
        return self._arn_starts[key.type] + key.name

    def key(self, arn: str) -> ResourceKey | None:
        """The resource of this account and Region that an ARN or a queue's URL names, or names a part of."""
        if queue := re.fullmatch(rf"https?://[^/]+/{self.account}/([\w.-]+)", arn):
            elsewhere = re.match(rf"https?://sqs\.(?!{self.aws.region}\.)", arn)
            return None if elsewhere else ResourceKey(cfn.QUEUE, queue[1])
        for kind, start in self._arn_starts.items():
            pattern = r"([\w.+=,@/-]+)()" if kind in _NAMES_WITH_SLASHES else r"([\w.-]+)([:/].*)?"
            if arn.startswith(start) and (found := re.fullmatch(pattern, arn.removeprefix(start))):
                return ResourceKey(kind, found[1])
        return None

    def select(self, key: ResourceKey) -> None:
        """Have a resource read, once."""
        if key not in self._seen:
            self._seen.add(key)
            self.pending.append(key)

    def link(self, arn: str | None) -> ArnLink | None:
        """Refer to a resource and have it read. A function is read only if the user chose it."""
        if arn and (key := self.key(arn)) and key.type != cfn.FUNCTION:
            self.select(key)
        return ArnLink(arn) if arn else None

    def keys(self, *types: str) -> list[ResourceKey]:
        return [key for key in self.resources if key.type in types]

    def add(self, key: ResourceKey, properties: dict[str, Any], cloudformation_type: str | None = None) -> None:
        self.resources[key] = {"Type": f"AWS::{cloudformation_type or key.type}", "Properties": properties}

    def id_of(self, key: ResourceKey) -> str:
        """The stack's logical id, or else the name in AWS; with more after it, if another resource has that."""
        if key not in self._ids:
            name = key.name + key.type.rpartition(":")[2]
            choices = chain([self.wanted_ids.get(key, key.name), key.name, name], (f"{name}{n}" for n in count(2)))
            ids = (re.sub(r"[^A-Za-z0-9_-]+", "_", choice) for choice in choices)
            self._ids[key] = next(one for one in ids if one not in self._taken_ids)
            self._taken_ids.add(self._ids[key])
        return self._ids[key]

    def ref(self, key: ResourceKey) -> dict[str, str]:
        return {"Ref": self.id_of(key)}

    def unknown(self, key: ResourceKey, setting: str) -> dict[str, str]:
        """A parameter with no value. The template's reader takes it as unknown, and `--parameter` can fill it in."""
        name = self.id_of(key) + setting
        self.parameters[name] = {"Type": "String"}
        return {"Ref": name}

    @contextmanager
    def reading(self, what: str, key: ResourceKey | None = None) -> Iterator[None]:
        """If a call in the block fails, or its answer has a new shape, record what is unknown and go on."""
        try:
            yield
        except (CallFailed, LookupError, TypeError, AttributeError, json.JSONDecodeError) as error:
            why = (
                error if isinstance(error, CallFailed) else f"AWS's answer was not as expected ({type(error).__name__})"
            )
            resource = self.id_of(key) if key else None
            self.unread.append(unread(resource, f"{what} of {resource}" if key else what, why, "settings"))

    def written(self, value: Any) -> Any:
        """A value as the template holds it: with its links resolved, and without absent properties."""
        if isinstance(value, dict):
            return {name: self.written(item) for name, item in value.items() if item is not None}
        if isinstance(value, list):
            return [self.written(item) for item in value]
        if isinstance(value, datetime):
            return value.astimezone(UTC).isoformat()
        if not isinstance(value, ArnLink):
            return value
        key = self.key(value.arn)
        if key is None or key not in self.resources:
            return value.arn
        if key.type == cfn.FUNCTION and (qualifier := value.arn.removeprefix(self.arn(key))):
            return {"Fn::Sub": f"${{{self.id_of(key)}.Arn}}{qualifier}"}
        return self.ref(key)


def unread(resource: str | None, what: str, why: object, part: str) -> dict[str, Any]:
    """An entry in the template's list of what could not be read. The `part` is settings, metrics or logs."""
    return {"Resource": resource, "What": what, "Why": str(why), "Part": part}


def allowed(source: Mapping[str, Any], *paths: str) -> dict[str, Any]:
    """Only these dotted paths of an answer from AWS, each name with a capital, as in CloudFormation.

    Examples
    --------
    >>> allowed({"size": 3, "Tags": "secret", "Retry": {"Count": 2, "Input": "secret"}}, "size", "Retry.Count", "Age")
    {'Size': 3, 'Retry': {'Count': 2}}
    """
    kept: dict[str, Any] = {}
    for path in paths:
        name, _, rest = path.partition(".")
        value, capitalised = source.get(name), name[0].upper() + name[1:]
        if rest and (inner := allowed(value or {}, rest)):
            kept[capitalised] = kept.get(capitalised, {}) | inner
        elif not rest and value is not None:
            kept[capitalised] = value
    return kept
