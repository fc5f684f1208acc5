"""The one place that says whether a variant of a scenario copes, and whether it is worse than another."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from lambdalab.advice.experiment import Changes, Experiment
from lambdalab.advice.objective import HELD_RATIO, Limit, Objective, Violation
from lambdalab.advice.parameters import Parameter, lifted, parameters_of
from lambdalab.advice.sample import MOST_RUNS, Interval, Sample
from lambdalab.model.function import function_of
from lambdalab.support.errors import InputError
from lambdalab.support.finding import P99_SHARE

CONTENDED_SHARE = P99_SHARE  # a limit that fewer requests meet hardly moves their p99


class _Reading(NamedTuple):
    """A limit, and the estimate of the share that counts towards it. That is passed if `counted` is above it."""

    limit: Limit
    share: Interval
    counted: float


@dataclass(frozen=True)
class Judge:
    """Holds the variants of an experiment to an objective. It adds runs while an interval straddles its limit.

    Attributes
    ----------
    caution
        How many margins of error a share must keep from its limit. With 0, its best estimate decides.
    least_runs
        How many runs a pass takes, if they are affordable. A few may miss a storm that only some runs meet.
    """

    experiment: Experiment
    objective: Objective
    parameters: Sequence[Parameter]
    caution: float = 0
    least_runs: int = MOST_RUNS

    def for_search(self) -> "Judge":
        """A quicker judge. It is cautious enough that what it passes will mostly pass on other seeds too."""
        return replace(self.briefly(), caution=math.sqrt(2), least_runs=1)

    def briefly(self) -> "Judge":
        """The same judge, on shorter runs of heavy traffic. What it finds must be confirmed."""
        return replace(self, experiment=self.experiment.briefly())

    def through(self, names: Iterable[str], shared: Iterable[Parameter] = ()) -> "Judge":
        """The same judge, on only the flows through these names, and those that compete with them for `shared`."""
        sharing = [one.users for one in shared]
        if any(one.metric.table == "flows" for one in self.objective.targets):
            # A whole flow also waits for what it sends to, whose other senders keep it warm and fill its batches.
            sharing += [(name,) for name in self.experiment.scenario.functions]
        return self.of_part(self.experiment.graph.through(names, sharing))

    def of_part(self, part: frozenset[str]) -> "Judge":
        """The same judge, on one part of the scenario."""
        if (experiment := self.experiment.of_part(part)) is self.experiment:
            return self
        return replace(self, experiment=experiment, parameters=[one for one in self.parameters if one.is_in(part)])

    def where_it_fails(self, changes: Changes, load: float = 1) -> "Judge":
        """The same judge, on only the part in which a variant fails."""
        violations = self.violations(changes, load)
        return self.through([one.subject for one in violations], self.contended(changes, load)) if violations else self

    def contended(self, changes: Changes, load: float = 1) -> list[Parameter]:
        """The limits of capacity that requests often meet in a variant. Through those, one flow affects another."""
        sample = self.experiment.run(changes, load)
        return [one for one in self.parameters if one.role == "capacity" and one.pressure(sample) >= CONTENDED_SHARE]

    def for_confirming(self) -> "Judge":
        """A judge for a search's answer, on seeds that the search did not use."""
        return replace(self, experiment=self.experiment.on_other_seeds(), caution=1, least_runs=MOST_RUNS)

    def for_curing(self, changes: Changes, load: float = 1) -> "Judge":
        """The same judge, for variants of one that fails. A pass takes as many runs as it took to be sure of that."""
        return replace(self, least_runs=replace(self, least_runs=MOST_RUNS)._readings(changes, load)[1])

    def holding_to(self, **fields: Any) -> "Judge":
        """The same judge, with these fields of its objective changed."""
        return replace(self, objective=replace(self.objective, **fields))

    def targets_after(self, earlier: Changes, changing: str | None) -> tuple[Limit, ...]:
        """The targets for a change to one function. Any other that is already beyond its own must only get no slower.

        An earlier change may take a p99 up to its limit. In another part's runs, chance can then put it just beyond.
        """
        judges = (self.for_search(), self.for_confirming()) if earlier != self.objective.today else ()
        passed = {violation.limit for judge in judges for violation in judge.violations(earlier)}
        return tuple(
            one._replace(beyond="baseline") if one in passed and function_of(one.metric.name) != changing else one
            for one in self.objective.targets
        )

    def copes(self, changes: Changes, load: float = 1) -> bool:
        """Whether a variant meets the objective. One that AWS would refuse, or that is too large to run, does not."""
        try:
            return not self.violations(changes, load)
        except InputError:
            return False

    def violations(self, changes: Changes, load: float = 1) -> list[Violation]:
        """The limits that a variant passes, the most harmful first. Empty if it copes."""
        found: dict[tuple[str, str], Violation] = {}  # each kind of harm once for each subject
        for limit, share, counted in self._readings(changes, load)[0]:
            if counted > limit.most:
                found.setdefault((limit.reason, limit.metric.name), Violation(limit, share.mean))
        return sorted(found.values(), key=lambda one: -one.share)

    def background(self, changes: Changes, load: float = 1, runs: int | None = None) -> Sample:
        """The same variant with every limit of capacity lifted. What still fails there fails at any load.

        A timeout is lifted too if calls often reach it there. One that they rarely reach, or only in an outage,
        counts as the handler's errors do.
        """
        parameters = self.experiment.measured(parameters_of, changes)
        uncapped = {**changes, **lifted(one for one in parameters if one.role == "capacity")}
        sample = self.experiment.run(uncapped | lifted(one for one in parameters if one.role == "event"), load)
        frequent = [one for one in parameters if one.role == "timeout" and one.pressure(sample) >= P99_SHARE]
        return self.experiment.run(uncapped | lifted(frequent), load, runs)

    @cached_property
    def _limits(self) -> list[Limit]:
        return self.objective.limits(self.experiment.scenario)

    def _readings(self, changes: Changes, load: float) -> tuple[list[_Reading], int]:
        """Also the number of runs that they took."""
        for runs in self.experiment.run_counts(load):
            sample = self.experiment.run(changes, load, runs)
            readings = [self._read(limit, sample, changes, load) for limit in self._limits]
            fails_surely = any(one.share.low > one.limit.most for one in readings)
            passes_surely = all(max(one.share.high, one.counted) <= one.limit.most for one in readings)
            if fails_surely or (passes_surely and runs >= self.least_runs):
                break
        return readings, runs

    def _read(self, limit: Limit, sample: Sample, changes: Changes, load: float) -> _Reading:
        share, runs = sample.estimate(limit.metric), len(sample.replications)
        whole = _Reading(limit, share, share.mean + self.caution * share.margin)
        if limit.beyond == "nothing" or max(share.high, whole.counted) <= limit.most:
            return whole
        if limit.beyond == "baseline":
            baseline = self.experiment.run(self.objective.baseline or {}, load, runs)
            return _Reading(limit, sample.minus(baseline, limit.metric), sample.worse_by(baseline, limit.metric))
        if limit.beyond == "today":  # paired runs show a change in the p99 far more surely than the p99 itself
            today = self.experiment.run(self.objective.today, load, runs)
            slow_today = today.estimate(limit.metric._replace(limit_s=limit.metric.limit_s / HELD_RATIO))
            excess = Interval(share.mean - slow_today.mean, sample.minus(today, limit.metric).margin)
            return _Reading(limit, excess, excess.mean + self.caution * excess.margin)
        if self._has_no_background(limit, share, changes):
            return whole
        background = self.background(changes, load, runs)
        excess = sample.minus(background, limit.metric)
        # Batches fall together differently once limits are lifted, so the background has a scatter of its own.
        scatter = min(background.estimate(limit.metric).margin, excess.margin)
        return _Reading(limit, excess, excess.mean - scatter + self.caution * (excess.margin - scatter))

    def _has_no_background(self, limit: Limit, share: Interval, changes: Changes) -> bool:
        """Whether a first look shows too little background to matter. None at one load is none at any.

        A quiet function has few requests in a run, so its own errors may not show. With none in n, the share may
        still be 3 / n, at 95% confidence.
        """
        counts = [one.counts_of(limit.metric) for one in self.briefly().background(changes).replications]
        harmed, requests = map(sum, zip(*counts, strict=True))
        unseen = 3 / max(requests, 1)
        return not harmed and (unseen <= limit.most / 2 or share.low - unseen > limit.most)
