"""The search for the most load that a scenario takes, and for what gives way beyond it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lambdalab.advice.causes import causes
from lambdalab.advice.experiment import Changes
from lambdalab.advice.judge import Judge
from lambdalab.advice.objective import Reason
from lambdalab.advice.parameters import Parameter
from lambdalab.advice.workload import MOST_EVENTS, outside_requests
from lambdalab.support.errors import InputError

LEAST, MOST = 0.001, 10_000.0  # the multiples that are tried
STRIDE = 4  # between those, until one passes and one fails
PRECISION = 1.015
CLIFF_PRECISION = 1.1  # where the search's answer did not hold. Any nearer the cliff, a pass may again be luck
NEXT_PRECISION, NEXT_WITHIN = 1.04, 10  # for what gives way next


class BreakingPoint(NamedTuple):
    """A multiple of the traffic, and what gives way beyond it. The fields are those of `Headroom`."""

    multiple: float
    bottleneck: str | None = None
    reason: Reason | None = None
    symptom: str = ""
    limit: str = ""
    together_with: tuple[str, ...] = ()


class LoadSearch:
    """The search for the most load that one variant takes."""

    def __init__(self, judge: Judge, changes: Changes) -> None:
        self.judge, self.changes, self.quick = judge, changes, judge.for_search()
        self._weakest_part = judge.experiment.graph.names

    def _copes(self, load: float) -> bool:
        return not self.quick.violations(self.changes, load)

    def _is_affordable(self, load: float) -> bool:
        try:
            return self.judge.experiment.workload(self.changes, load).events <= MOST_EVENTS
        except InputError:
            return False

    def above(self, passes: float, most: float, precision: float) -> tuple[float, float]:
        """From a load that passes: the most that does, and the least that fails. That is infinite if none does."""
        stride = float(STRIDE)
        while passes < most and stride > 1.1:
            load = min(passes * stride, most)
            if not self._is_affordable(load):
                stride = math.sqrt(stride)
            elif self._copes(load):
                passes = load
            else:
                return self._between(passes, load, precision)
        return passes, math.inf

    def below(self, fails: float) -> tuple[float, float]:
        """From a load that fails: the most that passes, which is 0 if none does, and the least that fails."""
        experiment = self.judge.experiment
        while (load := fails / STRIDE) >= LEAST and outside_requests(experiment.workload({}, load).own.scenario) >= 1:
            if self._copes(load):
                return self.confirmed(*self._between(load, fails, PRECISION))
            fails = load
        return 0, fails

    def _between(self, passes: float, fails: float, precision: float) -> tuple[float, float]:
        """Bisects. What copes with one load copes with less, so each failure narrows the part that is simulated."""
        judge = self.quick.where_it_fails(self.changes, fails)
        while fails > passes * precision:
            load = math.sqrt(passes * fails)
            if judge.violations(self.changes, load):
                fails, judge = load, judge.where_it_fails(self.changes, load)
            else:
                passes = load
        self._weakest_part = judge.experiment.graph.names
        return passes, fails

    def confirmed(self, passes: float, fails: float) -> tuple[float, float]:
        """The same pair, lowered until the first passes in full runs on other seeds.

        Near a cliff, a pass may be luck. And a brief run does not show whether it recovers from a cold start.
        """
        confirming, load = self.judge.for_confirming(), _rounded_down(passes)
        for judge in (confirming.of_part(self._weakest_part), confirming):
            step = PRECISION
            while load >= LEAST and judge.violations(self.changes, load):
                fails, load, step = load, _rounded_down(load / step), step**1.5
            while LEAST <= load < fails / CLIFF_PRECISION < math.inf:  # the last step down was a long one
                middle = _rounded_down(math.sqrt(load * fails))
                load, fails = (load, middle) if judge.violations(self.changes, middle) else (middle, fails)
        return load if load >= LEAST else 0, fails

    def following(self, first_limit: float) -> BreakingPoint:
        """The breaking point of a variant in which the limit that gave way at `first_limit` is lifted."""
        start = first_limit * NEXT_PRECISION or 1
        if not self._copes(start):
            return self.breaking_point(*self.below(start))[0]
        return self.breaking_point(*self.above(start, min(NEXT_WITHIN * max(start, 1), MOST), NEXT_PRECISION))[0]

    def breaking_point(
        self, multiple: float, fails_at: float, among: Sequence[Parameter] | None = None, fails_surely_at: float = MOST
    ) -> tuple[BreakingPoint, list[Parameter]]:
        """What gives way beyond a multiple, and the parameters to blame."""
        if fails_at == math.inf:
            return BreakingPoint(_rounded_down(multiple)), []
        # The search keeps a margin, so the failure that it saw coming shows plainly only a little further on.
        load, step = fails_at, PRECISION**2
        while not (violations := self.judge.violations(self.changes, load := min(load * step, fails_surely_at))):
            if load >= fails_surely_at or not self._is_affordable(load * step**2):
                return BreakingPoint(_rounded_down(multiple)), []
            step *= step
        blamed = [one.parameter for one in causes(self.judge, self.changes, load, among)]
        point = BreakingPoint(_rounded_down(multiple), None, violations[0].reason, str(violations[0]))
        if blamed:
            others = tuple(one.path for one in blamed[1:])
            point = point._replace(bottleneck=blamed[0].path, limit=blamed[0].label, together_with=others)
        return point, blamed


def _rounded_down(multiple: float) -> float:
    """To three significant figures."""
    unit = 10.0 ** (math.floor(math.log10(multiple)) - 2) if multiple else 1
    return float(f"{math.floor(multiple / unit + 1e-9) * unit:.3g}")
