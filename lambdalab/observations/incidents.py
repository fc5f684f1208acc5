"""The incidents in logs and metrics: when each began and ended, what moved first, and who suffered.

An incident is a time in which requests failed, were throttled, waited or ran far longer than usual. Traffic alone is
never one. Nor is harm that comes at the same hour as a rule, or that a slow rise to the day's peak brings on.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from lambdalab.observations.calls import Calls, quantile
from lambdalab.observations.coverage import DAY_S, FEW_EVENTS
from lambdalab.observations.deployments import OVERLAP_S
from lambdalab.observations.observed import Observed
from lambdalab.observations.reconcile import Observations
from lambdalab.observations.settings import declared
from lambdalab.observations.signals import HARM_RATIO, USUAL_QUANTILE, Grid, Signals, raised_runs
from lambdalab.support.finding import P99_SHARE

LEAST_SLOWDOWN_S, LEAST_AGE_S = 0.1, 300.0  # a smaller rise does no harm
STEP_RATIO, STEP_WITHIN_S = 1.5, 3_600.0  # traffic or a duration steps if it is this much above that of the hour before
PAUSE_S = 600.0  # harm that comes back within so long is of the same incident
FULL_SHARE = 0.9  # of a limit on concurrency; or of the time that passed, for the age of a message that is stuck
CYCLES_S = tuple(3_600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24))

Figure = Literal["requests", "duration_s", "error_share", "throttled_share", "age_s"]
Cause = Literal["slow_dependency", "traffic_spike", "deployment", "poison_message"]


class Move(NamedTuple):
    """One figure of one function, raised for a run of periods. `usual` and `level` are its medians before and then."""

    function: str
    figure: Figure
    run: slice
    usual: float
    level: float


@dataclass(frozen=True)
class Incident:
    """One incident. Its times are Unix times.

    Attributes
    ----------
    moves
        Its timeline, in order. `first` is the one that set the others off.
    affected
        The functions whose requests were harmed.
    cause
        None if the exports cannot tell.
    limit
        The path of the limit that throttled them, if the exports show which it was.
    """

    grid: Grid
    signals: Mapping[str, Signals]
    moves: tuple[Move, ...]
    first: Move
    affected: tuple[str, ...]
    cause: Cause | None
    limit: str | None
    was_deployed: bool | None  # None if no log shows it

    @property
    def start_s(self) -> float:
        return self.grid.time_s(self.first.run.start)

    @property
    def end_s(self) -> float:
        """When the figure that moved first went back. Its effects may last until `recovered_s`."""
        run = self.first.run
        if self.cause == "poison_message":  # those that waited behind it are old too, for a while after it has gone
            return self.grid.time_s(run.start + int(np.nanargmax(self.signals[self.first.function].age_s[run])) + 1)
        return self.grid.time_s(run.stop)

    @property
    def run(self) -> slice:
        """All of its periods."""
        return _spanning(self.moves)

    @property
    def recovered_s(self) -> float:
        return self.grid.time_s(self.run.stop)

    @property
    def is_over(self) -> bool:
        """Whether the figure that moved first went back before the exports end."""
        return _goes_on_after(self.first, self.signals)

    def metric_of(self, move: Move) -> str:
        """CloudWatch's name for a figure."""
        own = self.signals[move.function]
        names = {"duration_s": "Duration", "error_share": "Errors", "throttled_share": "Throttles"}
        return (names | {"requests": own.requests_metric, "age_s": own.age_metric})[move.figure]

    def count(self, function: str, counter: Literal["invocations", "errors", "throttles"]) -> int | None:
        """Within the incident. None if the exports do not count it."""
        counts = getattr(self.signals[function], counter)
        return None if np.isnan(counts).all() else round(np.nansum(counts[self.run]))


def find_incidents(observations: Observations) -> list[Incident]:
    """In order of time."""
    functions = {name: one for name, one in observations.functions.items() if one.spans}
    if not functions:
        return []
    grid = Grid.covering(functions)
    signals = {name: Signals.of(one, grid) for name, one in functions.items()}
    groups: list[list[Move]] = []
    for harm in sorted((harm for name in signals for harm in _harms(name, signals[name], grid)), key=_start):
        if not groups or _starts_anew(harm, _spanning(groups[-1]), observations, grid):
            groups.append([])
        groups[-1].append(harm)
    return [incident for harms in groups if (incident := _explained(harms, signals, grid, observations))]


def _starts_anew(harm: Move, earlier: slice, observations: Observations, grid: Grid) -> bool:
    """Whether a harm is no part of those before it. It comes after a pause, or with new code that outlasts them."""
    well_after = earlier.stop + grid.periods_in(PAUSE_S)
    outlasts = harm.run.start > earlier.start + 1 and harm.run.stop > well_after
    return harm.run.start > well_after or (outlasts and _came_with_deployment(harm, observations, grid))


def _came_with_deployment(move: Move, observations: Observations, grid: Grid) -> bool:
    """Whether new code is slower or fails. Throttles and waits follow from those, or from a lack of capacity."""
    observed = observations.functions[move.function]
    return move.figure in ("duration_s", "error_share") and bool(_was_deployed(observed, move.run, grid))


def _harms(name: str, own: Signals, grid: Grid) -> Iterator[Move]:
    """The runs in which a function's requests fared far worse than usual."""
    kinds: tuple[tuple[Figure, float, np.ndarray | None], ...] = (
        ("duration_s", LEAST_SLOWDOWN_S, own.invocations),
        ("error_share", P99_SHARE, own.errors),
        ("throttled_share", P99_SHARE, own.throttles),
        ("age_s", LEAST_AGE_S, None),
    )
    for figure, least, harmed in kinds:
        values = getattr(own, figure)
        usual = quantile(values, USUAL_QUANTILE)
        limit = max(HARM_RATIO * usual, usual + least)
        for run in raised_runs(values, limit, own_share=(figure == "error_share") / HARM_RATIO):
            is_few = harmed is not None and np.nansum(harmed[run]) < FEW_EVENTS
            if is_few or np.isnan(values[: run.start]).all() or _recurs(values > limit, run, grid):
                continue
            level, before = quantile(values[run], 0.5), quantile(values[: run.start], 0.5)
            if figure == "age_s":  # the wait began when the oldest message came
                run = slice(max(run.start + 1 - grid.periods_in(values[run.start]), 0), run.stop)
            yield Move(name, figure, run, before, level)


def _recurs(high: np.ndarray, run: slice, grid: Grid) -> bool:
    """Whether the like happens at this point of most other days, or of most turns of a shorter cycle."""
    length = run.stop - run.start
    for cycle_s in (cycle_s for cycle_s in CYCLES_S if cycle_s > length * grid.period_s):
        step = grid.periods_in(cycle_s)
        starts = [start for start in range(run.start % step, len(high) - length + 1, step) if start != run.start]
        alike = [high[start : start + length].sum() >= high[run].sum() / HARM_RATIO for start in starts]
        if sum(alike) > len(alike) / 2 and (cycle_s == DAY_S or sum(alike) > 1):
            return True
    return False


def _steps(signals: Mapping[str, Signals], harmed: slice, grid: Grid) -> Iterator[Move]:
    """The traffic and the durations that had just stepped up when the harm began."""
    hour = grid.periods_in(STEP_WITHIN_S)
    offset = max(harmed.start - hour, 0)
    figures: tuple[Figure, ...] = ("requests", "duration_s")
    for name, figure in ((name, figure) for name in signals for figure in figures):
        values = getattr(signals[name], figure)[offset : harmed.stop + hour]
        usual = quantile(values[: harmed.start - offset], 0.5)
        for run in raised_runs(values, STEP_RATIO * usual):
            if 0 < run.start <= harmed.start - offset + 1 < run.stop:
                step = Move(
                    name, figure, slice(offset + run.start, offset + run.stop), usual, quantile(values[run], 0.5)
                )
                if figure != "requests" or np.median(_least_requests(signals[name])[step.run]) >= usual:
                    yield step


def _least_requests(own: Signals) -> np.ndarray:
    """Without the throttled calls: those come back, and pass for more traffic."""
    return own.requests - np.nan_to_num(own.throttles) if own.requests_metric == "Invocations" else own.requests


def _explained(
    harms: list[Move], signals: Mapping[str, Signals], grid: Grid, observations: Observations
) -> Incident | None:
    """The incident that these harms make up. None if they came on slowly, or are the new normal."""
    harmed, affected = _spanning(harms), tuple(dict.fromkeys(harm.function for harm in harms))
    steps = list(_steps(signals, harmed, grid))
    harms = sorted((_from_its_step(harm, steps) for harm in harms), key=_start)
    deployed = [move for move in (*harms, *steps) if _came_with_deployment(move, observations, grid)]
    steps = [step for step in steps if _may_explain(step, harms, deployed, signals, grid)]
    # A figure that both stepped and did harm is told once.
    told = {(harm.function, harm.figure) for harm in harms}
    moves = sorted([*harms, *(step for step in steps if (step.function, step.figure) not in told)], key=_start)
    sudden = [move for move in moves if (move.function, move.figure) in {(one.function, one.figure) for one in steps}]
    sudden = [move for move in sudden if _bears_on(move, sudden, harms, signals)]
    moves = [move for move in moves if move in harms or move in sudden]

    early = [harm for harm in harms if harm.run.start <= harmed.start + 1]
    stuck = [harm for harm in harms if harm.figure == "age_s" and _is_stuck(harm, signals[harm.function], harms, grid)]
    failing = [harm for harm in early if harm.figure == "error_share"]
    if sudden:
        first = _first_step(sudden, signals)
    elif stuck:
        first = stuck[0]
    elif failing:
        first = _first_to_fail(failing, grid, observations)
    elif early[0].figure == "duration_s" or _is_at_peak(early[0], signals[early[0].function]):
        return None
    else:
        first = early[0]
    if all(harm.figure == "duration_s" for harm in harms) and not _goes_on_after(first, signals):
        return None

    was_deployed = _was_deployed(observations.functions[first.function], first.run, grid)
    cause: Cause | None = None
    if first.figure == "requests":
        cause = "traffic_spike"
    elif was_deployed:
        cause = "deployment"
    elif first in stuck:
        cause = "poison_message"
    elif first.figure == "duration_s" and was_deployed is False:
        cause = "slow_dependency"
    limit = _limit(moves, signals, observations)
    if limit == "account.concurrency":
        moves += (crowded := list(_crowded_out(moves, signals)))
        affected = tuple(dict.fromkeys([*affected, *(move.function for move in crowded)]))
    moves.sort(key=lambda move: (move.run.start, move is not first))
    return Incident(grid, signals, tuple(moves), first, affected, cause, limit, was_deployed)


def _from_its_step(harm: Move, steps: list[Move]) -> Move:
    """A slowdown starts when the duration steps up. It may pass the limit of harm only some periods later."""
    for step in steps:
        is_its_own = (step.function, step.figure) == (harm.function, harm.figure)
        if is_its_own and step.run.start < harm.run.start < step.run.stop:
            return harm._replace(run=slice(step.run.start, harm.run.stop))
    return harm


def _may_explain(
    step: Move, harms: list[Move], deployed: list[Move], signals: Mapping[str, Signals], grid: Grid
) -> bool:
    """Whether a step can be behind these harms, given the moves that came with a deployment.

    New code that stays after the harm has ended is how things are now. And harm that came with new code is due to
    that code if the step began earlier, or if the step ended and the harm never did.
    """
    pause = grid.periods_in(PAUSE_S)
    if step in deployed:
        return step.run.stop <= _spanning(harms).stop + pause
    with_new_code = [harm for harm in harms if harm in deployed]
    began_earlier = any(step.run.start < harm.run.start - 1 for harm in with_new_code)
    lasting = [harm for harm in with_new_code if not _goes_on_after(harm, signals)]
    return not began_earlier and all(step.run.stop >= harm.run.stop - pause for harm in lasting)


def _crowded_out(moves: list[Move], signals: Mapping[str, Signals]) -> Iterator[Move]:
    """The other functions that were throttled while the account was full, too seldom to stand out by themselves."""
    throttled = [move for move in moves if move.figure == "throttled_share"]
    full = _spanning(throttled)
    for name in sorted(signals.keys() - {move.function for move in throttled}):
        shares = np.nan_to_num(signals[name].throttled_share)
        level, usual = shares[full].mean(), np.delete(shares, full).mean()
        if level > HARM_RATIO * usual:
            yield Move(name, "throttled_share", full, usual, level)


def _bears_on(step: Move, steps: list[Move], harms: list[Move], signals: Mapping[str, Signals]) -> bool:
    """Whether a step is in a harmed function, in one that may feed it, or in one that may crowd it out."""
    harmed = {harm.function for harm in harms}
    if any(other.figure == step.figure and other.function in harmed for other in steps):
        return True
    throttled = [harm.function for harm in harms if harm.figure == "throttled_share"]
    running = {name: np.nansum(own.concurrency[step.run]) for name, own in signals.items()}
    return any(running[step.function] > running[name] for name in throttled)


def _first_step(steps: list[Move], signals: Mapping[str, Signals]) -> Move:
    """The step that explains the others. Within a period of each other, their order in time says nothing."""

    def rank(step: Move) -> tuple[bool, bool, float]:
        own = signals[step.function]
        if step.figure == "duration_s":  # a caller slows by less than the function that it waits for
            return False, True, step.level / max(step.usual, 1e-9)
        is_real = quantile(_least_requests(own)[step.run], 0.5) > STEP_RATIO * step.usual
        return is_real, False, own.requests_metric == "Invocations"  # the front door, before the queues behind it

    return max((step for step in steps if step.run.start <= steps[0].run.start + 1), key=rank)


def _first_to_fail(failing: list[Move], grid: Grid, observations: Observations) -> Move:
    """A function's errors fail its callers in the same period. So a deployment decides, and then the template."""
    declared_functions = observations.template.functions if observations.template else {}
    names = {move.function for move in failing}

    def rank(move: Move) -> tuple[bool, bool]:
        links = declared_functions[move.function].links if move.function in declared_functions else []
        calls_another = any(link.verb == "calls" and link.to in names for link in links)
        return bool(_was_deployed(observations.functions[move.function], move.run, grid)), not calls_another

    return max(failing, key=rank)


def _is_stuck(wait: Move, own: Signals, harms: list[Move], grid: Grid) -> bool:
    """Whether one message stayed the oldest and kept failing, while others went through."""
    ages_s = own.age_s[wait.run]
    oldest = int(np.nanargmax(ages_s))
    run = slice(wait.run.start, wait.run.start + oldest + 1)
    succeeded = np.nan_to_num(own.invocations - own.errors)
    # A queue goes on past a failed message, so there many errors are many messages.
    are_many = own.age_metric != "IteratorAge" and any(
        harm.function == wait.function and harm.figure == "error_share" and harm.level > HARM_RATIO**2 * P99_SHARE
        for harm in harms
    )
    return bool(
        ages_s[oldest] >= FULL_SHARE * oldest * grid.period_s
        and np.nansum(own.errors[run]) >= HARM_RATIO
        and np.median(succeeded[run]) >= np.median(succeeded[: run.start + 1]) / HARM_RATIO
        and not are_many
    )


def _is_at_peak(harm: Move, own: Signals) -> bool:
    """Whether traffic was clearly above its mean then. With no step before it, that is the day's peak."""
    requests = _least_requests(own)
    during, otherwise = requests[harm.run], np.delete(requests, harm.run)
    return bool(during.mean() > otherwise.mean() + HARM_RATIO * otherwise.std() / np.sqrt(len(during)))


def _was_deployed(observed: Observed, run: slice, grid: Grid) -> bool | None:
    """Whether new code or settings took over as a run began. That retires every environment at once."""
    calls, start_s = observed.calls, grid.time_s(run.start)

    def between(from_s: float, until_s: float) -> Calls:
        return calls[(calls.start_s >= from_s) & (calls.start_s < until_s) & (calls.environment >= 0)]

    old_until_s, new_from_s = start_s - grid.period_s, start_s + grid.period_s + OVERLAP_S
    old = between(old_until_s - PAUSE_S, old_until_s)
    new = between(new_from_s, min(new_from_s + PAUSE_S, grid.time_s(run.stop)))
    is_new_version = (
        len(old) and old.version.max() >= 0 and np.setdiff1d(new.version[new.version >= 0], old.version).size
    )
    if is_new_version or old_until_s <= observed.modified_s < new_from_s:
        return True
    survivors = np.intersect1d(between(-np.inf, old_until_s).environment, between(new_from_s, np.inf).environment)
    if survivors.size or observed.modified_s < old_until_s:
        return False
    if not len(old) or not len(new):
        return None
    # A lone or idle environment is also replaced when nothing is deployed.
    return True if len(old) >= FEW_EVENTS and len(np.unique(old.environment)) > 1 else None


def _limit(moves: list[Move], signals: Mapping[str, Signals], observations: Observations) -> str | None:
    throttled = [move.function for move in moves if move.figure == "throttled_share"]
    template = observations.template
    reserved = declared(template, "reserved", signals.keys())
    if not (sharing := [name for name in throttled if reserved.get(name) is None]):
        return f"{throttled[0]}.reserved" if throttled else None
    if template and template.account_concurrency:
        pool = {name: own for name, own in signals.items() if reserved.get(name) is None}
        unreserved = template.account_concurrency - template.reserved_by_others - sum(filter(None, reserved.values()))
        is_full = _concurrency_when_throttled(pool, _spanning(moves)) >= FULL_SHARE * unreserved
        return "account.concurrency" if is_full else None
    # A function that asked for no more than before was crowded out by one that did.
    grew = {move.function for move in moves if move.figure in ("requests", "duration_s")}
    return "account.concurrency" if grew and set(sharing) - grew else None


def _concurrency_when_throttled(signals: Mapping[str, Signals], run: slice) -> float:
    is_throttled = np.nansum([own.throttles[run] for own in signals.values()], axis=0) > 0
    return quantile(np.nansum([own.concurrency[run] for own in signals.values()], axis=0)[is_throttled], 0.5)


def _goes_on_after(move: Move, signals: Mapping[str, Signals]) -> bool:
    """Whether the function was still watched after a move, for more than a last, unfinished period."""
    return bool(np.count_nonzero(signals[move.function].invocations[move.run.stop :] > 0) > 1)


def _spanning(moves: list[Move] | tuple[Move, ...]) -> slice:
    return slice(min(map(_start, moves)), max(move.run.stop for move in moves))


def _start(move: Move) -> int:
    return move.run.start
