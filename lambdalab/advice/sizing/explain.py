"""What binds an answer, or why there is none, and what else the reader should know."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from lambdalab.advice.causes import causes
from lambdalab.advice.experiment import Changes
from lambdalab.advice.objective import Violation
from lambdalab.advice.parameters import Parameter
from lambdalab.advice.remedies import RUNG, concurrency_needed
from lambdalab.advice.sample import Metric
from lambdalab.advice.sizing.cheapest import RESTORE_S, Choice
from lambdalab.advice.sizing.question import Question, Size
from lambdalab.advice.workload import is_one_off, is_part_of_day, whole_horizon_s
from lambdalab.aws.limits import MIN_MEMORY_MB
from lambdalab.model.function import function_of
from lambdalab.support.formats import counted, number, percent, seconds
from lambdalab.theory.reuse import calls_until_full

# The `binding` for each kind of parameter that can rule out every answer. The rest belong to the trigger.
_BINDINGS = {
    **dict.fromkeys(("connections", "saturated_dependency"), "dependency"),
    **dict.fromkeys(("timeouts", "gateway_timeouts", "callers_gave_up"), "timeouts"),
    **dict.fromkeys(("errors", "recursion_drops"), "errors"),
    "saturated_step": "step",
    "cold_starts": "cold_starts",
    "throttles": "scaling",
    "too_slow": "duration",
}


class Binding(NamedTuple):
    """What keeps an answer from being cheaper, or from being possible: a name for programs, and a sentence."""

    name: str
    reason: str


def fastest(question: Question) -> tuple[Size, Changes]:
    """The most memory and provisioned concurrency that may be chosen, with no limit of the function's in the way."""
    size = Size(question.sizes_mb[-1], question.provisioned_counts(question.unlimited)[-1])
    return size, {**question.base, **question.changes(size), **question.unlimited}


def why_none(question: Question) -> Binding:
    """Why not even the fastest setting meets the targets."""
    if not question.sizes_mb:
        remedy = "Larger sizes are tried only if you give --cpu-share." if question.cpu_share is None else ""
        if question.function.memory_leak_mb:
            return Binding("leak", f"{_leak(question)} Fix the leak. {remedy}".strip())
        uses = f"It uses {number(question.memory_needed_mb)} MB of its {question.today.memory_mb:,}."
        return Binding("memory", f"{uses} {remedy}".strip())
    judge, (size, changes) = question.judge(with_margin=False), fastest(question)
    at = f"{'At the present' if question.cpu_share is None else 'Even at'} {size.memory_mb:,} MB"
    at += " with no cold start" if question.may_provision else ""
    if not (violations := judge.violations(changes)):
        return Binding("others", "Each setting that would meet the targets harms another part of the application.")
    happens = f"{at}, {_in_words(question, violations[0], changes)}."
    if not (found := causes(judge, changes)):
        return Binding("duration" if violations[0].reason == "p99" else "errors", happens)
    cause = found[0].parameter
    name = _binding_of(question, cause)
    reason = f"{happens} The cause is {cause.label} (`{cause.path}`)."
    if name == "duration" and question.cpu_share is None:
        reason += " More memory may be faster, but was not tried."
    elif name in ("dependency", "step", "others"):
        reason += " `lambdalab report` tries changes to the rest."
    return Binding(name, reason)


def _binding_of(question: Question, cause: Parameter) -> str:
    if not set(cause.users) & set(question.sources):
        return "others"
    is_wait = ".trigger." in cause.path and cause.kind == "too_slow"
    return "trigger" if is_wait else _BINDINGS.get(cause.kind, "trigger")


def _in_words(question: Question, violation: Violation, changes: Changes) -> str:
    if violation.limit.metric == Metric("functions", question.name, "slow", limit_s=question.p99_s):
        sample = question.experiment.run(changes)
        p99_s = sample.latency_s("functions", question.name)
        return f"the p99 is {seconds(p99_s)}" + (", which leaves too little margin" if p99_s <= question.p99_s else "")
    return str(violation)


def what_binds(question: Question, choice: Choice) -> Binding:
    """What keeps the answer from being cheaper."""
    if not choice.fits_account:
        limit, needed = question.scenario.account.concurrency, choice.changes["account.concurrency"]
        return Binding("account", f"The account's concurrency limit of {limit:,} is too low. Ask AWS for {needed:,}.")
    if f"{question.name}.snapstart" in choice.variant:
        return Binding(
            "p99", "SnapStart is the cheapest way that was found to meet the p99 target despite cold starts."
        )
    size, sizes_mb, experiment = choice.size, question.sizes_mb, question.experiment

    def settings(size: Size) -> Changes:
        return {**question.base, **choice.variant, **question.changes(size), **choice.searched_under}

    fewer = [count for count in question.provisioned_counts(choice.searched_under) if count < 0.95 * size.provisioned]
    smaller = [size_mb for size_mb in sizes_mb if size_mb < size.memory_mb]
    neighbours = [size._replace(provisioned=count) for count in fewer[-1:]]
    neighbours += [size._replace(memory_mb=size_mb) for size_mb in (*smaller[-1:], *smaller[:1])]
    for other in neighbours:
        is_cheaper = question.month_usd(experiment.run(settings(other))) < 0.99 * choice.month_usd
        if is_cheaper and (missed := _miss(question, choice, other, settings(other))):
            return missed
    if size.memory_mb == sizes_mb[0] > MIN_MEMORY_MB and question.cpu_share is not None:
        if question.function.memory_leak_mb:
            return Binding("leak", f"The memory leak rules out a smaller size. {_leak(question)}")
        if question.cpu_share and question.why_not_slower:
            return Binding(*question.why_not_slower)
        if question.memory_needed_mb:
            in_use = f"{number(question.memory_needed_mb)} MB, with a tenth to spare"
            return Binding("memory", f"A smaller size would not hold the memory in use: {in_use}.")
    return Binding("none", "Looser targets for the p99 and for throttles would save next to nothing.")


def _miss(question: Question, choice: Choice, size: Size, changes: Changes) -> Binding | None:
    """Why a cheaper size will not do."""
    judge = choice.judge
    violations = judge.for_search().violations(changes) or judge.for_confirming().violations(changes)
    if not violations:
        return (
            Binding("backlog", f"At {size}, a tenth more traffic would build a backlog.")
            if question.is_batched
            else None
        )
    own = {one.reason: one for one in violations[::-1] if function_of(one.subject) == question.name}
    reason = next((one for one in ("timeouts", "throttles", "backlog", "p99") if one in own), None)
    sample, violation = question.experiment.run(changes), own[reason] if reason else violations[0]
    name: str = reason or ("timeouts" if own and not question.scenario.dependencies else "others")
    if name == "throttles" and question.share(sample, "throttles_account"):
        name = "account"
    return Binding(
        name, f"The search rejected a cheaper setting. At {size}, {_in_words(question, violation, changes)}."
    )


def _leak(question: Question) -> str:
    function = question.function
    calls = calls_until_full(function.memory_mb, function.memory_leak_mb, function.memory_used_mb or 0)
    return (
        f"It leaks {number(function.memory_leak_mb)} MB with each invocation, so today's {function.memory_mb:,} MB is "
        f"full after {counted(calls, 'invocation')}. The busiest environment may need "
        f"{number(question.memory_needed_mb)} MB in its life."
    )


def notes(question: Question, choice: Choice | None) -> Iterator[str]:
    """What was left alone or taken for granted."""
    function, name = question.function, question.name
    for path, value in question.mended_triggers.items():
        yield f"AWS refuses today's trigger, whose visibility timeout is too short. So `{path}` becomes {value:g}."
    if is_part_of_day(question.scenario, name):
        yield (
            "Only a part of the day's traffic is known, so provisioned concurrency is left alone. To have it weighed, "
            "run lambdalab fit with --rest-of-day idle or same."
        )
    elif question.keeps_scaling:
        yield "Provisioned concurrency keeps its schedule or its target. The count that is shown is its greatest."
    elif choice and not isinstance(function.provisioned, int):
        yield "Today's scaling of provisioned concurrency misses the targets, so a constant amount takes its place."
    if question.cpu_share is None:
        yield (
            f"Memory is left at {function.memory_mb:,} MB, since its effect on speed is not known. "
            "To settle that, give --cpu-share, or `cpu_share` in Python."
        )
    elif question.memory_needed_mb is None:
        yield f"No size below {function.memory_mb:,} MB was tried, since memory_used_mb is not stated."
    elif question.cpu_share and question.is_unknown("timeout_s"):
        yield f"No size below {function.memory_mb:,} MB was tried, since it might time out. Give --timeout to try."
    if is_one_off(question.scenario) and not is_part_of_day(question.scenario, name):
        yield f"A month is priced as the scenario's {seconds(whole_horizon_s(question.scenario))}, over and over."
    if question.is_unknown("architecture"):
        yield f"Prices assume {function.architecture}."
    if len(functions := question.application.intersection(question.scenario.functions)) > 1:
        yield f"Prices are for {counted(len(functions), 'function')} that work together, with queues and gateways."
    if others := sorted(question.beyond_help.intersection(question.scenario.functions)):
        yield f"{', '.join(others)} would not cope, whatever you set here. `lambdalab report` says why."
    if choice:
        yield from _about(question, choice)


def _about(question: Question, choice: Choice) -> Iterator[str]:
    """What an answer asks of the rest of the system, which the targets do not show."""
    function, name = question.function, question.name
    after = question.experiment.variant(choice.changes)
    sample = question.experiment.run(choice.changes)
    if choice.size.provisioned and not question.today.provisioned:
        yield "Provisioned concurrency needs a published version or alias, and callers must call that, not $LATEST."
    caps = [("reserved concurrency", function.reserved, after.functions[name].reserved)]
    for source, before in question.sources.items():
        old, new = before.trigger, after.sources()[source].trigger
        old_cap, new_cap = (getattr(one, "maximum_concurrency", None) for one in (old, new))
        caps.append(("maximum concurrency", old_cap, new_cap))
        if getattr(new, "batch_size", 0) > getattr(old, "batch_size", 0):
            yield "Check that a larger batch fits in memory, and in the 6 MB of a request."
    for label, old_cap, new_cap in caps:
        if old_cap and (new_cap is None or new_cap > old_cap):
            yield f"The {label} of {old_cap:,} is lifted: check that what the function calls can take more."
    if question.is_unknown("reserved") and after.functions[name].reserved is None:
        peak = sample.most("functions", name, "peak_concurrency")
        least = math.ceil(RUNG * (concurrency_needed(sample, name) if question.is_rate_capped else peak))
        yield f"Today's reserved concurrency is unknown. If it has any, this traffic needs at least {least:,}."
    if f"{name}.snapstart" in choice.variant:
        span = f"{seconds(RESTORE_S.low)} to {seconds(RESTORE_S.high)}"
        yield f"SnapStart's restore is assumed to take {span}. Measure yours, and set snapstart.restore_s."
    if function.memory_leak_mb:
        yield "The recommended size holds the leak only if Lambda retires environments as assumed. Better to fix it."
    if question.share(sample, "errors") and (failed := question.share(sample, "failed", "requests")):
        yield f"{percent(failed)} of requests fail in the handler, whatever the setting."
    if not choice.has_margin:
        yield "The targets hold in the long run, with no margin. A short run may miss them by chance."
