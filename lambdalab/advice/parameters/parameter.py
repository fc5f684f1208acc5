"""One thing in a scenario that can hold it back, and how to make the usual kinds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from lambdalab.advice.experiment import Changes
from lambdalab.advice.paths import values_of
from lambdalab.advice.remedies import Remedy
from lambdalab.advice.sample import Metric, Sample
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario

Role = Literal["spreading", "capacity", "timeout", "handling", "event", "work"]
ROLES: tuple[Role, ...] = ("spreading", "capacity", "timeout", "handling", "event", "work")
PLENTY = 10**9

Pressure = Callable[[Sample], float]
Remedies = Callable[[Sample], Iterable[Remedy]]


def always(_: Sample) -> float:
    return 1


@dataclass(frozen=True, eq=False)
class Parameter:
    """A setting that may be why a scenario does not cope.

    Attributes
    ----------
    path, label
        Its dotted path, and the same in words: "the 60 connections of db".
    role
        "capacity": a limit that load comes up against. "timeout": a limit on time. "spreading": what a failure
        does to the rest of its batch, group or shard. "handling": what happens to the request that failed.
        "event": an outage or a change. "work": the handler's own time and faults. The last two are blamed only if
        the settings cannot be.
    kind
        The kind of the finding that blames it.
    users
        The sources that depend on it.
    unlimited
        The changes that take it out of the way.
    pressure
        The share of requests that met it in a sample; 0 if none did. It spares the searches from trying the rest.
    remedies
        The changes that a user could make, the cheapest first. It is given a sample in which the parameter is lifted.
    """

    path: str
    label: str
    role: Role
    kind: str
    users: tuple[str, ...]
    unlimited: Changes
    pressure: Pressure = always
    remedies: Remedies = lambda _: ()

    @property
    def is_setting(self) -> bool:
        """Whether it is a matter of configuration, and not of what the code does or what befalls it."""
        return self.role not in ("event", "work")

    def is_in(self, part: frozenset[str]) -> bool:
        """Whether anything in a part of the scenario depends on it."""
        return not part.isdisjoint(map(function_of, self.users))


def lifted(parameters: Iterable[Parameter]) -> dict[str, Any]:
    """The changes that take all of these out of the way."""
    return {path: value for one in parameters for path, value in one.unlimited.items()}


def throughout(scenario: Scenario, path: str, value: Any) -> dict[str, Any]:
    """The changes that give a setting one value for the whole run."""
    return dict.fromkeys(values_of(scenario, path), value)


def tightest(scenario: Scenario, path: str) -> Any:
    """The least value that a limit has during the run. None if it is never set."""
    return min((value for value in values_of(scenario, path).values() if value is not None), default=None)


def is_ever_set(scenario: Scenario, path: str) -> bool:
    """Whether a setting is other than 0, false or empty at some time in the run."""
    return any(values_of(scenario, path).values())


def share_of(table: str, name: str, column: str, per: str = "requests") -> Pressure:
    """The pressure that one column of the results shows."""
    return lambda sample: sample.estimate(Metric(table, name, column, per)).mean


def once(changes: Changes, caution: str = "") -> Remedies:
    """The remedies of a setting that has only one other value worth trying."""
    return lambda _: [Remedy([changes], caution)]
