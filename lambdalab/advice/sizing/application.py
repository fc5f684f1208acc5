"""The sizing of one application, or of a part of one: a function, a table or a workflow at a time.

All share one experiment. Each answer includes those before it, and must keep every target that they met.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from lambdalab.advice.assessment import judge_of
from lambdalab.advice.experiment import Changes
from lambdalab.advice.judge import Judge
from lambdalab.advice.objective import Limit, Objective, Violation, held_p99_limits, p99_limit
from lambdalab.advice.parts import scenario_of
from lambdalab.advice.plan import Fix
from lambdalab.advice.remedies import with_account_limit
from lambdalab.advice.sizing import services
from lambdalab.advice.sizing.one_function import answer, needing
from lambdalab.advice.sizing.question import Question
from lambdalab.advice.sizing.recommendation import Recommendation
from lambdalab.advice.unknowns import cannot_be_run, could_overturn
from lambdalab.advice.workload import outside_requests, whole_horizon_s
from lambdalab.aws.prices import Prices
from lambdalab.engine.size import expected_requests
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.cost import total_usd
from lambdalab.support.finding import LEAST_SAVING_USD

OWN_REQUESTS = 3_000  # a run is made up to ten times as long, to give a quiet function so many


class Asked(NamedTuple):
    """The arguments of `recommend`, checked. With no `p99_s`, today's is held."""

    p99_s: float | None
    throttle_share: float
    traffic: float
    run_requests: float  # from outside, in each run
    prices: Prices
    seed: int
    jobs: int | None


class Saving(NamedTuple):
    """The changes to one function, table or workflow, and what they save in a month beyond those before them."""

    fix: Fix
    usd: float


class Decided(NamedTuple):
    """The answers for functions, the savings in the plan, and those that need idempotent writes first."""

    answers: dict[str, Recommendation]
    savings: list[Saving]
    if_idempotent: list[Saving]


class ApplicationSizing:
    """An application, at the traffic that is asked about, and what has been decided for it so far."""

    def __init__(self, scenario: Scenario, asked: Asked, functions: Collection[str]) -> None:
        """`functions` are those that will be sized."""
        self.scenario, self.asked = scenario, asked
        self.decided = Decided({}, [], [])
        self._parts: dict[frozenset[str], ApplicationSizing] = {}
        self._partly_loaded: Collection[str] = ()  # which also get requests from outside this part
        self.lacks = cannot_be_run(scenario)
        self._requests = {} if self.lacks else requests_by_function(scenario)
        fewest = min(filter(None, map(self._requests.get, functions)), default=None)
        self.judge = judge_of(
            scenario, Objective(), asked.seed, asked.jobs, _run_requests(scenario, fewest, asked.run_requests)
        )
        self.experiment = self.judge.experiment
        self.names = self.experiment.graph.names
        if not self.lacks:
            self.experiment.workload({})  # which refuses too much traffic

    @property
    def changes(self) -> dict[str, Any]:
        """All that has been decided, and a higher account limit if parts that were sized apart need one together."""
        fixes = (saving.fix for saving in self.decided.savings if saving.fix.subject in self.names)
        return with_account_limit(self.scenario, {path: value for fix in fixes for path, value in fix.changes.items()})

    def month_usd(self, changes: Changes) -> float:
        return total_usd(self.experiment.confirmed(changes).month(), self.asked.prices)

    @property
    def is_met(self) -> bool:
        return all(one.met for one in self.decided.answers.values())

    def of_part(self, part: frozenset[str]) -> "ApplicationSizing":
        """The sizing of one part. What that decides is decided here too."""
        if part == self.names:
            return self
        if part not in self._parts:
            scenario = scenario_of(self.scenario, part)
            partly_loaded = {name for name in part if not self.experiment.graph.upstream([name]) <= part}
            self._parts[part] = sizing = ApplicationSizing(
                scenario, self.asked, scenario.functions.keys() - partly_loaded
            )
            sizing.decided, sizing._partly_loaded = self.decided, partly_loaded
        return self._parts[part]

    def size_with_the_rest(self, name: str) -> Recommendation:
        """The answer for a function, which keeps the targets of the others too."""
        return self._size(name, self._kept_targets(name))

    def size_service(self, name: str) -> None:
        """Decide for a table or a workflow."""
        is_workflow = name in self.scenario.workflows
        saving = self._cheapest(services.workflow_options if is_workflow else services.table_options, name)
        needs_more = is_workflow and services.could_write_twice(self.scenario, name)
        (self.decided.if_idempotent if needs_more else self.decided.savings).extend(saving)

    def size_one(self, name: str) -> Recommendation:
        """The answer for one function. A target of the user's own is for that function alone."""
        return self._size(name, ()) if self.asked.p99_s else self.size_with_the_rest(name)

    def _size(self, name: str, kept: tuple[Limit, ...]) -> Recommendation:
        """The answer for a function, which must keep to some targets for the whole application too."""
        asked = self.asked
        unsized = Recommendation(
            name, asked.p99_s, asked.throttle_share, asked.traffic, self.scenario.functions[name].unknown
        )
        if self.lacks:
            advice = needing(unsized, self.lacks)
        elif not self._requests[name]:
            advice = replace(unsized, p99_s=None, met=True, binding="none", reason="It gets no requests.")
        elif (p99_s := asked.p99_s or self._todays_target_s(name)) is None:
            advice = self._without_target(unsized)
        else:
            judge = self.judge.holding_to(targets=kept)
            advice = answer(
                Question(judge, name, p99_s, asked.throttle_share, asked.prices, self.changes), asked.traffic
            )
        if advice.set:
            self.decided.savings.append(Saving(Fix(name, advice.set), advice.saving_usd or 0))
        self.decided.answers[name] = advice
        return advice

    @cached_property
    def _todays_violations(self) -> list[Violation]:
        return self.judge.violations({}, 1 / self.asked.traffic)

    @property
    def has_no_target(self) -> bool:
        """Whether it was to hold today's p99s, but does not cope today."""
        return not self.asked.p99_s and bool(self._todays_violations)

    @cached_property
    def _todays_limits(self) -> tuple[Limit, ...]:
        """Each p99 at today's traffic, and a twentieth more. Empty if the application does not cope."""
        if self._todays_violations:
            return ()
        limits = held_p99_limits(self.experiment.largest({}, 1 / self.asked.traffic), self.scenario)
        return tuple(one for one in limits if function_of(one.metric.name) not in self._partly_loaded)

    def _todays_target_s(self, function: str) -> float | None:
        metrics = (one.metric for one in self._todays_limits)
        return next((one.limit_s for one in metrics if (one.table, one.name) == ("functions", function)), None)

    def _without_target(self, unsized: Recommendation) -> Recommendation:
        if not self._todays_violations:
            return replace(unsized, binding="errors", reason="None of its requests succeeds, so it has no p99 to hold.")
        if needs := could_overturn(self.judge, {}, 1 / self.asked.traffic, copes=False):
            return needing(unsized, needs)
        reason = (
            f"The application does not cope today: {self._todays_violations[0]}. So it has no p99 that is worth "
            "holding. Make the changes that `lambdalab check` gives, or give a target with --p99."
        )
        return replace(unsized, binding="today", reason=reason)

    def _kept_targets(self, next_function: str | None = None) -> tuple[Limit, ...]:
        """The targets that are met with what has been decided, and so must stay met; and the next function's own."""
        if self.lacks:
            return ()
        if self.asked.p99_s:
            limits = [p99_limit("functions", name, self.asked.p99_s) for name in self.scenario.functions]
            limits = [one for one in limits if one.metric.name not in self._partly_loaded]
        elif self.asked.traffic == 1:
            return self.judge.holding_to(targets=self._todays_limits).targets_after(self.changes, next_function)
        else:  # runs at other traffic do not pair with today's
            limits = [p99_limit(one.metric.table, one.metric.name, one.metric.limit_s) for one in self._todays_limits]
        sample = self.experiment.largest(self.changes)
        met = [next_function, *(name for name, advice in self.decided.answers.items() if advice.met)]
        return tuple(
            one for one in limits if function_of(one.metric.name) in met or sample.estimate(one.metric).high <= one.most
        )

    def _cheapest(self, options_of: Callable[[Judge, Changes, str], Iterable[Fix]], name: str) -> list[Saving]:
        """Of the options for a table or a workflow, the cheapest that saves and holds whatever is unknown, if any."""
        judge = self.judge.holding_to(targets=self._kept_targets(), baseline=self.changes)

        def holds(changes: Changes) -> bool:
            is_confirmed = judge.copes(changes) and judge.for_confirming().copes(changes)
            return is_confirmed and not could_overturn(judge.holding_to(baseline=None), changes, 1, copes=True)

        savings = [
            Saving(fix, self.month_usd(self.changes) - self.month_usd(changes))
            for fix in options_of(judge, self.changes, name)
            if holds(changes := self.changes | dict(fix.changes))
        ]
        return sorted((one for one in savings if one.usd >= LEAST_SAVING_USD), key=lambda one: -one.usd)[:1]


def requests_by_function(scenario: Scenario) -> dict[str, float]:
    """About how many requests each function gets, in whole days if the traffic has a daily cycle."""
    requests = expected_requests(scenario.replace(horizon_s=whole_horizon_s(scenario)))
    return {name: sum(requests[source] for source in scenario.sources_of(name)) for name in scenario.functions}


def _run_requests(scenario: Scenario, fewest: float | None, usual: float) -> float:
    """How many requests from outside a run needs, if the quietest function gets the `fewest` within the horizon."""
    if fewest is None:
        return usual
    outside = outside_requests(scenario.replace(horizon_s=whole_horizon_s(scenario)))
    return min(max(OWN_REQUESTS * outside / fewest, usual), 10 * usual)
