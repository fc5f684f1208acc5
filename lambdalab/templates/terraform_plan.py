"""A Terraform plan, as `terraform show -json` writes it, as resources.

A plan has the values of every module and variable. It holds secrets in clear, so whatever it marks as sensitive is
unknown here. A value that is known only after apply is traced through the configuration's references.
"""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lambdalab.support.errors import InputError
from lambdalab.templates import terraform_names
from lambdalab.templates.size_limits import MAX_JSON_MB, file_text, read_json
from lambdalab.templates.stack import Stack
from lambdalab.templates.terraform import accepted_in, declarations_in
from lambdalab.templates.values import Place, Unknown, as_list, as_mapping, reference, section, text_of

_STEP = re.compile(r'([\w-]+)(?:\[("(?:[^"\\]|\\.)*"|\d+)\])?')  # of an address: a name, and perhaps a key
_ARN = re.compile(r'(?:arn:|https://sqs\.)[^\s",]+')
_ADDRESSES = ("arn", "qualified_arn", "url", "stream_arn")  # the attributes by which a resource is named in full
_NAMES = ("name", "function_name", "id", "version", "bucket", "resource_id")  # which mean nothing out of context

Step = tuple[str, str | None]
Module = tuple[Step, ...]  # the calls that lead to one instance of a module


class _Instance(NamedTuple):
    id: str
    module: Module
    key: str | None
    planned: dict[str, Any]

    @property
    def is_data(self) -> bool:
        return self.planned.get("mode") == "data"


def is_plan(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        raise InputError(f"{path}: is a binary plan; run `terraform show -json {path.name} > plan.json`")
    text = file_text(path, MAX_JSON_MB)
    return text.lstrip().startswith("{") and '"root_module"' in text and '"format_version"' in text


def read_plan(path: Path, into: Stack) -> None:
    document = as_mapping(read_json(path))
    if document.get("errored"):
        raise InputError(f"{path}: planning failed, so resources are missing from it; mend that, and plan again")
    plan, declared = _Plan(document), {}
    with suppress(InputError):  # a plan has no lines, but the .tf files beside it do
        declared = declarations_in(path.parent)
    for instance in plan.instances:
        if not instance.is_data:
            block = declared.get(tuple(name for name, _ in _steps(instance.id)[:2]))
            kind, place = text_of(instance.planned.get("type")), block.place if block else Place(str(path), 1)
            resource = terraform_names.resource(kind, instance.id, plan.body(instance), place)
            into.resources.append(replace(resource, accepted=accepted_in(block) if block else ()))


def _steps(address: Any) -> list[Step]:
    return [(name, key.strip('"') or None) for name, key in _STEP.findall(text_of(address))]


def _planned_in(module: Any) -> Iterator[dict[str, Any]]:
    yield from map(as_mapping, as_list(as_mapping(module).get("resources")))
    for child in as_list(as_mapping(module).get("child_modules")):
        yield from _planned_in(child)


class _Plan:
    def __init__(self, document: dict[str, Any]) -> None:
        self._root = section(section(document, "configuration"), "root_module")
        changes = map(as_mapping, as_list(document.get("resource_changes")))
        self._changes = {text_of(one.get("address")): section(one, "change") for one in changes if "deposed" not in one}
        self._configurations: dict[tuple[str, ...], dict[str, Any]] = {}
        self._by_name: dict[tuple[Module, str], dict[str | None, _Instance]] = defaultdict(dict)
        self._module_keys: dict[tuple[Module, str], dict[str | None, None]] = defaultdict(dict)
        self._by_address: dict[str, str] = {}
        values = section(document, "planned_values") or section(document, "values")  # a state has the second
        planned = [(one, _steps(one.get("address"))) for one in _planned_in(values.get("root_module"))]
        counted = {(*steps[:at], name) for _, steps in planned for at, (name, key) in enumerate(steps) if key == "1"}
        self.instances = [self._instance(one, steps, counted) for one, steps in planned if steps]

    def _instance(self, planned: dict[str, Any], steps: list[Step], counted: set[Any]) -> _Instance:
        """Its id is as in the reader of .tf files: with no index where `count` only turns a resource on."""
        words = [
            name if key is None or (key == "0" and (*steps[:at], name) not in counted) else f"{name}[{key}]"
            for at, (name, key) in enumerate(steps)
        ]
        module: Module = ()
        while len(steps) > 2 and steps[0][0] == "module":
            self._module_keys[module, steps[1][0]][steps[1][1]] = None
            module, steps = (*module, steps[1]), steps[2:]
        instance = _Instance(".".join(words), module, steps[-1][1], planned)
        self._by_name[module, ".".join(name for name, _ in steps)][instance.key] = instance
        for attribute in () if instance.is_data else reversed(_ADDRESSES):
            if isinstance(address := section(planned, "values").get(attribute), str):
                self._by_address[address] = reference(instance.id, attribute)
        return instance

    def body(self, instance: _Instance) -> Any:
        planned = instance.planned
        change = self._changes.get(text_of(planned.get("address")), {})
        expressions = section(self._declared(instance), "expressions")
        # What the provider will compute, and no expression sets, has AWS's default.
        pending = {
            key: one for key, one in section(change, "after_unknown").items() if one is not True or key in expressions
        }
        marks = [planned.get("sensitive_values"), change.get("after_sensitive")]
        return self._value(section(planned, "values"), pending, marks, expressions, instance)

    def _value(self, value: Any, pending: Any, marks: list[Any], expression: Any, owner: _Instance) -> Any:
        """`pending`, each of the sensitive `marks`, and `expression` have the shape of the value, as far as they go."""
        if True in marks:
            return Unknown("the plan marks it as sensitive")
        if pending is True:
            return self._after_apply(expression, owner)

        def inner(key: str | int) -> Any:
            is_whole = {"references", "constant_value"} & set(as_mapping(expression))
            own = expression if is_whole else _item(expression, key)
            return self._value(_item(value, key), _item(pending, key), [_item(one, key) for one in marks], own, owner)

        if isinstance(value, list):
            return [inner(index) for index in range(len(value))] or None
        if isinstance(value, dict):
            return {key: inner(key) for key in value | as_mapping(pending)} or None
        if isinstance(value, str):
            for other, attribute in self._referred(expression, owner.module, owner):
                if attribute in _NAMES and section(other.planned, "values").get(attribute) == value:
                    return reference(other.id, attribute)
            return _ARN.sub(self._as_reference, value) or None
        is_unset = value == 0 and expression is None and self._root  # the provider writes 0 for a number that is unset
        return None if is_unset else value

    def _as_reference(self, found: re.Match[str]) -> str:
        """An ARN or URL with the longest part of it that names a resource as a reference to that."""
        head, joint, text = found[0].rpartition("/functions/")
        for end in [len(text), *(one.start() for one in reversed([*re.finditer("[:/]", text)]))]:
            if text[:end] in self._by_address:
                return head + joint + self._by_address[text[:end]] + text[end:]
        return found[0]

    def _after_apply(self, expression: Any, owner: _Instance) -> Any:
        referred = list(self._referred(expression, owner.module, owner))
        if len(referred) == 1 and referred[0][0].planned.get("type") == "aws_iam_policy_document":
            return self.body(referred[0][0])
        # What has a known value cannot be the cause.
        later = [(one, name) for one, name in referred if name not in section(one.planned, "values")] or referred
        tokens = list(dict.fromkeys(reference(one.id, attribute) for one, attribute in later))
        if len({one.id for one, _ in later}) == 1 and not later[0][0].is_data:
            return tokens[0]
        return Unknown("the plan knows it only after apply", "".join(tokens))

    def _referred(self, expression: Any, module: Module, owner: _Instance) -> Iterator[tuple[_Instance, str]]:
        """The resources and attributes that an expression refers to, through variables, outputs and for_each."""
        listed = [text_of(text) for text in as_list(as_mapping(expression).get("references"))]
        for index, text in enumerate(listed):
            if index and listed[index - 1].startswith((f"{text}.", f"{text}[")):  # each is followed by its own parts
                continue
            steps: list[Step] = [*_steps(text), ("", None), ("", None), ("", None)]
            (first, _), (name, key), *rest = steps
            if first == "var" and module:
                call = section(section(self._module(module[:-1]), "module_calls"), module[-1][0])
                yield from self._referred(section(call, "expressions").get(name), module[:-1], owner)
            elif (first, name) == ("each", "value") and module == owner.module:
                over = self._declared(owner).get("for_each_expression")
                for other, attribute in self._referred(over, module, owner) if over is not expression else ():
                    yield other, attribute or rest[0][0]
            elif first == "module":
                for own in _chosen(self._module_keys[module, name], key, owner):
                    output = section(section(self._module(inner := (*module, (name, own))), "outputs"), rest[0][0])
                    yield from self._referred(output.get("expression"), inner, owner)
            else:
                if first == "data":
                    first = f"data.{name}"
                    name, key = rest.pop(0)
                instances = self._by_name.get((module, f"{first}.{name}"), {})
                yield from ((instances[own], rest[0][0]) for own in _chosen(instances, key, owner))

    def _module(self, module: Module) -> dict[str, Any]:
        found = self._root
        for name, _ in module:
            found = section(section(section(found, "module_calls"), name), "module")
        return found

    def _declared(self, instance: _Instance) -> dict[str, Any]:
        """An instance's block in the configuration."""
        if (path := tuple(name for name, _ in instance.module)) not in self._configurations:
            blocks = map(as_mapping, as_list(self._module(instance.module).get("resources")))
            self._configurations[path] = {text_of(block.get("address")): block for block in blocks}
        address = f"{instance.planned.get('type')}.{instance.planned.get('name')}"
        return self._configurations[path].get(f"data.{address}" if instance.is_data else address, {})


def _chosen(keys: dict[str | None, Any], stated: str | None, owner: _Instance) -> list[str | None]:
    """Which instances a reference means. One with no key of its own is taken to use that of its resource or module."""
    wanted = [stated] if stated else [owner.key, *(key for _, key in reversed(owner.module))]
    return [key for key in wanted if key in keys][:1] or ([] if stated else list(keys))


def _item(container: Any, key: Any) -> Any:
    if isinstance(container, list):
        return container[key] if isinstance(key, int) and key < len(container) else None
    return as_mapping(container).get(key)
