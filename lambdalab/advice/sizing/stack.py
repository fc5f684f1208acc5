"""The sizing of a whole stack. Each application is sized alone, and then all the changes are tried together."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from lambdalab.advice.assessment import judge_of
from lambdalab.advice.experiment import Changes
from lambdalab.advice.objective import Objective
from lambdalab.advice.parts import applications_of, scenario_of
from lambdalab.advice.paths import parse
from lambdalab.advice.plan import Fix, Plan, plan_to_cope
from lambdalab.advice.remedies import with_account_limit
from lambdalab.advice.sizing.application import ApplicationSizing, Asked
from lambdalab.advice.sizing.by_parts import size_all
from lambdalab.advice.sizing.further import further_savings, memory_trials
from lambdalab.advice.sizing.recommendation import Recommendation
from lambdalab.advice.sizing.stack_recommendation import SAVING_COLUMNS, StackRecommendation
from lambdalab.advice.workload import is_part_of_day
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.cost import prices_used
from lambdalab.support.formats import IF_AS_BUSY, number


def size_stack(scenario: Scenario, asked: Asked) -> StackRecommendation:
    """The scenario is already at the traffic that is asked about."""
    applications = size_all([ApplicationSizing(one, asked, one.functions) for one in applications_of(scenario)], asked)
    priced = [one for one in applications if not one.lacks]
    changes, obstacle = _together(scenario, priced, asked)
    answers = {name: advice for one in applications for name, advice in one.decided.answers.items()}
    if obstacle and not changes:
        answers = {name: _withdrawn(one, obstacle) if one.met else one for name, one in answers.items()}
    is_whole = len(priced) == len(applications)
    today_usd = sum(one.month_usd({}) for one in priced)
    saving_usd = sum(saving.usd for one in priced for saving in one.decided.savings) if changes else 0
    rows = [row for one in priced for row in _rows(one)] if changes else []
    return StackRecommendation(
        p99_s=asked.p99_s,
        traffic=asked.traffic,
        functions={name: answers[name] for name in scenario.functions},
        met=not obstacle and all(one.met for one in answers.values()),
        set=changes,
        today_usd=today_usd if is_whole else None,
        monthly_usd=today_usd - saving_usd if is_whole else None,
        saving_usd=saving_usd,
        savings=pd.DataFrame(rows, columns=SAVING_COLUMNS).sort_values("saving_usd", ascending=False).set_index("name"),
        memory_trials=memory_trials(priced),
        further=further_savings(priced),
        notes=(*filter(None, [obstacle]), *_notes(scenario, asked)),
        basis=_basis(scenario, priced, asked),
        scenario=scenario.replace(changes),
    )


def _together(scenario: Scenario, applications: list[ApplicationSizing], asked: Asked) -> tuple[dict[str, Any], str]:
    """Every change, if they hold within the limits that the applications share; and what stands in the way, if any."""
    changes = {path: value for one in applications for path, value in one.changes.items()}
    if not applications:
        return changes, ""
    runnable = scenario_of(scenario, frozenset(name for one in applications for name in one.names))
    if set_aside := runnable.unreserved() - scenario.unreserved():  # by the functions that cannot be run
        runnable = runnable.replace({"account.reserved_by_others": scenario.account.reserved_by_others + set_aside})
    elif len(applications) == 1:
        return changes, ""
    failing = frozenset(name for one in applications if not one.is_met for name in (*one.names, *one.scenario.nodes))
    judge = judge_of(runnable, Objective(baseline={}, exempt=failing, unprotected=failing), asked.seed, asked.jobs)
    shared = [one for one in judge.parameters if one.path.startswith(("account.", "apis."))]
    sizes = Plan((Fix("sizes", with_account_limit(scenario, changes)),))
    if (plan := plan_to_cope(judge, sizes, shared)) is None:
        return (
            {},
            "The functions do not cope together, in one account. So nothing is changed. `lambdalab check` says why.",
        )
    if raised := [f"`{path}` to {number(value)}" for path, value in plan.changes.items() if changes.get(path) != value]:
        return plan.changes, f"Together they pass a limit that they share. So the plan also sets {', '.join(raised)}."
    return changes, ""


def _withdrawn(advice: Recommendation, reason: str) -> Recommendation:
    """An answer that held for its function alone, but does not beside the others."""
    question = advice.function, advice.p99_s, advice.throttle_share, advice.traffic, advice.unknown, advice.holds_p99
    return Recommendation(*question, binding="account", reason=reason, today_usd=advice.today_usd)


def _rows(application: ApplicationSizing) -> Iterator[tuple[Any, ...]]:
    """One for each function, table and workflow that changes. Its p99 is with all the changes made."""
    scenario = application.scenario
    samples = application.experiment.confirmed({}), application.experiment.confirmed(application.changes)
    for fix, usd in application.decided.savings:
        name = fix.subject
        table = "functions" if name in scenario.functions else "workflows" if name in scenario.workflows else None
        p99s_s = [sample.latency_s(table, name) if table else None for sample in samples]
        yield name, _in_words(scenario, fix.changes), usd, *p99s_s, fix.caution


def _in_words(scenario: Scenario, changes: Changes) -> str:
    def spelt(value: Any) -> str:
        return value if isinstance(value, str) else number(value, 6) if isinstance(value, int | float) else "none"

    if all(".table." in path and value is None for path, value in changes.items()):
        return "on demand"
    settings = ((parse(scenario, path), new) for path, new in changes.items())
    return ", ".join(
        f"{keys[-1]} on" if isinstance(new, dict) else f"{keys[-1]} {spelt(old)} to {spelt(new)}"
        for (keys, old), new in settings
    )


def _notes(scenario: Scenario, asked: Asked) -> Iterator[str]:
    if asked.traffic != 1:
        yield f"Every price is for {number(asked.traffic)} times today's traffic."
    if is_part_of_day(scenario, *scenario.functions):
        yield (
            f"Only a part of the day is known, so each price holds {IF_AS_BUSY}. Provisioned concurrency and table "
            "capacity are left alone. To settle that, run lambdalab fit with --rest-of-day idle or same."
        )
    if scenario.unknown_units():
        yield "Calls to a table that do not state their units are not priced."


def _basis(scenario: Scenario, priced: list[ApplicationSizing], asked: Asked) -> str:
    month = {name: usage for one in priced for name, usage in one.experiment.confirmed({}).month().items()}
    return (
        "Simulated warm, and confirmed on seeds that the search did not use. "
        f"{prices_used(month, asked.prices, scenario.region)} The free tier is left out."
    )
