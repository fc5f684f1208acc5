"""What the findings read: each function's data, in one form for logs, metrics and simulations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lambdalab.aws.invocations import COLD_KINDS
from lambdalab.aws.prices import Prices
from lambdalab.observations.calls import Calls
from lambdalab.observations.deployments import revisions
from lambdalab.simulation.cost import Usage
from lambdalab.templates.description import DeclaredFunction, Template

if TYPE_CHECKING:
    import pandas as pd

    from lambdalab.model.function import Function
    from lambdalab.model.scenario import Scenario
    from lambdalab.observations.incidents import Incident

FEWEST_TO_JUDGE = 100  # fewer invocations have no 99th percentile, and cannot show that under 1% fail


class InvocationCounts(NamedTuple):
    """A function's invocations, and how many of them went each way. None where the input cannot tell."""

    invocations: int | None = None
    errors: int | None = None
    timeouts: int | None = None
    throttles: int | None = None
    cold_starts: int | None = None
    preinitialised: int | None = None

    @classmethod
    def of(cls, calls: Calls) -> InvocationCounts:
        counts = cls(len(calls) or None)
        if (calls.outcome >= 0).any():
            counts = counts._replace(errors=int(calls.failed.sum()), timeouts=int(calls.ended("timeout").sum()))
        if (calls.start_kind >= 0).any():
            cold, ahead = calls.started(*COLD_KINDS), calls.started("preinitialised")
            counts = counts._replace(cold_starts=int(cold.sum()), preinitialised=int(ahead.sum()))
        return counts


class SimulatedRun(NamedTuple):
    """What only a simulation knows of a function."""

    scenario: Scenario
    summary: Mapping[str, Any]
    source_summaries: Mapping[str, Mapping[str, Any]]  # by the name of each of its sources
    flows: Mapping[str, Mapping[str, Any]]  # of the whole scenario, by entry
    refused: Mapping[str, int]  # the calls that each dependency refused, whoever made them

    def sources(self) -> Iterator[tuple[str, Function, Mapping[str, Any]]]:
        """Each source's name, settings and summary."""
        return ((name, self.scenario.sources()[name], summary) for name, summary in self.source_summaries.items())


class WithoutProvisioned(NamedTuple):
    """The same traffic with no provisioned concurrency: a month's use, and the cold starts that it adds."""

    month: Usage
    more_cold_starts: float
    basis: str


@dataclass(frozen=True)
class FunctionData:
    """All that is known of one function. `calls` and `metrics` may be empty; `month` is `usage` kept up for a month."""

    name: str
    calls: Calls
    metrics: Mapping[str, np.ndarray]
    counts: InvocationCounts
    prices: Prices
    usage: Usage | None = None
    month: Usage | None = None
    timeout_s: float | None = None
    provisioned: int | None = None
    without_provisioned: WithoutProvisioned | None = None
    run: SimulatedRun | None = None
    errors_among: int | None = None  # the invocations that `counts.errors` is out of, if not all
    sample: Calls | None = None  # the calls of a run's first part, if it is too large to keep them all
    declared: DeclaredFunction | None = None  # by the template of a scenario
    has_callers: bool = True  # False if it is known that nobody waits for its answer
    month_if: str = ""  # what `month` takes for granted, if only part of a day is known
    most_month: Usage | None = None  # from a log of part of a day: if the rest is as busy. `month` is then None

    @property
    def rests_on_guesses(self) -> bool:
        """Whether a run of it shows nothing: neither its template nor its scenario gives what that needs."""
        if self.declared:
            return bool(self.declared.lacking)
        unknown = self.run.scenario.functions[self.name].unknown if self.run else ()
        return "traffic" in unknown and not self.counts.invocations and not self.counts.throttles

    @property
    def logged(self) -> int | None:
        """The invocations that the counts of timeouts and of starts are out of, which only a log shows."""
        return (self.counts.invocations or 0) - self.run.summary["pings"] if self.run else len(self.calls)

    @cached_property
    def revisions(self) -> list[Calls]:
        """The calls of each stretch of the same code and memory, the one that runs now first."""
        return [self.calls] if self.run else [self.calls[rows] for rows in revisions(self.calls)]

    def changes(self, settings: Mapping[str, Any] | None) -> dict[str, Any]:
        """This function's settings, proposed as a finding's `set`. Only a scenario has any, as they must be tried."""
        return {f"{self.name}.{key}": value for key, value in settings.items()} if settings and self.run else {}

    def total(self, metric: str) -> int:
        return round(np.nansum(self.metrics.get(metric, 0)))


class ReportData(NamedTuple):
    """All that is known of one input: its functions, its tables and the period that they cover."""

    functions: list[FunctionData]
    invocations: pd.DataFrame
    metrics: pd.DataFrame
    totals: dict[str, Any]
    notes: list[str]
    first_s: float  # NaN if there are no times
    last_s: float
    month_range_usd: tuple[float, float] | None = None  # if only part of a day is seen: the rest idle, or the same
    incidents: Sequence[Incident] = ()
    calm: Sequence[FunctionData] = ()  # the functions without those incidents
    fit_command: str = ""  # which fits the same exports
    assumptions: Sequence[str] = ()  # notes that bear on no verdict
    template: Template | None = None


def metrics_by_function(metrics: pd.DataFrame) -> dict[str, dict[str, np.ndarray]]:
    """Each function's metrics as arrays in order of time, without those that it does not have."""
    metrics = metrics.sort_values("time_s")
    arrays = {name: metrics[name].to_numpy(float, na_value=np.nan) for name in metrics if name != "function"}
    return {
        str(function): {name: array[rows] for name, array in arrays.items() if not np.isnan(array[rows]).all()}
        for function, rows in metrics.groupby("function").indices.items()
    }
