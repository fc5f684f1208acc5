"""YAML or JSON as blocks that know their lines. It is built from the parser's events, so no tag can run anything."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from lambdalab.support.errors import InputError
from lambdalab.templates.size_limits import MAX_DEPTH, Budget, file_text
from lambdalab.templates.values import Block, MappingStart, Place, Unknown, as_document, as_list

_PLAIN = {"": None, "~": None, "null": None} | dict.fromkeys(("true", "yes", "on"), "true")  # YAML 1.1, as SAM reads it
_PLAIN |= dict.fromkeys(("false", "no", "off"), "false")
# What is often taken for a template, by a pattern in its text.
_NOT_TEMPLATES = {
    r"^// (Jest|Vitest) Snapshot": "It is a test's snapshot, not a template. Run `cdk synth`, and give cdk.out",
    r"\{%|\{\{(?!resolve:)": "If it is a Jinja template, render it first, as with `jinja2 FILE > template.yaml`",
}
_HALF_A_LETTER = re.compile(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")  # JSON's surrogates, which YAML does not have


def read_yaml(path: Path, budget: Budget, json_types: bool = False) -> Any:
    """Every scalar is a string or None, but for `json_types`' numbers and flags, and `!Ref x` is `{"Ref": "x"}`."""
    return _parsed(file_text(path), path, budget, json_types)


def document_in(value: Any, place: Place) -> Any:
    """A definition that may be JSON or YAML in a text. What is in such a text has no lines of its own."""
    if not isinstance(value := as_document(value), str):
        return value
    try:
        return json.loads(json.dumps(_parsed(value, Path(place.file), Budget(Path(place.file)), False)))
    except InputError:
        return Unknown("it is not valid JSON or YAML")


def events_in(text: str) -> Iterator[Any]:
    return yaml.parse(_HALF_A_LETTER.sub(r"\\ufffd", text), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def _parsed(text: str, path: Path, budget: Budget, json_types: bool) -> Any:
    events = events_in(text)
    anchors: dict[str, Any] = {}
    name = str(path)

    def build(event: Any, depth: int) -> Any:
        place = Place(name, event.start_mark.line + 1)
        if depth > MAX_DEPTH:
            raise InputError(f"{place}: is nested past the limit of {MAX_DEPTH} levels; flatten it")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InputError(f"{place}: is not valid YAML: an alias has no finished anchor before it")
            return budget.weigh(anchors[event.anchor])
        budget.spend()
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = _PLAIN.get(event.value.lower(), event.value) if event.implicit[0] else event.value
            if json_types and event.implicit[0]:
                with suppress(ValueError):
                    value = json.loads(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                value.append(build(item, depth + 1))
        else:
            value = Block(place := MappingStart.at(*place, event.start_mark.column))
            while not isinstance(item := next(events), yaml.MappingEndEvent):
                key = build(item, depth + 1)
                value.put(key if isinstance(key, str) else "", build(next(events), depth + 1), _line(place, item))
            for merged in as_list(value.pop("<<", None)):
                value = Block(place).take(merged if isinstance(merged, Block) else {}).take(value)
        if event.tag and event.tag.startswith("!") and (tag := event.tag[1:]):
            value = Block(place).take({tag if tag in ("Ref", "Condition") else f"Fn::{tag}": value})
        if event.anchor:
            anchors[event.anchor] = value
        return value

    try:
        documents = [build(next(events), 0) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except yaml.YAMLError as error:  # its own message would quote the file
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "it is not text"
        fault = f"{path}{f':{mark.line + 1}' if mark else ''}: is not valid YAML or JSON: {problem}"
        advice = next((f". {words}" for pattern, words in _NOT_TEMPLATES.items() if re.search(pattern, text)), "")
        raise InputError(fault + advice) from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise InputError(f"{path}: holds {len(documents)} YAML documents, and a template is one; split it")
    return documents[0] if documents else None


def _line(place: Place, event: Any) -> Place:
    return Place(place.file, event.start_mark.line + 1)
