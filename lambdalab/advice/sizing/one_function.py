"""The answer for one function: search, see whether an unknown could overturn it, and say what was found."""

from dataclasses import replace
from typing import Any

from lambdalab.advice.sizing import explain, tables
from lambdalab.advice.sizing.cheapest import Choice, best_choice
from lambdalab.advice.sizing.question import Question
from lambdalab.advice.sizing.recommendation import Recommendation
from lambdalab.advice.unknowns import Need, UnknownRange, could_overturn, need_of, unknown_ranges
from lambdalab.advice.workload import is_part_of_day, warm_start, whole_horizon_s
from lambdalab.aws.limits import MAX_MEMORY_MB
from lambdalab.simulation.cost import prices_used
from lambdalab.support.formats import IF_AS_BUSY, counted, dollars, number


def answer(question: Question, traffic: float) -> Recommendation:
    """The scenario of the question is already at `traffic` times the user's own."""
    asked = Recommendation(
        question.name, question.p99_s, question.throttle_share, traffic, question.function.unknown, question.holds_p99
    )
    if needs := _needs_before(question):
        return needing(asked, needs)
    if (choice := best_choice(question)) is None and question.keeps_scaling:
        question = question.without_scaling()
        choice = best_choice(question)
    needs = _needs_of_answer(question, choice, asked.traffic) if choice else _needs_for_any(question)
    binding = explain.what_binds(question, choice) if choice else explain.why_none(question)
    if needs and choice:
        binding, choice = explain.Binding("unknown", "Its size depends on something unknown."), None
    settings = {"today": question.earlier} | ({"recommended": choice.changes} if choice else {})
    summary, today = tables.summary(question, settings), question.experiment.confirmed(question.earlier)
    advice = replace(
        asked,
        binding=binding.name,
        reason=" ".join([binding.reason, *dict.fromkeys(need.supply for need in needs)]),
        needs=_keys(question.name, needs),
        today_usd=question.month_usd(today),
        summary=summary,
        bill=tables.bill(question, settings),
        frontier=tables.frontier(question, choice),
        provisioning={
            label: held for label, changes in settings.items() if (held := tables.provisioning(question, changes))
        },
        alternatives=() if needs else tuple(tables.alternatives(question, choice)),
        notes=(*_traffic_note(question, asked.traffic), *explain.notes(question, choice)),
        basis=(
            f"Simulated: {counted(len(today.replications), 'run')} of a function that is already warm, on seeds that "
            "the search did not use. Ranges cover chance, not errors in the scenario. "
            f"{prices_used(today.month(), question.prices, question.scenario.region)} The free tier is left out."
        ),
    )
    return _with_choice(advice, question, choice) if choice else advice


def _with_choice(advice: Recommendation, question: Question, choice: Choice) -> Recommendation:
    name, sample = question.name, question.experiment.confirmed(choice.changes)
    sets_reservation = question.is_unknown("reserved") and not question.holds_p99
    changes: dict[str, Any] = {f"{name}.reserved": None} if sets_reservation else {}
    changes |= choice.changes
    scenario, month_usd = question.experiment.variant(changes), question.month_usd(sample)
    is_part = is_part_of_day(question.scenario, name)
    return replace(
        advice,
        met=choice.fits_account,
        memory_mb=choice.size.memory_mb,
        provisioned=choice.size.provisioned,
        reserved=scenario.functions[name].reserved,
        account_concurrency=scenario.account.concurrency,
        monthly_usd=month_usd,
        month_range_usd=(tables.if_rest_is_idle_usd(question, sample), month_usd) if is_part else None,
        saving_usd=(advice.today_usd or 0) - month_usd,
        set=question.own_part(changes),
        scenario=scenario.replace(warm_start(scenario), horizon_s=whole_horizon_s(scenario)),
    )


def needing(asked: Recommendation, needs: list[Need]) -> Recommendation:
    """No answer, until these are supplied."""
    supply = " ".join(dict.fromkeys(need.supply for need in needs))
    return replace(asked, reason=f"It cannot be sized from what is known. {supply}", needs=_keys(asked.function, needs))


def _keys(name: str, needs: list[Need]) -> tuple[str, ...]:
    """The function's own keys go by their bare names."""
    return tuple(dict.fromkeys(need.path.removeprefix(f"{name}.") for need in needs))


def _needs_before(question: Question) -> list[Need]:
    """The unknowns that have no bound, and so could overturn any answer. The answer itself sets the reservation."""
    scenario, name = question.scenario, question.name
    unbounded = [one for one in unknown_ranges(scenario) if one.worst is None and one.source in question.application]
    needs = [one.need for one in unbounded if one.need.path != f"{name}.reserved"]
    if question.is_unknown("memory_mb"):
        needs.append(need_of(scenario, name, "memory_mb"))
    return needs


def _needs_of_answer(question: Question, choice: Choice, traffic: float) -> list[Need]:
    """The unknowns at whose worst the answer would miss the targets."""
    if question.holds_p99 and choice.changes == question.base:
        return []  # today's settings are as fast as today, whatever is unknown
    # Nothing is made slower while the timeout is unknown. Only more traffic can still lengthen a batch.
    known = {f"{question.name}.reserved"}
    known |= set() if question.is_batched and traffic > 1 else {f"{question.name}.timeout_s"}
    judge, unknowns = question.judge(with_margin=False).holding_to(baseline=None), _relevant(question, known)
    return could_overturn(judge, choice.changes, 1, True, unknowns)


def _needs_for_any(question: Question) -> list[Need]:
    """The unknowns at whose best there would be an answer."""
    if not question.sizes_mb:
        return []
    name, function = question.name, question.function
    judge, (_, changes) = question.judge(with_margin=False).holding_to(baseline=None), explain.fastest(question)
    if needs := could_overturn(judge, changes, 1, False, _relevant(question, set())):
        return needs
    hopes = {}
    if is_part_of_day(question.scenario, name):  # provisioned concurrency could then be weighed
        hopes["traffic"] = {"init_s": 0, "first_call_s": 0}
    if question.cpu_share is None:
        hopes["cpu_share"] = {"cpu_share": 1, "measured_at_mb": function.memory_mb, "memory_mb": MAX_MEMORY_MB}
    for key, hope in hopes.items():
        if judge.copes({**changes, **{f"{name}.{path}": value for path, value in hope.items()}}):
            return [need_of(question.scenario, name, key)]
    return []


def _relevant(question: Question, known: set[str]) -> list[UnknownRange]:
    ranges = unknown_ranges(question.scenario)
    return [one for one in ranges if one.source in question.application and one.need.path not in known]


def _traffic_note(question: Question, traffic: float) -> list[str]:
    if traffic == 1:
        return []
    today_usd = question.month_usd(question.experiment.run({}, 1 / traffic))
    if_busy = f", {IF_AS_BUSY}" if is_part_of_day(question.scenario, question.name) else ""
    return [
        f"These figures are for {number(traffic)} times today's traffic. "
        f"At today's traffic, today's settings cost {dollars(today_usd)} a month{if_busy}."
    ]
