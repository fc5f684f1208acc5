"""All the resources of an application, and how one of them finds another."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from lambdalab.aws import cfn
from lambdalab.model.unread import UnreadLimit
from lambdalab.templates.resources import LATEST, PUBLISHED, Omission, Refusal, Resource, Target, same_version
from lambdalab.templates.values import TOKEN, Place, Unknown, doubt_in, mentioned, text_of, texts_in

# The property that holds a resource's name, and its service as its ARN or URL has it.
_NAMED_BY = {
    cfn.FUNCTION: ("FunctionName", "lambda"),
    cfn.QUEUE: ("QueueName", "sqs"),
    cfn.TOPIC: ("TopicName", "sns"),
    cfn.STREAM: ("Name", "kinesis"),
    cfn.TABLE: ("TableName", "dynamodb"),
    cfn.BUS: ("Name", "events"),
    cfn.RULE: ("Name", "events"),
    cfn.BUCKET: ("BucketName", "s3"),
    cfn.ROLE: ("RoleName", "iam"),
    cfn.WORKFLOW: ("StateMachineName", "states"),
}
_INVOKE_NOTHING = (
    *(cfn.ALIAS, cfn.VERSION, "Lambda::Provisioning", "Lambda::EventInvokeConfig"),
    *("ApplicationAutoScaling", "CloudWatch", "aws_cloudwatch"),
)


@dataclass(eq=False)
class Stack:
    """What the reader of a language gives. Its lookups are built on first use, so add every resource before that."""

    resources: list[Resource] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    unread: list[UnreadLimit] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)
    shared_files: set[str] = field(default_factory=set)  # they hold variables or locals, which any resource may use
    region: str | None = None
    account: dict[str, float] = field(default_factory=dict)  # its quotas, under the scenario's keys, and `unreserved`
    _default_buses: dict[str, Resource] = field(default_factory=dict)

    @cached_property
    def _by_id(self) -> dict[str, Resource]:
        return {resource.id: resource for resource in reversed(self.resources)}  # a resource precedes its parts

    @cached_property
    def _by_type(self) -> dict[str, list[Resource]]:
        by_type = defaultdict(list)
        for resource in self.resources:
            by_type[resource.type].append(resource)
        return by_type

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Resource | None]:
        """None for a name that two stacks use, as those of two accounts may."""
        by_name: dict[tuple[str, str], Resource | None] = {}
        for kind, (key, _) in _NAMED_BY.items():
            for resource in self.of(kind):
                if isinstance(name := resource[key], str) and TOKEN.sub("", name):
                    other = by_name.get((kind, name), resource)
                    by_name[kind, name] = resource if other and other.stack == resource.stack else None
        return by_name

    def of(self, *types: str) -> list[Resource]:
        return [resource for kind in types for resource in self._by_type[kind]]

    def mentioned(self, value: Any, *types: str) -> list[Resource]:
        """The resources that a value refers to, at any depth: those of these types, or of any."""
        found = (self._by_id.get(name) for name, _ in mentioned(value))
        return list(dict.fromkeys(one for one in found if one and (not types or one.type in types)))

    def find(self, value: Any, *types: str) -> Resource | None:
        """The resource that a reference, a name, an ARN or a URL stands for."""
        if not isinstance(value, str):
            return None
        anywhere = re.sub(r"^arn:[^:]*:([^:]*):[^:]*:[^:]*:", r"\1:", value)  # its Region and account may be *
        *before, name = re.split("[:/]", re.sub(r"/(stream|index)/.*|[:/]\*.*", "", anywhere))
        named = (
            self._by_name.get((kind, name))
            for kind in types
            if kind in _NAMED_BY and (not before or _NAMED_BY[kind][1] in value)
        )
        return next(iter(self.mentioned(value, *types)), None) or next(filter(None, named), None)

    def whole(self, part: Resource) -> Resource:
        """The resource that a part, such as one item of a list, belongs to."""
        return part if part.shorthand else self._by_id.get(part.id, part)

    def bus(self, value: Any, environment: str) -> Resource | None:
        """The bus that a value stands for. Each account has a default one, which no template declares."""
        if text_of(value).rpartition("/")[2] != "default":
            return self.find(value, cfn.BUS)
        return self._default_buses.setdefault(environment, Resource("default", cfn.BUS, None, Place("", 0)))

    def target(self, value: Any, qualifier: Any = None, _depth: int = 0) -> Target | None:
        """The function, alias or version that a reference, a name or an ARN stands for."""
        if value is None or _depth > 2:
            return None
        if qualifier is not None:
            value = f"{text_of(value)}:{text_of(qualifier)}"
        for alias in self.mentioned(value, cfn.ALIAS, cfn.VERSION):
            if inner := self.target(alias["FunctionName"], None, _depth + 1):
                if alias.type == cfn.VERSION:
                    return Target(inner.function, PUBLISHED, alias.id)
                return Target(inner.function, doubt_in(alias["Name"]) or text_of(alias["Name"]), self._version(alias))
        tail = re.split("function:|/functions/", text_of(value))[-1]
        name, _, suffix = re.sub("/(response-streaming-)?invocations$", "", tail).partition(":")
        named = self._by_name.get((cfn.FUNCTION, name))
        functions = [named] if named else self.mentioned(tail, cfn.FUNCTION) or self.mentioned(value, cfn.FUNCTION)
        if len(functions) != 1:
            return None
        (function,) = functions
        if isinstance(value, Unknown):
            return Target(function, value)
        if any(attribute.startswith(("qualified_", "version")) for _, attribute in mentioned(value)):
            return Target(function, PUBLISHED if function["Publish"] else LATEST, function.id)
        if "${" in suffix:
            return Target(function, Unknown("it comes from a stage variable"))
        return Target(function, doubt_in(suffix) or suffix or LATEST)

    def used_otherwise(self, target: Target) -> bool:
        """Whether anything names an alias or version, other than to provision or scale it: it may be invoked so."""
        return any(same_version(other, target) is not False for other in self._named_targets[target.function])

    @cached_property
    def _named_targets(self) -> dict[Resource, set[Target]]:
        named = defaultdict(set)
        bodies = [resource.body for resource in self.resources if not resource.type.startswith(_INVOKE_NOTHING)]
        for target in filter(None, map(self.target, set(texts_in(bodies)))):
            named[target.function].add(target)
        return named

    def _version(self, alias: Resource) -> Any:
        version = alias["FunctionVersion"]
        return next((name for name, _ in mentioned(version)), doubt_in(version) or (version and text_of(version)))
