"""What a control, or a plan, does to a scenario's text. The reader's comments and layout are kept."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from lambdalab.lab import shapes
from lambdalab.lab.source import ScenarioSource, load, parse, shareable
from lambdalab.model.base import Model, plain
from lambdalab.model.function import overlap
from lambdalab.model.scenario import Scenario
from lambdalab.model.workflow import Workflow
from lambdalab.scenario_file.load_save import toml_of
from lambdalab.scenario_file.toml_text import inline
from lambdalab.support.errors import InputError

KeyPath = Sequence[str | int]
Edits = dict[tuple[str | int, ...], Any]  # new values by their keys in the file. None leaves a key out

_IN_ONE = ("traffic", "steps", "provisioned", "retry", "proxy", "outages")  # a plan writes these whole
_END_OF = {"at_s": "until_s", "start_s": "end_s"}


def edited(source: ScenarioSource, path: KeyPath, value: Any) -> str:
    """A scenario's text with the value of one control put in.

    Examples
    --------
    >>> edited(ScenarioSource("[functions.api]\\nreserved = 5 # too few"), ["functions", "api", "reserved"], 9)
    '[functions.api]\\nreserved = 9 # too few\\n'
    """
    settings = parse(source.toml).settings
    with suppress(TypeError, AttributeError, LookupError, TOMLKitError):
        whole = tuple(path[: path.index("traffic", 2) + 1]) if "traffic" in path[2:-1] else None
        if whole and _value_at(settings, whole) is None:  # it is the template's, and cannot be given in part
            source = source._replace(toml=_written(source.toml, {whole: _traffic_at(load(source).scenario, whole)}))
            settings = parse(source.toml).settings
        return _written(source.toml, _edits(source, tuple(path), _value_at(settings, path[:-1]) or {}, value))
    raise InputError(f"{'.'.join(map(str, path))}: its control does not fit this text; change it in the text")


def _edits(source: ScenarioSource, path: tuple[str | int, ...], table: dict[str, Any], value: Any) -> Edits:
    """Most controls set one key of a `table`. Some set several that move together."""
    *outer, key = path
    if path[0] == "workflows" and path[2] == "branches":
        return {(*outer,): _shares(load(source).scenario.workflows[str(path[1])], str(path[3]), str(key), value)}
    match key:
        case "kind":  # one trigger's settings do not fit another
            return {(*outer,): {"kind": value}}
        case "shape":
            return shapes.reshaped(load(source).scenario, (*outer,), _setting(load(source).scenario, outer), value)
        case "write_units" | "read_units" if outer[-2] == "uses":
            return _with_units(load(source).scenario, (*outer[:-2], "steps"), {"uses": outer[-1], str(key): value})
        case "incident":
            return shapes.with_incident(load(source).scenario, value)
        case "rate_per_s" | "peak_times" if table.get("kind") == "ramp":
            return {(*outer, "rate_per_s"): shapes.ramp_rates(table["rate_per_s"], key, value)}
        case "median" if min(value, table["median"]) > 0:
            p99 = max(shapes.tidy(table["p99"] * value / table["median"]), value)
            return {path: value, (*outer, "p99"): p99}
        case "at_s" | "start_s" if _END_OF[key] in table:
            return {path: value, (*outer, _END_OF[key]): round(value + table[_END_OF[key]] - table[key], 6)}
        case "lasts_s":
            start = "at_s" if "at_s" in table else "start_s"
            return {(*outer, _END_OF[start]): None if value is None else round(table[start] + value, 6)}
    return {path: value}


def _traffic_at(scenario: Scenario, keys: KeyPath) -> dict[str, Any]:
    """Traffic that nothing states yet is steady."""
    with suppress(KeyError):
        if "kind" in (traffic := _setting(scenario, keys) or {}):
            return traffic
    return {"kind": "poisson", "rate_per_s": 0}


def _shares(workflow: Workflow, state: str, branch: str, share: float) -> dict[str, float]:
    """A Choice state's shares, with this one for a branch. The others divide the rest as they did before."""
    if not 0 <= share <= 1:
        raise InputError(f"branches.{state}: a share must be from 0 to 1, not {share:g}")
    old = workflow.branches.get(state, {})
    others = {name: old.get(name, 0) for name in workflow.machine.states[state].choices if name != branch}
    others = others if any(others.values()) else dict.fromkeys(others, 1)
    rest = {name: round((1 - share) * weight / sum(others.values()), 12) for name, weight in others.items()}
    return {branch: share} | rest


def _with_units(scenario: Scenario, path: tuple[str | int, ...], step: dict[str, Any]) -> Edits:
    """The steps, with these units on the first that uses the table. If none does, one is added."""
    steps = _setting(scenario, path) or []
    if present := next((one for one in steps if one.get("uses") == step["uses"]), None):
        present |= step
    return {path: steps if present else [*steps, step]}


def with_plan(source: ScenarioSource, plan: Mapping[str, Any]) -> str:
    """A scenario's text with a plan's changes. If they do not fit its layout, it is written afresh."""
    scenario = load(source).scenario
    changed = scenario.replace(plan)
    lines = [_line_of(scenario.full_path(path).split(".")) for path in plan]
    with suppress(InputError, TypeError, AttributeError, LookupError, TOMLKitError):
        text = _written(source.toml, {keys: _setting(changed, keys) for keys in lines})
        written = load(source._replace(toml=text)).scenario
        if written.replace(plan) == written:
            return text
    return toml_of(load(ScenarioSource(shareable(source))).scenario.replace(plan))


def _line_of(keys: list[str]) -> tuple[str | int, ...]:
    """The keys of what must be written to change one setting."""
    if keys[0] == "changes":
        return "changes", int(keys[1]), keys[2]
    return tuple(keys[: next((index + 1 for index, key in enumerate(keys) if index > 1 and key in _IN_ONE), len(keys))])


def _setting(scenario: Scenario, keys: KeyPath) -> Any:
    """A setting as its file would hold it."""

    def inner(value: Any, key: str | int) -> Any:
        return getattr(value, str(key)) if isinstance(value, Model) else value[key]

    return plain(reduce(inner, keys, scenario))


def _value_at(settings: Any, keys: KeyPath) -> Any:
    with suppress(LookupError):
        return reduce(lambda table, key: table[key], keys, settings)
    return None


def _written(toml: str, edits: Edits) -> str:
    toml = toml.removeprefix("\ufeff")
    document, expected = tomlkit.parse(toml.removesuffix("\n") + "\n"), tomllib.loads(toml)
    for path, value in edits.items():
        _put(document, path, None if value is None else tomlkit.parse(f"x = {inline(value)}")["x"])
        _put(expected, path, None if value is None else tomllib.loads(f"x = {inline(value)}")["x"])
    if tomllib.loads(text := document.as_string()) != expected:  # whatever its layout, nothing else may have moved
        raise TOMLKitError
    return text


def _put(document: Any, path: KeyPath, value: Any) -> None:
    table = document
    for depth, key in enumerate(path[:-1]):
        if isinstance(key, str) and key not in table:
            table[key] = _new_table(document, depth, key, path[depth + 1])
        table = table[key]
    if value is None and isinstance(table, list):
        del table[path[-1]]  # type: ignore[arg-type]
        if not table:
            _put(document, path[:-1], None)
    elif value is None:
        table.pop(path[-1], None)
    elif isinstance(table, list) and path[-1] == len(table):
        table.append(value if type(table) is list else dict(value))
    else:
        table[path[-1]] = value
    if path[0] == "functions":  # a guess becomes known
        function, key = document["functions"][path[1]], ".".join(map(str, path[2:]))
        if any(overlap(guess, key) for guess in function.get("unknown", ())):
            function["unknown"] = [guess for guess in function["unknown"] if not overlap(guess, key)]


def _new_table(document: Any, depth: int, key: str, inner: str | int) -> Any:
    if isinstance(inner, int):
        return [] if type(document) is dict else tomlkit.aot()
    table = tomlkit.inline_table() if depth or key == "account" else tomlkit.table(is_super_table=True)
    if key == "trigger" and "template" not in document:
        table["kind"] = "sync"
    return table
