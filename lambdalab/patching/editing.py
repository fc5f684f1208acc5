"""Setting or removing one property in the text of a template, with every other letter left as it is."""

import json
import re
from collections.abc import Sequence
from typing import Any

from lambdalab.patching.layout import Entry, layout_of

_ANCHOR = "it is shared through a YAML anchor"


class NotPlaced(Exception):
    """Why a change has to be made by hand."""


def edited(text: str, is_hcl: bool, within: Sequence[str], name: Sequence[str], value: Any) -> str:
    """The text with the property `name` set, in the mapping to which the keys `within` lead. None removes it."""
    chain = [layout_of(text, is_hcl)]
    keys = [*within, *name]
    for key in keys:
        if key not in chain[-1].entries:
            break
        chain.append(chain[-1].entries[key])
    last, absent = chain[-1], keys[len(chain) - 1 :]
    if any(entry.anchored for entry in chain) or (len(absent) > 1 and "<<" in last.entries):
        raise NotPlaced(_ANCHOR)
    inner = [entry for _, entry in last.walk()] if not absent else []
    for entry in [*chain[len(within) :], *inner]:
        if entry.anchored:
            raise NotPlaced(_ANCHOR)
        if entry.style == "expression":
            source = " ".join(text[entry.value_start : entry.end].split())
            names = dict.fromkeys(re.findall(r"\b(?:var|local|each)\.[\w-]+|(?<=!Ref )\w+|(?<=\"Ref\": \")\w+", source))
            if not names:
                raise NotPlaced("the template computes the value with an expression")
            raise NotPlaced(f"the value comes from {', '.join(names)}, which other settings may use too")
    if value is None:
        if absent:
            return text
        while len(chain) > len(within) + 2 and len(chain[-2].entries) == 1:  # leave no empty mapping behind
            chain.pop()
        return _removed(text, chain[-2], chain[-1])
    if absent and last.style == "block" and "\n" not in text[last.start : last.end]:
        return edited(_on_several_lines(text, last), is_hcl, within, name, value)
    for key in reversed(absent):
        value = {key: value}
    if not absent or (last.style != "block" and text[last.value_start : last.end] in ("", "{}")):
        return _replaced(text, last, value, chain[0].style != "indented")
    return _added(text, last, absent[0], value[absent[0]], takes_blocks=keys[0].startswith("resource."))


def _replaced(text: str, entry: Entry, value: Any, quoted: bool) -> str:
    if isinstance(value, list) and len(value) == len(entry.entries) == 1:
        return _replaced(text, entry.entries["0"], value[0], quoted)
    if isinstance(value, list) and "0" in entry.entries and len(value) == len(entry.entries) + 1:
        return _with_first_item(text, entry.entries["0"], _inline(value[0], quoted))  # as a plan adds a retrier
    if entry.entries:
        raise NotPlaced("it would replace a whole list or mapping")
    old, new = text[entry.value_start : entry.end], _inline(value, quoted)
    if old.startswith(('"', "'")) and isinstance(value, str | int | float):
        new = old[0] + _inline(value, False) + old[0]
    return text[: entry.value_start] + (new if old else f" {new}") + text[entry.end :]


def _with_first_item(text: str, old_first: Entry, item: str) -> str:
    before = _indent_of(text, old_first)
    gap = _newline_at(text, old_first.start) + before if before.strip() in ("", "-") else " "
    return text[: old_first.start] + item + "," * (before.strip() != "-") + gap + text[old_first.start :]


def _removed(text: str, parent: Entry, entry: Entry) -> str:
    start, end = _line_start(text, entry.start), _line_end(text, entry.end - 1)
    siblings = list(parent.entries.values())
    index = siblings.index(entry)
    has_own_lines = _starts_line(text, entry) and re.fullmatch(r"\s*,?\s*((#|//).*)?", text[entry.end : end])
    if has_own_lines and (parent.style != "braces" or entry is not siblings[-1]):
        return text[:start] + text[end:].partition("\n")[2]
    if entry is not siblings[-1]:
        return text[: entry.start] + text[siblings[index + 1].start :]
    return text[: siblings[index - 1].end if index else entry.start] + text[entry.end :]


def _on_several_lines(text: str, block: Entry) -> str:
    """The text with a block opened up. On one line, Terraform allows it only one argument."""
    newline, outer = _newline_at(text, block.start), _indent_of(text, block)
    head, _, argument = text[block.start : block.end - 1].partition("{")
    lines = [head + "{", *([f"{outer}  {argument.strip()}"] if argument.strip() else []), outer + "}"]
    return text[: block.start] + newline.join(lines) + text[block.end :]


def _added(text: str, parent: Entry, key: str, value: Any, takes_blocks: bool) -> str:
    siblings = list(parent.entries.values())
    if parent.style in ("literal", "list") or not (siblings or parent.style == "block"):
        raise NotPlaced("what would hold it is empty, or is not a mapping")
    newline, outer = _newline_at(text, parent.start), _indent_of(text, parent)
    if not siblings:
        lines, at = _lines(key, value, parent.style, "  ", takes_blocks), _line_end(text, parent.start)
        return text[:at] + "".join(f"{newline}{outer}  {line}" for line in lines) + text[at:]
    first, last = siblings[0], siblings[-1]
    if parent.style == "braces":  # before the last, so that no other line gains a comma
        gap = newline + _indent_of(text, last) if _starts_line(text, last) else " "
        quoted = text[last.start] == '"'
        return f"{text[: last.start]}{_inline(key, quoted)}: {_inline(value, quoted)},{gap}{text[last.start :]}"
    if parent.style == "object" and not _starts_line(text, first):
        return f"{text[: last.end]}, {key} = {_inline(value, True, ' = ')}{text[last.end :]}"
    indent = _indent_of(text, first).replace("-", " ")
    lines = _lines(key, value, parent.style, indent.removeprefix(outer) or "  ", takes_blocks)
    short = [entry for entry in siblings if "\n" not in text[entry.start : entry.end] and entry.style != "block"]
    if not short:
        return text[: first.start] + "".join(line + newline + indent for line in lines) + text[first.start :]
    at = _line_end(text, short[-1].end)
    apart = "" if parent.style == "indented" else newline  # so that `terraform fmt` has no neighbours to align
    return text[:at] + apart + "".join(newline + indent + line for line in lines) + text[at:]


def _lines(key: str, value: Any, style: str, step: str, takes_blocks: bool) -> list[str]:
    is_yaml = style == "indented"
    if not isinstance(value, dict):
        return [f"{key}: {_inline(value, False)}" if is_yaml else f"{key} = {_inline(value, True)}"]
    inner = [step + line for name, one in value.items() for line in _lines(name, one, style, step, takes_blocks)]
    if is_yaml:
        return [f"{key}:", *inner]
    return [f"{key} {{" if takes_blocks and style == "block" else f"{key} = {{", *inner, "}"]


def _inline(value: Any, quoted: bool, equals: str = ": ") -> str:
    if isinstance(value, dict):
        pairs = (_inline(key, quoted) + equals + _inline(one, quoted, equals) for key, one in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_inline(one, quoted, equals) for one in value)}]"
    return value if isinstance(value, str) and not quoted and re.fullmatch(r"[\w.]+", value) else json.dumps(value)


def _line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def _line_end(text: str, at: int) -> int:
    return at + len(re.split(r"\r?\n", text[at:], maxsplit=1)[0])


def _newline_at(text: str, at: int) -> str:
    """How the line above ends, or else this one. A file may have both kinds."""
    end = _line_start(text, at) or text.find("\n") + 1
    return "\r\n" if text.endswith("\r\n", 0, end) else "\n"


def _indent_of(text: str, entry: Entry) -> str:
    """What stands before an entry on its line."""
    return text[_line_start(text, entry.start) : entry.start]


def _starts_line(text: str, entry: Entry) -> bool:
    return not _indent_of(text, entry).strip()
