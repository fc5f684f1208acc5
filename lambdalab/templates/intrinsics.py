"""CloudFormation's parameters, conditions, mappings and intrinsic functions."""

import re
from collections.abc import Mapping
from typing import Any, Protocol

from lambdalab.templates.size_limits import Budget
from lambdalab.templates.values import (
    Block,
    Unknown,
    as_flag,
    as_number,
    doubt_in,
    mentioned,
    reference,
    section,
    text_of,
)

_VARIABLE = re.compile(r"\$\{([^${}]*)\}")
_DYNAMIC = re.compile(r"\{\{resolve:[^}]*(\}\}|$)")
_RESOLVED = Unknown("it is a dynamic reference, which AWS resolves")
_LOOP = "Fn::ForEach::"


def is_intrinsic(value: Any) -> bool:
    if not isinstance(value, dict) or len(value) != 1:
        return False
    key = next(iter(value))
    return key == "Ref" or (key.startswith("Fn::") and not key.startswith(_LOOP))


class Surroundings(Protocol):
    """What a template's expressions can see outside it."""

    def attribute(self, logical_id: str, attribute: str) -> Any: ...
    def imported(self, export: str) -> Any: ...
    def output_of(self, stack: str, output: str) -> Any: ...


class Resolver:
    """Evaluates the parts of one template. `hidden` is set if a macro may add keys to any mapping."""

    def __init__(
        self, template: Block, given: Mapping[str, Any], budget: Budget, hidden: Unknown | None, around: Surroundings
    ) -> None:
        self._template, self._budget, self._hidden, self._around = template, budget, hidden, around
        self._conditions: dict[str, bool | Unknown] = {}
        self._names = {name: _parameter(name, one, given) for name, one in section(template, "Parameters").items()}
        self._names |= {name: text_of(value) for name, value in given.items() if name.startswith("AWS::")}
        self._names["AWS::NoValue"] = None
        self._declared = self.unrolled(section(template, "Conditions"))

    def value(self, node: Any) -> Any:
        self._budget.spend()
        if isinstance(node, str):
            if "{{resolve:" not in node:
                return node
            return _RESOLVED if _DYNAMIC.fullmatch(node) else _DYNAMIC.sub(text_of(_RESOLVED), node)
        if isinstance(node, list):
            return [value for item in node if (value := self.value(item)) is not None]
        if not isinstance(node, Block):
            return node
        if is_intrinsic(node):
            ((name, argument),) = node.items()
            try:
                return self._budget.weigh(self._call(name.removeprefix("Fn::"), argument))
            except (TypeError, LookupError, AttributeError):
                return Unknown(f"its {name} is malformed, or finds nothing")
        block = Block(node.place)
        block.rest = Unknown("an included file may set it") if "Fn::Transform" in node else self._hidden
        for key, item in (node := self.unrolled(node)).items():
            block.put(key, self.value(item), node.places[key])
        return block

    def condition(self, name: Any) -> bool | Unknown:
        if not isinstance(name, str) or name not in self._declared:
            return Unknown("it rests on a condition that is not declared")
        if name not in self._conditions:
            self._conditions[name] = Unknown(f"condition {name} refers to itself")
            self._conditions[name] = self._truth(self._declared[name])
        return self._conditions[name]

    def unrolled(self, block: Any) -> Any:
        """A mapping with each `Fn::ForEach` written out. One that cannot be is left in place."""
        if not any(key.startswith(_LOOP) for key in block):
            return block
        result = Block(block.place)
        for key, loop in block.items():
            shaped = key.startswith(_LOOP) and isinstance(loop, list) and len(loop) == 3 and isinstance(loop[2], Block)
            items = self.value(loop[1]) if shaped else None
            if isinstance(items, list) and not doubt_in(*items):
                for item in items:
                    result.take(self.unrolled(self._with_item(loop[2], text_of(loop[0]), text_of(item))))
            else:
                result.put(key, loop, block.places[key])
        return result

    def _with_item(self, node: Any, name: str, item: str) -> Any:
        self._budget.spend()
        if isinstance(node, str):
            self._budget.spend(0, len(node) + node.count("{") * len(item))
            return node.replace(f"${{{name}}}", item).replace(f"&{{{name}}}", re.sub(r"[\W_]", "", item))
        if isinstance(node, list):
            return [self._with_item(part, name, item) for part in node]
        if not isinstance(node, Block) or node == {"Ref": name}:
            return node and item
        block = Block(node.place)
        for key, part in node.items():
            block.put(self._with_item(key, name, item), self._with_item(part, name, item), node.places[key])
        return block

    def _truth(self, node: Any) -> bool | Unknown:
        if isinstance(node, dict) and list(node) == ["Condition"]:
            return self.condition(node["Condition"])
        return as_flag(self.value(node))

    def _named(self, name: str) -> Any:
        if name in self._names:
            return self._names[name]
        if name.startswith("AWS::"):
            return Unknown(f"{name} is known only at deployment; give it as a parameter")
        resource, _, attribute = name.partition(".")
        if attribute.partition(".")[0] in ("Alias", "Version"):  # resources that SAM generates
            return self._around.attribute(f"{resource}.{attribute.partition('.')[0]}", "")
        return self._around.attribute(resource, attribute)

    def _call(self, name: str, raw: Any) -> Any:
        if name == "If":
            if isinstance(chosen := self.condition(raw[0]), bool):
                return self.value(raw[1 if chosen else 2])
            either = [self.value(raw[1]), self.value(raw[2])]
            return either[0] if either[0] == either[1] else doubt_in(chosen, either)
        if name in ("And", "Or"):
            truths = [self._truth(part) for part in raw]
            return name == "Or" if (name == "Or") in truths else doubt_in(*truths) or name == "And"
        if name == "Not":
            return doubt_in(truth := self._truth(raw[0])) or not truth
        if name == "Sub":
            text, own = (raw, {}) if isinstance(raw, str) else (raw[0], self.value(raw[1]))
            text = _VARIABLE.sub(lambda found: self._substituted(found[1], own), text)
            return self.value(text)
        argument = self.value(raw)
        if isinstance(argument, Unknown):
            return argument
        match name, argument:
            case "Ref" | "GetAtt", str():
                return self._named(argument)
            case "GetAtt", list():
                return doubt_in(*argument) or self._named(".".join(argument))
            case "Equals", [left, right]:
                return doubt_in(left, right) or left == right
            case "Join", [str(joint), list(items)]:
                self._budget.spend(0, len(joint) * len(items))
                return joint.join(map(text_of, items))
            case "Join", [str(), items]:
                return doubt_in(items) or Unknown("its Fn::Join is malformed, or finds nothing")
            case "Split", [str(joint), text] if joint:
                return doubt_in(text) or text.split(joint)
            case "Select", [index, items]:
                index = as_number(index)
                return doubt_in(index, items) or items[index]
            case "FindInMap", [*keys] if len(keys) > 2:
                return doubt_in(*keys[:3]) or self._looked_up(*keys)
            case "Length", list():
                return str(len(argument))  # every number in a template is read as text
            case "ToJsonString", _:
                return argument
            case "ImportValue", str():
                return self._around.imported(argument)
            case "GetStackOutput", {"StackName": str(stack), "OutputName": str(output)}:
                return self._around.output_of(stack, output)
        reason = "it comes from an include or macro" if name == "Transform" else f"Fn::{name} is not evaluated"
        tokens = "".join(reference(*mention) for mention in mentioned(argument))
        return Unknown(reason, tokens)

    def _substituted(self, name: str, own: Mapping[str, Any]) -> str:
        text = f"${{{name[1:]}}}" if name.startswith("!") else text_of(own.get(name, self._named(name.strip())))
        self._budget.spend(1, len(text))
        return text

    def _looked_up(self, name: str, first: str, second: str, options: Any = None) -> Any:
        found = self._template.get("Mappings")
        for key in (name, first, second):
            if isinstance(found, dict) and key not in found and "Fn::Transform" in found:
                return Unknown(f"mapping {name} comes from an include")
            found = found.get(key) if isinstance(found, dict) else None
        return options["DefaultValue"] if found is None else self.value(found)


def _parameter(name: str, declared: Any, given: Mapping[str, Any]) -> Any:
    declared = declared if isinstance(declared, dict) else {}
    kind, value = str(declared.get("Type")), given.get(name, declared.get("Default"))
    if as_flag(declared.get("NoEcho")) is True:
        return Unknown(f"parameter {name} is secret (NoEcho)")
    if name not in given and kind.startswith("AWS::SSM::Parameter::Value"):
        return Unknown(f"parameter {name} is read from Parameter Store")
    if value is None:
        return Unknown(f"parameter {name} has no value")
    if isinstance(value, Unknown):
        return value
    if "List" in kind:
        return [text_of(item).strip() for item in (value if isinstance(value, list) else text_of(value).split(","))]
    return text_of(value)
