"""A plan as lines that can be pasted into a scenario file, however that file is laid out."""

import re
import tomllib
from collections.abc import Iterable
from typing import Any, NamedTuple

from lambdalab.advice.experiment import Changes
from lambdalab.advice.paths import parse
from lambdalab.model.base import plain
from lambdalab.model.scenario import Scenario
from lambdalab.scenario_file.toml_text import assignment, heading, quoted

Keys = tuple[str, ...]

_KEY = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')"""
_DOTTED_KEY = rf"{_KEY}(?:[ \t]*\.[ \t]*{_KEY})*"
_STATEMENT = re.compile(rf"(?m)^[ \t]*(?:\[+[ \t]*(?P<heading>{_DOTTED_KEY})[ \t]*\]|(?P<key>{_DOTTED_KEY})[ \t]*=)")


class Layout(NamedTuple):
    """The headings of a TOML file, and the full keys of its lines."""

    headings: set[Keys]
    lines: set[Keys]

    @classmethod
    def of(cls, text: str) -> "Layout":
        layout = cls(set(), set())
        table: Keys = ()
        for statement in _STATEMENT.finditer(text):
            if statement["heading"]:
                table = _split(statement["heading"])
                layout.headings.add(table)
            else:
                layout.lines.add(table + _split(statement["key"]))
        return layout

    def spreads_out(self, keys: Keys) -> bool:
        """Whether the value at these keys has a heading or dotted keys of its own, in place of one line."""
        return keys not in self.lines and any(one[: len(keys)] == keys for one in self.headings | self.lines)


def as_toml(scenario: Scenario, plan: Changes, paths: Iterable[str], file_text: str = "") -> str:
    """The lines for these paths of a plan, under their headings. Each replaces any line of the file with its key."""
    changed = scenario.replace(plan)
    layout = Layout.of(file_text)
    tables: dict[Keys, dict[Keys, Any]] = {}
    for path in paths:
        table, keys = _place(tuple(scenario.full_path(path).split(".")), layout)
        tables.setdefault(table, {})[keys] = plain(parse(changed, ".".join(keys)).value)
    blocks = []
    for table, values in tables.items():
        is_change = table[0] == "changes"
        lines = [f"[[changes]]  # number {int(table[1]) + 1} in the file" if is_change else heading(*table)]
        for keys, value in values.items():
            key = ".".join(map(quoted, keys[len(table) :]))
            if value is None or is_change or layout.spreads_out(keys):
                lines.append(f"# remove the lines that set {key} today")
            if value is not None:
                lines += assignment(key, value)
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _place(path: Keys, layout: Layout) -> tuple[Keys, Keys]:
    """The heading under which a setting goes, and the full keys of the line that holds it."""
    depth = 2 if path[0] in ("account", "platform") else 3
    if path[0] == "functions" and path[2] == "sources":
        depth = 5
    usual_table = path[:depth][:-1]
    while depth < len(path) and layout.spreads_out(path[:depth]) and not path[depth].isdigit():
        depth += 1
    keys = path[:depth]
    if keys[0] == "changes" or not layout.spreads_out(usual_table):
        return usual_table, keys
    headings = [one for one in layout.headings if one == keys[: len(one)] and one != keys]
    return max(headings, key=len, default=usual_table), keys


def _split(dotted_key: str) -> Keys:
    keys: Keys = ()
    table = tomllib.loads(f"{dotted_key} = 0")
    while table:
        ((key, table),) = table.items()
        keys += (key,)
    return keys
