"""Terraform's language: its syntax trees, and the values of its expressions."""

import json
import operator
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

from lambdalab.support.errors import InputError
from lambdalab.templates.hcl_functions import FAULTS, Members, call, pairs
from lambdalab.templates.size_limits import Budget, file_text
from lambdalab.templates.values import Block, MappingStart, Place, Unknown, as_flag, as_number, doubt_in, text_of

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": operator.mod}
_ORDER: dict[str, Any] = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LABELS = {"resource": 3, "data": 3, "module": 2, "variable": 2, "output": 2, "locals": 1}  # with the type itself
_BARE_EXPONENT = re.compile(r"(?<=[\s=(,\[])(-?\d+)([eE][+-]?\d+)\b")
_DEFINITIONS = (".json", ".yaml", ".yml", ".tpl", ".tftpl", ".tmpl")
_META = {"count", "for_each", "depends_on", "provider", "providers", "lifecycle", "provisioner", "connection"}


class Lazy:
    """An object whose attributes are worked out when they are asked for."""

    def __init__(self, attribute: Callable[[str], Any]) -> None:
        self.attribute = attribute


class Uncounted(Lazy):
    """Instances whose number is unknown: any index or key gives the one that stands for them all."""

    def __init__(self, instance: Lazy, doubt: Unknown) -> None:
        super().__init__(lambda _: instance)
        self.instance, self.doubt = instance, doubt


class JsonText(NamedTuple):
    """A string of Terraform's JSON syntax that holds expressions, parsed as a heredoc."""

    node: Node


@dataclass(frozen=True)
class Body:
    """A block as it is written: its type and labels, and its attributes and inner blocks, not yet evaluated.

    An attribute is a syntax tree or, from a JSON file, a value that may have some in it.
    """

    labels: tuple[str, ...]
    place: Place
    attributes: dict[str, tuple[Any, Place]] = field(default_factory=dict)
    blocks: list["Body"] = field(default_factory=list)
    comments: list[tuple[str, Place]] = field(default_factory=list)  # those just above it, and those in it

    def source(self, attribute: str) -> str:
        value = self.attributes[attribute][0]
        node = value.node if isinstance(value, JsonText) else value
        return _text(node) if isinstance(node, Node) else repr(node)


@cache
def parser() -> Parser:
    return Parser(Language(tree_sitter_hcl.language()))


def read_hcl(path: Path, budget: Budget) -> Body:
    text = file_text(path)
    budget.spend(1, len(text))
    node = parser().parse(text.encode() + b"\n").root_node
    if node.has_error:  # the grammar wants a point before an exponent
        node = parser().parse(_BARE_EXPONENT.sub(r"\1.0\2", text).encode() + b"\n").root_node
    if node.has_error:
        while faulty := [child for child in node.children if child.has_error]:
            node = faulty[0]
        raise InputError(f"{path}:{node.start_point[0] + 1}: is not valid Terraform; run `terraform validate`")
    return _body(node, str(path))


def expression(text: str, place: Place | str) -> Node:
    root = parser().parse(f"x = {text}\n".encode()).root_node
    if root.has_error:
        raise InputError(f"{place}: is not valid Terraform; run `terraform validate`")
    return _body(root, "").attributes["x"][0]


def heredoc(text: str, place: Place | str) -> JsonText:
    return JsonText(expression(f"<<END_OF_TEXT\n{text}\nEND_OF_TEXT", place).children[0].children[0])


def _body(node: Node, file: str) -> Body:
    labels = tuple(_text(part).strip('"') for part in node.children if part.type in ("identifier", "string_lit"))
    body = Body(labels, MappingStart.at(file, node.start_point[0] + 1, node.start_point[1]))
    above = node
    while (before := above.prev_sibling or (above.parent and above.parent.prev_sibling)) and before.type == "comment":
        body.comments.append((_text(above := before), Place(file, before.start_point[0] + 1)))
    for item in (item for inner in node.children for item in (inner.children if inner.type == "body" else [inner])):
        if item.type == "comment":
            body.comments.append((_text(item), Place(file, item.start_point[0] + 1)))
        elif item.type == "attribute":
            name, *_, value = parts(item)
            body.attributes[_text(name)] = value, Place(file, item.start_point[0] + 1)
        elif item.type == "block":
            body.blocks.append(_body(item, file))
    return body


def parts(node: Node) -> list[Node]:
    return [child for child in node.children if child.type != "comment"]


def _inner(node: Node, kind: str) -> list[Node]:
    return [child for child in node.children if child.type == kind]


def _text(node: Node) -> str:
    return (node.text or b"").decode()


@dataclass(frozen=True)
class Scope:
    """Evaluates expressions. `outer` gives the module's names, and `names` those of the loops around."""

    outer: Callable[[str], Any]
    budget: Budget
    names: Mapping[str, Any] = field(default_factory=dict)
    file: str = ""

    def having(self, **names: Any) -> "Scope":
        return replace(self, names={**self.names, **names})

    def attribute(self, body: Body, name: str, default: Any = None) -> Any:
        if name not in body.attributes:
            return default
        node, place = body.attributes[name]
        try:
            return self.budget.weigh(replace(self, file=place.file)._evaluated(node))
        except InputError:
            raise
        except FAULTS:
            return Unknown(f"the expression at {place} cannot be evaluated")

    def _evaluated(self, value: Any) -> Any:
        match value:
            case Node():
                return self.value(value)
            case JsonText(node):
                return self._template(node, last_newline=False)
            case Body():
                return self.block(value)
            case list():
                return [self._evaluated(item) for item in value]
            case Block() if any("${" in key for key in value):
                return Unknown(f"the keys at {value.place} are not evaluated")
            case Block():
                block = Block(value.place).take(value)
                block.update({key: self._evaluated(item) for key, item in value.items()})
                return block
        return value

    def block(self, body: Body) -> Block:
        """Every attribute, and each kind of inner block as a list."""
        block = Block(body.place)
        for name, (_, place) in body.attributes.items():
            if name not in _META:
                block.put(name, self.attribute(body, name), place)
        for inner in body.blocks:
            if (name := inner.labels[-1]) in _META:
                continue
            more: Any = self._dynamic(inner) if inner.labels[0] == "dynamic" else [self.block(inner)]
            before = block.get(name, [])
            block.put(name, doubt_in(before, more) or [*before, *more], block.places.get(name, inner.place))
        return block

    def _dynamic(self, body: Body) -> list[Block] | Unknown:
        items = self.attribute(body, "for_each")
        if not isinstance(items, list | dict):
            return doubt_in(items) or Unknown(f"the for_each at {body.place} is no collection")
        name = body.source("iterator") if "iterator" in body.attributes else body.labels[-1]
        scopes = (self.having(**{name: {"key": key, "value": item}}) for key, item in pairs(items))
        return [scope.block(content) for scope in scopes for content in body.blocks]

    def value(self, node: Node) -> Any:
        self.budget.spend()
        match node.type:
            case "numeric_lit":
                return as_number(_text(node))
            case "bool_lit" | "null_lit":
                return json.loads(_text(node))
            case "variable_expr":
                return self.names[name] if (name := _text(node)) in self.names else self.outer(name)
            case "string_lit" | "quoted_template" | "heredoc_template":
                return self._template(node)
            case "tuple":
                return [self.value(item) for item in _inner(node, "expression")]
            case "object":
                return self._object(node)
            case "for_tuple_expr" | "for_object_expr":
                return self._loop(node)
            case "conditional":
                return self._conditional(_inner(node, "expression"))
            case "function_call":
                return self._call(node)
            case "unary_operation":
                sign, *operand = parts(node)
                value = (as_flag if sign.type == "!" else as_number)(self._term(operand))
                return value if isinstance(value, Unknown) else not value if sign.type == "!" else -value
            case "binary_operation":
                return self._binary(parts(node))
        return self._term(parts(node))

    def _term(self, nodes: list[Node]) -> Any:
        first, *steps = (node for node in nodes if node.is_named)
        return self._followed(self.value(first), steps)

    def _followed(self, value: Any, steps: list[Node]) -> Any:
        for position, step in enumerate(steps):
            if isinstance(value, Unknown):
                break
            if step.type == "splat":
                rest = [*parts(step.children[0])[1:], *steps[position + 1 :]]
                if isinstance(value, Uncounted):
                    return doubt_in(value.doubt, self._followed(value.instance, parts(step.children[0])[1:]))
                items = value if isinstance(value, list) else [] if value is None else [value]
                if step.children[0].type == "full_splat":
                    return [self._followed(item, rest) for item in items]
                value = [self._followed(item, parts(step.children[0])[1:]) for item in items]
                continue
            index = _inner(step.children[0], "expression")
            key = self.value(index[0]) if index else _text(step).lstrip(". \n\t")
            if doubt := doubt_in(key, value):
                return doubt
            if isinstance(value, Lazy):
                value = value.attribute(text_of(key))
            else:
                value = value[int(key) if isinstance(value, list) else text_of(key)]
        return value

    def _template(self, node: Node, last_newline: bool = True) -> Any:
        source, start = node.text or b"", node.start_byte
        heredoc = node.type == "heredoc_template"
        position = source.index(b"\n") + 1 if heredoc else 1
        end = source.rindex(b"\n") + last_newline if heredoc else len(source) - 1
        pieces: list[Any] = []
        for part in node.children:
            if part.type == "template_directive":
                return Unknown("a template directive is not evaluated")
            if part.type == "template_interpolation":
                pieces += [_literal(source[position : part.start_byte - start], heredoc)]
                pieces += [self.value(_inner(part, "expression")[0])]
                position = part.end_byte - start
        pieces.append(_literal(source[position:end], heredoc))
        if len(pieces) == 3 and pieces[0] == pieces[2] == "":
            return pieces[1]
        return "".join(self.budget.weigh(text_of(piece)) for piece in pieces)

    def _object(self, node: Node) -> Block | Unknown:
        block = Block(MappingStart.at(self.file, node.start_point[0] + 1, node.start_point[1]))
        for item in _inner(node, "object_elem"):
            name, value = _inner(item, "expression")
            key = _text(name) if [part.type for part in name.children] == ["variable_expr"] else self.value(name)
            block.put(text_of(key), self.value(value), Place(self.file, item.start_point[0] + 1))
        return doubt_in(*block) or block

    def _loop(self, node: Node) -> Any:
        (intro,), results = _inner(node, "for_intro"), _inner(node, "expression")
        names, items = [*map(_text, _inner(intro, "identifier"))], self.value(_inner(intro, "expression")[0])
        if doubt := doubt_in(items):
            return doubt
        rows = []
        for pair in pairs(items):
            scope = self.having(**dict(zip(reversed(names), reversed(pair), strict=False)))
            tests = [as_flag(scope.value(_inner(test, "expression")[0])) for test in _inner(node, "for_cond")]
            if doubt := doubt_in(*tests):
                return doubt
            if all(tests):
                rows.append([self.budget.weigh(scope.value(result)) for result in results])
        if node.type == "for_tuple_expr":
            return [value for (value,) in rows]
        grouped: dict[str, list[Any]] = {}
        for key, value in rows:
            grouped.setdefault(text_of(key), []).append(value)
        return doubt_in(*grouped) or (grouped if _inner(node, "ellipsis") else {k: v[-1] for k, v in grouped.items()})

    def _conditional(self, nodes: list[Node]) -> Any:
        # The grammar groups `a ? b : c ? d : e` from the left, and Terraform from the right.
        while nodes[0].children[0].type == "conditional":
            nodes = _inner(nodes[0].children[0], "expression") + nodes[1:]
        for test, result in zip(nodes[::2], nodes[1::2], strict=False):
            if isinstance(truth := as_flag(self.value(test)), Unknown):
                return doubt_in(truth, list(self._those_that_work(nodes[1:])))
            if truth:
                return self.value(result)
        return self.value(nodes[-1])

    def _those_that_work(self, nodes: list[Node]) -> Iterator[Any]:
        for node in nodes:
            try:
                value = self.value(node)
            except InputError:
                raise
            except FAULTS:
                continue
            yield value

    def _call(self, node: Node) -> Any:
        name, lists = _text(node.children[0]), _inner(node, "function_arguments")
        nodes = _inner(lists[0], "expression") if lists else []
        if name in ("try", "can"):
            for value in self._those_that_work(nodes):
                return value if name == "try" or isinstance(value, Unknown) else True
            if name == "try":
                raise ValueError("none of the arguments of try() can be evaluated")
            return False
        arguments = [self.budget.weigh(self.value(argument)) for argument in nodes]
        if lists and _inner(lists[0], "ellipsis") and isinstance(arguments[-1], list):
            arguments += arguments.pop()
        if name in ("file", "templatefile"):
            return doubt_in(*arguments) or self._definition_file(*arguments)
        return call(name, arguments, self.budget)

    def _definition_file(self, name: str, variables: Mapping[str, Any] | None = None) -> Any:
        """Only a file that may hold a definition or a policy is opened."""
        path = Path(name if os.path.isabs(name) else os.path.join(self.outer("path").attribute("root"), name))
        if path.suffix not in _DEFINITIONS or not os.path.isfile(path):
            return doubt_in(Unknown("file() is not evaluated"), variables)
        text = self.budget.weigh(file_text(path))
        if variables is None:
            return text
        with suppress(InputError):
            scope = Scope(
                lambda _: Unknown(f"{path.name} refers to a name that it is not given"), self.budget, variables
            )
            if not isinstance(filled := scope._evaluated(heredoc(text, str(path))), Unknown):
                return filled
        return doubt_in(Unknown(f"{path.name} is not evaluated"), variables)

    def _binary(self, nodes: list[Node]) -> Any:
        at = next(i for i, node in enumerate(nodes) if not node.is_named and node.type not in "()")
        sign, left = nodes[at].type, self._term(nodes[:at])
        right: Any
        if sign in ("&&", "||"):
            decisive = sign == "||"
            if (left := as_flag(left)) is decisive or (right := as_flag(self._term(nodes[at + 1 :]))) is decisive:
                return decisive
            return doubt_in(left, right) or not decisive
        right = self._term(nodes[at + 1 :])
        if sign in ("==", "!="):
            if not isinstance(left, Unknown) and not isinstance(right, Unknown) and None in (left, right):
                return (left is right) == (sign == "==")
            return doubt_in(left, right) or (left == right) == (sign == "==")
        left, right = as_number(left), as_number(right)
        if sign in _ORDER:
            return doubt_in(left, right) or _ORDER[sign](left, right)
        return doubt_in(left, right) or as_number(_ARITHMETIC[sign](left, right))

    def typed(self, value: Any, node: Node) -> Any:
        """A variable's value as its declared type makes it, with the defaults of optional attributes."""
        if value is None or isinstance(value, Unknown | Lazy):
            return value
        head = node.children[0]
        if head.type != "function_call":
            convert = {"number": as_number, "bool": as_flag, "string": text_of}.get(_text(head))
            return convert(value) if convert else value
        if not isinstance(value, list | dict):
            raise TypeError("not a collection")
        kind, inner = _text(head.children[0]), _arguments(node)[0]
        if kind == "object":
            value = dict(value)
            for item in _inner(inner.children[0].children[0], "object_elem"):
                name, declared = _inner(item, "expression")
                own, key = value.get(_text(name).strip('"')), _text(name).strip('"')
                if _text(declared).startswith("optional("):
                    declared, *default = _arguments(declared)
                    own = self.value(default[0]) if own is None and default else own
                value[key] = self.typed(own, declared)
            return value
        if kind == "map":
            return {key: self.typed(item, inner) for key, item in dict(value).items()}
        items = value if kind == "tuple" else [self.typed(item, inner) for item in value]
        return Members(items) if kind == "set" else items


def _arguments(expression: Node) -> list[Node]:
    return _inner(_inner(expression.children[0], "function_arguments")[0], "expression")


def _literal(source: bytes, heredoc: bool) -> str:
    text = source.decode().replace("$${", "${").replace("%%{", "%{")
    return text if heredoc else re.sub(r'\\(["\\nt])', lambda found: json.loads(f'"{found[0]}"'), text)
