"""Variants of one scenario, each simulated once and on the same seeds (common random numbers)."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from lambdalab import engine
from lambdalab.advice import replication
from lambdalab.advice.parts import FlowGraph, is_within, scenario_of
from lambdalab.advice.paths import parse
from lambdalab.advice.sample import MOST_RUNS, STUDENTS_T, Replication, Sample
from lambdalab.advice.workload import (
    RUN_REQUESTS,
    Workload,
    events_in,
    may_not_recover,
    outside_requests,
    whole_horizon_s,
    workload_of,
)
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.replications import seeds_of
from lambdalab.simulation.result import Result
from lambdalab.simulation.simulate import simulate_variant
from lambdalab.simulation.workers import in_order
from lambdalab.support.errors import InputError

T = TypeVar("T")
Changes = Mapping[str, Any]  # by dotted path, as `Scenario.replace` takes them

SAMPLE_EVENTS = 3_000_000  # requests and calls in all the runs of one variant, unless a single run has more
MAX_EVENTS = 10**9  # in one run; a search takes up to a hundred runs
PILOT_EVENTS = 5_000
SETUP_EVENTS = 5_000  # what setting up one function costs, in the same unit
PARALLEL_FROM_EVENTS = 80_000  # a shorter run is over before a second core has repaid its start


class OverBudget(Exception):
    """A search has simulated all that it may."""


@dataclass
class SimulationBudget:
    """The requests and calls that may still be simulated."""

    events: float = float("inf")


class Experiment:
    """A scenario, with its traffic multiplied by any `load` and any `changes` made to its settings.

    A variant that AWS would refuse, or that is too large to simulate, raises `InputError`.
    """

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        unlimited: Changes,
        jobs: int | None = None,
        requests: float = RUN_REQUESTS,
    ) -> None:
        """`unlimited` lifts every limit, for the pilot run. Each run aims for so many `requests` from outside."""
        self.scenario, self.seed, self.jobs, self.budget = scenario, seed, jobs, SimulationBudget()
        self._unlimited, self._requests = unlimited, requests
        self.graph = FlowGraph(scenario)
        self._first_replication, self._is_brief = 0, False
        self._whole, self._parts = self, dict[frozenset[str], Experiment]()
        self._is_within: dict[str, bool] = {}  # by path, if this is a part
        self._values: dict[str, Any] = {}  # the scenario's own, by path
        self._workloads: dict[Any, Workload] = {}
        self._replications: dict[Any, list[Replication]] = {}
        self._plain_runs: dict[Any, Result] = {}
        self._measures: dict[Any, Any] = {}

    def on_other_seeds(self) -> "Experiment":
        """The same experiment on seeds that this one never uses. The two share their cache and their budget."""
        other = copy(self)
        other._first_replication += MOST_RUNS
        return other

    def briefly(self) -> "Experiment":
        """The same experiment, with heavy traffic in shorter runs. Those can guide a search, but settle nothing."""
        other = copy(self)
        other._is_brief = True
        return other

    def of_part(self, part: frozenset[str]) -> "Experiment":
        """The experiment on one part of its scenario, in runs as long as its own. Changes to the rest are ignored."""
        if part == self.graph.names:
            return self
        whole = self._whole
        if part not in whole._parts:
            scenario = scenario_of(whole.scenario, part)
            share = _outside_per_s(scenario) / whole.measured(_outside_per_s)
            whole._parts[part] = Experiment(scenario, self.seed, self._unlimited, self.jobs, share * whole._requests)
        other = copy(whole._parts[part])
        other._whole, other.budget = whole, self.budget
        other._first_replication, other._is_brief = self._first_replication, self._is_brief
        return other

    def variant(self, changes: Changes, load: float = 1) -> Scenario:
        """The scenario with these changes, and `load` times its traffic."""
        changed = self.scenario.replace(own) if (own := self.own(changes)) else self.scenario
        return changed if load == 1 else changed.scaled(load)

    def own(self, changes: Changes) -> Changes:
        """Those of some changes that bear on this part."""
        if self.scenario is self._whole.scenario:
            return changes
        for path in changes.keys() - self._is_within.keys():
            self._is_within[path] = is_within(self._whole.scenario, path, self.graph.names)
        return {path: value for path, value in changes.items() if self._is_within[path]}

    @property
    def flow_s(self) -> float:
        """How long most flows take when nothing holds them up. A pilot run finds that, and it sizes the others."""
        return self.measured(self._pilot_flow_s)

    def workload(self, changes: Changes, load: float = 1) -> Workload:
        """The runs by which a variant is judged."""
        key = self._key(changes), load
        if (workload := self._workloads.get((key, self._is_brief))) is None:
            from_cold = may_not_recover(self.scenario)  # the same for every variant, so that their runs pair
            workload = workload_of(self.variant(changes, load), self.flow_s, self._requests, self._is_brief, from_cold)
            if workload.events > MAX_EVENTS:
                raise InputError(
                    f"traffic: over the limit of {MAX_EVENTS:,} requests and calls in each run of a search; "
                    "lower the traffic, or shorten horizon_s"
                )
            engine.check_size(workload.own.scenario, replication.period_s(workload.own), record=False)
            self._workloads[key, self._is_brief] = workload
        return workload

    def run_counts(self, load: float = 1) -> list[int]:
        """The sizes of sample to try in turn, up to the largest that is affordable at this load.

        Brief runs and parts are there to save time, so they get no more runs than the whole would, or else two.
        """
        workload = self.workload({}, load)  # where a recovery is in doubt, so are rare storms: it must not cost runs
        affordable = SAMPLE_EVENTS / (self._cost(workload) - workload.recovery_events)
        if self._is_brief or self.scenario is not self._whole.scenario:
            affordable = min(affordable, max(self._whole.run_counts(load)[-1], 2))
        return [count for count in STUDENTS_T if 2 <= count <= affordable] or [1]

    def run(self, changes: Changes, load: float = 1, runs: int | None = None) -> Sample:
        """A sample of a variant. By default it is the smallest. Only the runs that are new are simulated."""
        count, workload = runs or self.run_counts(load)[0], self.workload(changes, load)
        key = self._key(changes), load, workload.events, self._first_replication  # a light run is never briefer
        done = self._replications.setdefault(key, [])
        if len(done) < count:
            numbers = range(self._first_replication + len(done), self._first_replication + count)
            self._spend(len(numbers) * self._cost(workload))
            done += self._replicate(workload, seeds_of(self.seed, numbers))
        return Sample(done[:count])

    def largest(self, changes: Changes, load: float = 1) -> Sample:
        """The largest sample of a variant that is affordable."""
        return self.run(changes, load, self.run_counts(load)[-1])

    def confirmed(self, changes: Changes) -> Sample:
        """The largest sample of a variant, on seeds that no search used."""
        return self.on_other_seeds().largest(changes)

    def plain_run(self, changes: Changes, is_judged: bool = False) -> Result:
        """A variant as `simulate` runs it: with its own horizon, and from cold.

        If the variant `is_judged` too, and by a single run, then that one is made meanwhile on a second core.
        """
        key = self._key(changes)
        if key not in self._plain_runs:
            scenario = self.variant(changes)
            self._spend(events_in(scenario))
            tasks: list[Callable[[], Any]] = [partial(simulate_variant, scenario, self.seed)]
            if is_judged and self.run_counts() == [1]:
                tasks.append(partial(self.run, changes))
            self._plain_runs[key] = in_order(tasks, self.jobs if tasks[1:] else 1, compiled=True)[0]
        return self._plain_runs[key]

    def measured(self, measure: Callable[[Scenario], T], changes: Changes | None = None) -> T:
        """Something about a variant, worked out once for this experiment and all its copies."""
        key = measure.__name__, self._key(changes or {})
        if key not in self._measures:
            self._measures[key] = measure(self.variant(changes or {}))
        return self._measures[key]

    def _pilot_flow_s(self, _: Scenario) -> float:
        design = workload_of(self.variant(self._unlimited), 0, PILOT_EVENTS).own
        light = design.scenario.scaled(min(PILOT_EVENTS / max(design.events, 1), 1))
        pilot = light if outside_requests(light) >= 1 else design.scenario
        return replication.flow_time_s(simulate_variant(pilot, self.seed, pilot.horizon_s))

    def _key(self, changes: Changes) -> str:
        """Changes that come to the same share their runs."""
        changes = self.own(changes)
        for path in changes.keys() - self._values.keys():
            self._values[path] = parse(self.scenario, path).value
        return repr(sorted(item for item in changes.items() if item[1] != self._values[item[0]]))

    def _cost(self, workload: Workload) -> float:
        return workload.events + SETUP_EVENTS * len(self.scenario.functions)

    def _spend(self, events: float) -> None:
        if self.budget.events <= 0:
            raise OverBudget
        self.budget.events -= events

    def _replicate(self, workload: Workload, seeds: list[int]) -> list[Replication]:
        jobs = self.jobs if len(seeds) > 1 and workload.events >= PARALLEL_FROM_EVENTS else 1
        tasks = [partial(replication.replicate, workload, seed, self.flow_s) for seed in seeds]
        return in_order(tasks, jobs, compiled=True)


def _outside_per_s(scenario: Scenario) -> float:
    whole = scenario.replace(horizon_s=whole_horizon_s(scenario))
    return max(outside_requests(whole), 1) / whole.horizon_s
