"""What to change: one set of changes, built up remedy by remedy and always tried as a whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lambdalab.advice.causes import in_the_way, masked_among
from lambdalab.advice.experiment import Changes
from lambdalab.advice.judge import Judge
from lambdalab.advice.parameters import Parameter, lifted, parameters_of
from lambdalab.advice.parameters.triggers import without_bad_records
from lambdalab.advice.remedies import RUNG, with_account_limit
from lambdalab.advice.sample import Metric, Sample
from lambdalab.advice.search import first_holding
from lambdalab.support.errors import InputError

SPARE = 1.2  # times the least value that will do
HELPED_SHARE = 0.7  # a remedy helps if no more than this share of the harm is left
LEFT_SHARE = 0.02  # and it cures if no more than this is left of what can be cured


class Fix(NamedTuple):
    """One part of a plan. `subject` is the path of the parameter that it is for, or names a finding."""

    subject: str
    changes: Changes
    caution: str = ""


@dataclass(frozen=True)
class Plan:
    """Fixes in the order in which they were found. Where two set one key, the later holds."""

    fixes: tuple[Fix, ...] = ()

    @property
    def changes(self) -> dict[str, Any]:
        return {path: value for fix in self.fixes for path, value in fix.changes.items()}

    def plus(self, fix: Fix) -> "Plan":
        return Plan((*self.fixes, fix))

    def part_for(self, subject: str, *others: str | None) -> Fix:
        """All that the plan does about some subjects, with the values that it ends on."""
        own, changes = [fix for fix in self.fixes if fix.subject in (subject, *others)], self.changes
        cautions = " ".join(dict.fromkeys(fix.caution for fix in own if fix.caution))
        return Fix(subject, {path: changes[path] for fix in own for path in fix.changes}, cautions)


def plan_to_cope(judge: Judge, plan: Plan, among: Sequence[Parameter], spare: float = SPARE) -> Plan | None:
    """A plan, with what it takes to meet the objective on seeds that the search did not use. None if nothing does.

    Only the parameters `among` these may change.
    """
    quick, confirming = judge.for_search(), judge.for_confirming()
    if quick.copes(plan.changes) and confirming.copes(plan.changes):
        return plan
    quick = quick.for_curing(plan.changes)
    found = _remedied(quick, plan, among, spare, by_part=True)
    if found and confirming.copes(found.changes):
        return found
    # If the search was misled by luck, each of its steps is now confirmed.
    if found and (found := _remedied(quick, plan, among, spare, confirming)):
        return found

    # No margin is to be had, so the best estimate on both sets of seeds must do.
    confirming = replace(confirming, caution=0)
    found = _remedied(judge, plan, among, spare, by_part=True)
    if found and judge.copes(found.changes) and confirming.copes(found.changes):
        return found
    return _remedied(judge, plan, among, spare, confirming)


def _remedied(
    judge: Judge, plan: Plan, among: Sequence[Parameter], spare: float, *confirming: Judge, by_part: bool = False
) -> Plan | None:
    """Lifts all that is in the way, and then puts each parameter back with the mildest remedy that will do.

    With `by_part`, each remedy is tried on only the flows that it bears on.
    """
    scenario = judge.experiment.scenario
    failing = next((one for one in (judge, *confirming) if not one.copes(plan.changes)), None)
    if failing is None:
        return plan
    waiting = in_the_way(failing, plan.changes, 1, among)
    if not waiting:
        return None
    # A masked limit comes last, since a mild remedy for the others may leave it unmet.
    waiting.sort(key=masked_among(failing.for_curing(plan.changes), plan.changes, 1, waiting).__contains__)
    shared = judge.contended({**plan.changes, **lifted(waiting)})
    while waiting:
        shared.append(waiting[0])
        local = judge.through(waiting[0].users, shared) if by_part else judge
        uncapped = local.experiment.run({**plan.changes, **lifted(waiting)})
        parameter = waiting.pop(0)

        def cures(option: Changes, so_far: Changes = plan.changes, local: Judge = local) -> bool:
            changes = with_account_limit(scenario, {**so_far, **option, **lifted(waiting)})
            return all(one.copes(changes) for one in (local, *confirming))

        if cures({}):  # an earlier remedy has seen to it
            continue
        if (fix := _first_remedy(parameter, uncapped, cures, spare)) is None:
            return None
        plan = _with_fix(judge, plan, fix)
    return plan


def _first_remedy(parameter: Parameter, uncapped: Sample, cures: Callable[[Changes], bool], spare: float) -> Fix | None:
    """The first remedy that cures, at `spare` times its mildest option that does."""
    for remedy in parameter.remedies(uncapped):
        options = remedy.options
        if remedy.overshoots:
            mildest = next((index for index, option in enumerate(options) if cures(option)), None)
        else:
            mildest = first_holding(options, cures)
        if mildest is not None:
            return Fix(parameter.path, next(filter(cures, remedy.up_from(mildest, spare)[::-1])), remedy.caution)
    return None


def _with_fix(judge: Judge, plan: Plan, fix: Fix) -> Plan:
    """The plan with this fix, and with the account limit that the two need."""
    changes = {**plan.changes, **fix.changes}
    room = with_account_limit(judge.experiment.scenario, changes)
    if room == changes:
        return plan.plus(fix)
    higher = {**fix.changes, "account.concurrency": room["account.concurrency"]}
    return plan.plus(Fix(fix.subject, higher, f"{fix.caution} Ask AWS for that account limit.".strip()))


def does_no_harm(judge: Judge, plan: Plan, changes: Changes) -> bool:
    """Whether further changes leave nothing worse than the plan does, and break nothing that copes with it."""
    failing = frozenset(one.subject for one in judge.holding_to(targets=()).violations(plan.changes))
    no_worse = judge.holding_to(baseline=plan.changes, exempt=judge.objective.exempt | failing)
    whole = with_account_limit(judge.experiment.scenario, {**plan.changes, **changes})
    return no_worse.copes(whole) and no_worse.for_confirming().copes(whole)


def is_clearly_less(after: Sample, before: Sample, metric: Metric) -> bool:
    """Whether a metric has fallen by a good part, and beyond chance."""
    is_much_less = after.estimate(metric).mean <= HELPED_SHARE * before.estimate(metric).mean
    return is_much_less and before.worse_by(after, metric) > 0


def lessen(judge: Judge, plan: Plan, subject: str, metric: Metric, may_change: Callable[[Parameter], bool]) -> Plan:
    """A plan, with each remedy that clearly cuts a metric and does no harm."""
    for parameter in judge.experiment.measured(parameters_of, plan.changes):
        if parameter.is_setting and may_change(parameter):
            fix = _lessening(judge, plan, parameter, metric)
            plan = _with_fix(judge, plan, fix._replace(subject=subject)) if fix else plan
    return plan


def _lessening(judge: Judge, plan: Plan, parameter: Parameter, metric: Metric) -> Fix | None:
    """The mildest remedy that does about as much good as lifting the parameter would."""
    experiment = judge.experiment

    def sample(changes: Changes) -> Sample:
        whole = with_account_limit(experiment.scenario, {**plan.changes, **changes})
        return experiment.largest(whole)

    def cures(option: Changes) -> bool:
        try:
            left = sample(option).estimate(metric).mean
        except InputError:
            return False
        as_good = left <= uncapped.estimate(metric).high + LEFT_SHARE * before.estimate(metric).mean
        return as_good and does_no_harm(judge, plan.plus(Fix(parameter.path, spared)), option)

    # To set a bad record aside is the purpose of such a remedy, and is no harm.
    spared = without_bad_records(experiment.scenario, parameter.users[0]) if parameter.role == "spreading" else {}
    before = sample({})
    if not before.estimate(metric).mean or not parameter.pressure(before):
        return None
    if not is_clearly_less(uncapped := sample(parameter.unlimited), before, metric):
        return None
    return _first_remedy(parameter, uncapped, cures, spare=RUNG)
