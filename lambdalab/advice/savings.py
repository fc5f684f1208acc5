"""The savings that a report's rules propose. A plan takes as much of each as is known to slow no function."""

from collections.abc import Callable, Mapping

from lambdalab.advice.experiment import Changes
from lambdalab.advice.judge import Judge
from lambdalab.advice.objective import HELD_RATIO, held_p99_limits
from lambdalab.advice.plan import Fix, Plan, does_no_harm
from lambdalab.advice.remedies import SIZE_STEP_MB
from lambdalab.advice.search import first_holding
from lambdalab.advice.unknowns import could_overturn
from lambdalab.aws.prices import Prices
from lambdalab.model.function import Function
from lambdalab.simulation.cost import total_usd
from lambdalab.support.finding import LEAST_SAVING_USD, Finding
from lambdalab.support.formats import dollars, percent


def with_savings(judge: Judge, plan: Plan, savings: Mapping[str, Finding], prices: Prices) -> Plan:
    """A plan, with savings that leave every p99 within 5% of what the plan alone gives. They come by their subject.

    Each is tried on only the flows through its function. If together they harm the whole, each is tried on the whole.
    """

    def tried_on(judge_for: Callable[[str], Judge]) -> Plan:
        thrifty = plan
        for subject, finding in savings.items():
            if thrifty.changes.keys().isdisjoint(finding.set):
                fix = _boldest_fix(judge_for(finding.function), plan, thrifty, subject, finding, prices)
                thrifty = thrifty.plus(fix) if fix else thrifty
        return thrifty

    by_part = tried_on(lambda name: judge.through([name], judge.contended(plan.changes)))
    return by_part if by_part is plan or does_no_harm(judge, plan, by_part.changes) else tried_on(lambda _: judge)


def _boldest_fix(judge: Judge, plan: Plan, so_far: Plan, subject: str, finding: Finding, prices: Prices) -> Fix | None:
    """`so_far` has the earlier savings too. They share the 5%, since a caller waits for all that it calls."""
    experiment = judge.experiment
    held = held_p99_limits(experiment.largest(plan.changes), experiment.scenario)
    as_fast = judge.holding_to(targets=held, today=plan.changes)
    as_fast = as_fast.holding_to(targets=as_fast.targets_after(so_far.changes, finding.function))
    options, likely = _options(finding, experiment.scenario.functions[finding.function])
    index = first_holding(options, lambda option: does_no_harm(as_fast, so_far, option), likely)
    if index is None or could_overturn(as_fast, {**so_far.changes, **options[index]}, 1, copes=True):
        return None
    before_usd, after_usd = (
        total_usd(experiment.largest(changes).month(), prices)
        for changes in (so_far.changes, {**so_far.changes, **options[index]})
    )
    if before_usd - after_usd < LEAST_SAVING_USD:
        return None
    effect = (
        f"That saves {dollars(before_usd - after_usd)} a month, and slows no p99 by over {percent(HELD_RATIO - 1)}."
    )
    return Fix(subject, options[index], effect)


def _options(finding: Finding, function: Function) -> tuple[list[Changes], int]:
    """A saving and the milder forms of it, the boldest first; and the index of the one that will likely do."""
    path = f"{finding.function}.memory_mb"
    if path not in finding.set:
        return [finding.set], 0
    sizes_mb = range(finding.set[path], function.memory_mb, SIZE_STEP_MB)
    slowdowns = (function.model_copy(update={"memory_mb": size_mb}).slowdown() for size_mb in sizes_mb)
    too_slow = sum(slowdown > HELD_RATIO * function.slowdown() for slowdown in slowdowns)
    return [{path: size_mb} for size_mb in sizes_mb], min(too_slow, len(sizes_mb) - 1)
