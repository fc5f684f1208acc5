"""What changes during a run, and the settings that hold from each moment on."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from lambdalab.aws import limits
from lambdalab.model.account import Account
from lambdalab.model.base import FieldError, FrozenDict, Model, plain
from lambdalab.model.dependencies import Dependency, Table
from lambdalab.model.distributions import Seconds
from lambdalab.model.function import Function, Source
from lambdalab.model.steps import Step
from lambdalab.model.tables import UNITS
from lambdalab.model.traffic import DAY_S, HOUR_S, NoTraffic, Traffic
from lambdalab.model.triggers import SQS, Async, Stream, Sync, Trigger
from lambdalab.model.workflow import Workflow
from lambdalab.support import checks
from lambdalab.support.errors import InputError, unknown

MAX_CHANGES = 10_000
NAMED_TABLES = ("functions", "dependencies", "workflows", "apis")  # a scenario's parts that have names
NOTHING_TO_MULTIPLY = "there is no traffic from outside to multiply; name a function that has some"

# The keys that are part of what was deployed or built, so hold for a whole run.
FIXED: dict[type[Model], tuple[str, ...]] = {
    Function: (
        *("memory_mb", "architecture", "tmp_mb", "snapstart", "qualifier", "cpu_share", "measured_at_mb", "threads"),
        *("memory_used_mb", "memory_leak_mb", "out_of_memory", "tmp_leak_mb"),
        *("warm_at_start", "deploy_at_s", "recursion", "keep_warm", "runtime", "edge", "log_bytes", "log_class"),
    ),
    Trigger: ("kind",),
    Sync: ("callers", "gateway", "api", "routes", "authorizer"),
    Async: ("service",),
    SQS: ("fifo_groups",),
    Stream: ("shards", "keys", "table"),
    Step: ("name", "calls", "sends", "uses", "commits"),
    Dependency: ("connections_per_environment",),
    Table: ("keys",),
    Workflow: tuple(key for key in Workflow.model_fields if key != "traffic"),
    Account: tuple(key for key in Account.model_fields if not key.startswith(("concurrency", "gateway_"))),
}


class Change(Model):
    """Settings that change during a run, or a redrive of a function's dead letters.

    Examples
    --------
    >>> slow = Change(at_s=600, until_s=1200, set={"dependencies.db.latency_s": 2})
    >>> gently = Change(at_s=1800, redrive="worker", rate_per_s=50)
    """

    name: str = Field(default="", description="Names the change in a sweep, as in `changes.slow.until_s`.")
    at_s: Seconds = Field(description="When it happens.")
    until_s: Seconds | None = Field(default=None, description="When the settings go back, or the redrive stops.")
    incident: bool = Field(
        default=False,
        description="It replays an incident. `headroom`, `recommend` and `--traffic` ask about ordinary days, "
        "so they leave it out.",
    )
    set: dict[str, Any] = Field(
        default_factory=FrozenDict,
        description="New values, by dotted path as in a sweep. `inf` lifts a limit. "
        "A number for `traffic`, or for a function's, multiplies the scenario's own.",
    )
    redrive: str | None = Field(default=None, description="The function, or source, that gets its dead letters again.")
    rate_per_s: float | None = Field(
        default=None, ge=1e-6, le=1e6, description="Dead letters moved each second. Unset: SQS's fastest, 500."
    )

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        if isinstance(fields.get("set"), Mapping):
            fields["set"] = dict(_flat(fields["set"]))
        super().__init__(*unnamed, **fields)

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.set and self.redrive is None:
            raise FieldError("set", "a change needs settings to set, or a function to redrive", "add one")
        if self.rate_per_s is not None and self.redrive is None:
            raise FieldError("rate_per_s", "is the speed of a redrive", "for traffic, set 'NAME.traffic.rate_per_s'")
        if self.until_s is not None and self.until_s < self.at_s:
            raise FieldError("until_s", f"{self.until_s:g} is before at_s, {self.at_s:g}", "it is a time, not a length")
        return self

    def redrive_rate_per_s(self) -> float:
        """How fast a redrive goes."""
        return self.rate_per_s or limits.SQS_MAX_REDRIVE_PER_S

    def span_s(self) -> float:
        """How long a run must be to meet it."""
        return span_to_meet_s(self.at_s, self.until_s or 0)


def span_to_meet_s(at_s: float, until_s: float = 0) -> float:
    """How long a run must be, in whole hours, to meet an event and last until its end, or for a day of it."""
    return HOUR_S * max(at_s // HOUR_S + 1, math.ceil(min(until_s, at_s + DAY_S) / HOUR_S))


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Plain values by dotted path. TOML reads a path that is not in quotes as tables within tables, and has no None."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value and "kind" not in value and "." not in str(key):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            given = value.tolist() if hasattr(value, "tolist") else value
            yield f"{prefix}{key}", math.inf if given is None else plain(given)


class Phase(NamedTuple):
    """A function, a dependency or the account, as it is from a time on."""

    at_s: float
    owner: str  # its path: "functions.api", "dependencies.db" or "account"
    settings: Any


def timeline(
    changes: Sequence[Change], owners: Mapping[str, Model], full_path: Callable[[str], str]
) -> tuple[Phase, ...]:
    """Each new state of an owner, in order of time. Where changes overlap, the one that began later holds."""
    by_owner: dict[str, dict[int, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for index, change in enumerate(changes):
        for path, value in change.set.items():
            try:
                for owner, key, new in _settings(path, value, owners, full_path):
                    by_owner[owner][index][key] = new
            except InputError as error:
                raise FieldError(f"changes.{index}.set", str(error)) from None
    phases = [phase for owner, sets in by_owner.items() for phase in _phases(owner, owners[owner], changes, sets)]
    return tuple(sorted(phases, key=lambda phase: phase.at_s))


def is_multiple(path: str, value: Any) -> bool:
    """Whether a setting of a sweep or a change multiplies traffic: that of one function, or of all."""
    return isinstance(value, Real) and path.rpartition(".")[2] == "traffic"


def _settings(
    path: str, value: Any, owners: Mapping[str, Model], full_path: Callable[[str], str]
) -> Iterator[tuple[str, str, Any]]:
    """The owner, the key and the value of each setting that one entry of a change's `set` stands for."""
    if not is_multiple(path, value):
        yield *split(full_path(path), owners), None if isinstance(value, float) and value == math.inf else value
        return
    checks.within(0, 1e9, **{path: value})
    # A function's `traffic` stands for that of all its sources.
    wanted_owner, wanted_key = ("", path) if path == "traffic" else split(full_path(path), owners)
    multiplied = [
        (owner, key, traffic.scaled(value))
        for owner in ([wanted_owner] if wanted_owner else owners)
        for key, traffic in traffics_of(owners[owner]).items()
        if wanted_key in ("traffic", key)
    ]
    if wanted_owner and not multiplied:
        raise FieldError(path, NOTHING_TO_MULTIPLY)
    yield from multiplied


def traffics_of(owner: Model) -> dict[str, Traffic]:
    """All its traffic from outside, by dotted path within it."""
    named = {f"sources.{name}.traffic": source.traffic for name, source in getattr(owner, "sources", {}).items()}
    traffics = {"traffic": getattr(owner, "traffic", NoTraffic())} | named
    return {key: traffic for key, traffic in traffics.items() if not isinstance(traffic, NoTraffic)}


def split(path: str, owners: Mapping[str, Model]) -> tuple[str, str]:
    """A full path as its owner and the key within it."""
    words = path.split(".")
    length = 1 if words[0] == "account" else 2
    owner, key = ".".join(words[:length]), ".".join(words[length:])
    if owner not in owners and key and words[0] in NAMED_TABLES:
        names = [one.partition(".")[2] for one in owners if one.startswith(words[0])]
        raise FieldError(owner, unknown("name", words[1], names))
    if owner not in owners or not key:
        raise FieldError(path, "cannot change during a run", "set a key of a function, a dependency or the account")
    return owner, key


def _phases(owner: str, base: Model, changes: Sequence[Change], sets: Mapping[int, dict[str, Any]]) -> Iterator[Phase]:
    moments: dict[float, list[int]] = defaultdict(list)
    for index in sets:
        for at_s in {changes[index].at_s, changes[index].until_s} - {None}:
            moments[at_s].append(index)  # type: ignore[index]
    layers: list[tuple[int, str]] = []  # the changes in force and their keys, oldest first
    for at_s, indices in sorted(moments.items()):
        for index in indices:
            if changes[index].until_s == at_s:
                layers = [layer for layer in layers if layer[0] != index]
                continue
            if changes[index].until_s is None:  # what it covers will never show again
                layers = [layer for layer in layers if layer[1] not in sets[index]]
            layers += [(index, key) for key in sets[index]]
        values: dict[str, Any] = {}
        for index, key in layers:
            values = {old: value for old, value in values.items() if not f"{old}.".startswith(f"{key}.")}
            values[key] = sets[index][key]
        try:
            settings = base.replace(values) if values else base
            _check_changeable(base, settings, "")
        except FieldError as error:
            raise FieldError(f"changes.{indices[-1]}.set", f"{owner.removeprefix('functions.')}.{error}") from None
        yield Phase(at_s, owner, settings)


def _check_changeable(old: Any, new: Any, path: str) -> None:
    fixed = [key for family, keys in FIXED.items() if isinstance(old, family) for key in keys]
    changed = [key for key in fixed if getattr(old, key, None) != getattr(new, key, None)]
    if isinstance(old, Dependency) and (old.proxy is None) != (new.proxy is None):
        changed.append("proxy")
    if isinstance(old, Dependency) and (old.table is None) != (new.table is None):
        changed.append("table")
    if isinstance(old, Table):
        changed += [units for units in UNITS if (getattr(old, units) is None) != (getattr(new, units) is None)]
    if isinstance(old, Step):
        changed += [units for units in UNITS if bool(getattr(old, units)) != bool(getattr(new, units))]
    if isinstance(old, Sync) and isinstance(new, Sync) and (old.throttle is None) != (new.throttle is None):
        changed.append("throttle")
    if isinstance(old, Function | Source) and _count(old.steps) != _count(new.steps):
        changed.append("steps")
    if isinstance(old, Function):
        if old.sources.keys() != new.sources.keys():
            changed.append("sources")
        if old.provisioned != new.provisioned and not type(old.provisioned) is type(new.provisioned) is int:
            changed.append("provisioned")
    if changed:
        raise FieldError(f"{path}{changed[0]}", "cannot change during a run", "compare two scenarios instead")
    if isinstance(old, Dependency) and old.table:
        _check_changeable(old.table, new.table, "table.")
    if isinstance(old, Function | Source):
        _check_changeable(old.trigger, new.trigger, f"{path}trigger.")
        for index, steps in enumerate(zip(old.steps or (), new.steps or (), strict=True)):
            _check_changeable(*steps, f"{path}steps.{index}.")
    for name in getattr(old, "sources", ()):
        _check_changeable(old.sources[name], new.sources[name], f"sources.{name}.")


def _count(steps: Sequence[Step] | None) -> int | None:
    return None if steps is None else len(steps)
