"""Why a scenario does not cope: the fewest parameters that must be lifted for it to do so."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lambdalab.advice.experiment import Changes
from lambdalab.advice.judge import Judge
from lambdalab.advice.objective import Violation
from lambdalab.advice.parameters import Parameter, lifted
from lambdalab.advice.search import fewest
from lambdalab.model.function import function_of
from lambdalab.support.errors import InputError

FURTHER_LOAD = 1.25  # lifting a symptom's limit buys a little more load, and lifting its cause's buys a lot
MOST_COMPARED = 6  # by that test, which takes a run of the whole for each


class Cause(NamedTuple):
    """A parameter that is in the way, and what goes wrong with only that one left in place.

    If it `is_masked`, no request meets it until the other causes are lifted.
    """

    parameter: Parameter
    violations: list[Violation]
    is_masked: bool

    @property
    def functions(self) -> set[str]:
        """Those that depend on it, and those whose requests it fails."""
        return set(map(function_of, (*self.parameter.users, *(one.subject for one in self.violations))))

    @property
    def harm(self) -> float:
        """The greatest share of any source's requests that it hurts today."""
        return 0 if self.is_masked else max((one.share for one in self.violations), default=0)


def causes(judge: Judge, changes: Changes, load: float = 1, among: Sequence[Parameter] | None = None) -> list[Cause]:
    """The causes of a variant's failure, the most harmful first. Empty if no parameter explains it."""
    needed = in_the_way(judge, changes, load, judge.parameters if among is None else among)
    whole = judge.for_curing(changes, load)

    def violations_of(cause: Parameter) -> list[Violation]:
        alone = {**changes, **lifted(other for other in needed if other is not cause)}
        if len(needed) == 1:
            return whole.violations(alone, load)
        # Its own flows, and those that it can starve, take far less than a run of the whole for each cause.
        part = whole.through(cause.users, whole.through(cause.users).briefly().contended(alone, load))
        return part.briefly().violations(alone, load) or part.violations(alone, load) or whole.violations(alone, load)

    masked = masked_among(whole, changes, load, needed)
    found = (Cause(one, violations_of(one), one in masked) for one in needed)
    return sorted(found, key=lambda cause: (cause.is_masked, -cause.harm))


def masked_among(judge: Judge, changes: Changes, load: float, needed: Sequence[Parameter]) -> list[Parameter]:
    """Those of the parameters in the way that no request meets, because another holds the load back from them."""
    sample = judge.experiment.run(changes, load, judge.least_runs)
    unmet = [one for one in needed if not one.pressure(sample)]
    return unmet if len(unmet) < len(needed) else []


def in_the_way(judge: Judge, changes: Changes, load: float, among: Sequence[Parameter]) -> list[Parameter]:
    """The fewest of these parameters that let a variant cope once lifted: settings if they will do, or else any.

    They are sought in the shortest runs and the smallest part that show the failure. What still fails once those are
    lifted is a further failure, with causes of its own.
    """
    judge = judge.for_curing(changes, load)
    part = judge.where_it_fails(changes, load)
    in_part = [one for one in among if one.is_in(part.experiment.graph.names)]
    shows_it = next((one for one in (part.briefly(), part) if not one.copes(changes, load)), None)
    if shows_it and (found := _in_the_way(shows_it, changes, load, in_part)):
        without = {**changes, **lifted(found)}
        if judge.copes(without, load):
            return found
        if further := in_the_way(judge, without, load, [one for one in among if one not in found]):
            return [one for one in among if one in (*found, *further)]
    return _in_the_way(judge, changes, load, among)


def _in_the_way(judge: Judge, changes: Changes, load: float, among: Sequence[Parameter]) -> list[Parameter]:
    def copes_without(parameters: Sequence[Parameter], on: Judge = judge) -> bool:
        return on.copes({**changes, **lifted(parameters)}, load)

    def harm_without(parameter: Parameter) -> float:
        try:
            violations = replace(judge, least_runs=1).violations(
                {**changes, **parameter.unlimited}, FURTHER_LOAD * load
            )
        except InputError:
            return math.inf
        return sum(one.share for one in violations)

    sample = judge.experiment.run(changes, load, judge.least_runs)
    settings = [one for one in among if one.is_setting]
    pressed = [one for one in settings if one.pressure(sample)]
    # Once one limit is lifted the load can reach others, which it did not press on before.
    unpressed = [one for one in settings if one.role in ("capacity", "timeout") and one not in pressed]
    work = [one for one in among if not one.is_setting]
    for last_resorts in ([], [unpressed], [work, unpressed]):
        if copes_without(suspects := [*pressed, *(one for group in last_resorts for one in group)]):
            break
    else:
        return []

    def is_cause_whatever_else_is(parameter: Parameter) -> bool:
        """Whether it makes its own flows fail, even with all the others lifted."""
        own_flows, others = judge.through(parameter.users), [one for one in suspects if one is not parameter]
        return not copes_without(others, own_flows) and copes_without(suspects, own_flows)

    needed = [one for one in suspects if (one in pressed or one.role == "capacity") and is_cause_whatever_else_is(one)]
    if not needed:
        most_met = sorted(pressed, key=lambda one: -one.pressure(sample))[:MOST_COMPARED]
        harm = {one: harm_without(one) if one in most_met and len(pressed) > 1 else math.inf for one in pressed}
        least_likely_first = sorted(pressed, key=harm.__getitem__)[::-1]
        needed = fewest([*(group[::-1] for group in last_resorts), least_likely_first], copes_without)
    elif not copes_without(needed):
        others = [one for one in among if one not in needed]
        needed += in_the_way(judge, {**changes, **lifted(needed)}, load, others)
    return [one for one in among if one in needed]
