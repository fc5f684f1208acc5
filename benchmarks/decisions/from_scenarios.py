"""Cases that start from an application's scenario: ask `report`, `headroom` and `recommend`, and judge each answer."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import lambdalab as ll
from benchmarks.decisions.answers import (
    HELD_RATIO,
    TARGET_TOLERANCE,
    Answer,
    judge_harm,
    judge_price,
    judge_targets,
    quoted_usd,
)
from benchmarks.decisions.applications import SHAPES, draw_application
from benchmarks.decisions.steady_state import SteadyState, steady_state
from benchmarks.decisions.truths import between

FAR_TOO_LOW = 1.5  # a headroom is wrong if the truth clearly copes with this many times more


def application_case(seed: int, folder: Path) -> Iterator[Answer]:
    rng = np.random.default_rng(seed)
    shape = SHAPES[seed % len(SHAPES)]
    ll.save_scenario(draw_application(rng, shape), folder / "truth.toml")
    truth = ll.load_scenario(folder / "truth.toml")
    today = steady_state(truth)
    yield from ask_whether_it_copes(shape, truth, today)
    # A p99 is asked of an API that is healthy today, so the target is known to be within reach.
    if today.copes and "api" in truth.functions:
        p99_s = between(rng, 1.2, 3) * today.outcome.p99_s
        case = f"{shape}: p99 {p99_s:.4g} s"
        yield _recommend(case, truth, today, p99_s)
        if seed % 2 and shape != "neighbours":  # whose queue would be held to the same p99
            yield _headroom(case, truth, ll.headroom(truth, p99_s), p99_s)


def ask_whether_it_copes(case: str, truth: ll.Scenario, today: SteadyState) -> Iterator[Answer]:
    """The report's verdict and plan, and the headroom."""
    report, headroom = ll.diagnose(truth), ll.headroom(truth)
    verdict = Answer(case, "verdict", report.copes, declined=report.copes is None)
    verdict.faults += judge_verdict(report.copes, today)
    verdict.faults += judge_agreement(report, headroom)
    yield verdict
    if report.set or report.copes is False:
        yield _plan(case, truth, today, report)
    yield _headroom(case, truth, headroom)


def judge_verdict(copes: bool | None, truth: SteadyState) -> Iterator[str]:
    if None not in (copes, truth.copes) and copes != truth.copes:
        yield f"says that it {'copes' if copes else 'does not cope'}, but {truth}"


def judge_agreement(report: ll.Report, headroom: ll.Headroom) -> Iterator[str]:
    if report.copes != headroom.copes:
        yield f"has copes = {report.copes}, but the headroom is {headroom.multiple}"
    elif report.copes is False and headroom.bottleneck and not blames(report, headroom):
        yield f"does not blame {headroom.bottleneck}, as the headroom does"


def blames(report: ll.Report, headroom: ll.Headroom) -> bool:
    """Whether one of the report's problems has the headroom's bottleneck as its cause."""
    return headroom.bottleneck in {finding.cause for finding in report.findings}


def _plan(case: str, truth: ll.Scenario, today: SteadyState, report: ll.Report) -> Answer:
    answer = Answer(case, "plan", report.to_dict()["set"], declined=not report.copes_with_plan)
    try:
        after = steady_state(truth.replace(report.set))
    except ll.InputError as error:
        answer.faults.append(f"cannot be applied: {error}")
        return answer
    answer.faults += judge_harm(today.outcome, after.outcome, claims_saving=False)
    answer.faults += _judge_less_memory(truth, report.set, after)
    if not answer.declined:
        answer.monthly_usd = after.outcome.monthly_usd
        if after.copes is False:
            answer.faults.append(f"does not clear the problem: {after}")
    return answer


def _judge_less_memory(truth: ll.Scenario, plan: dict[str, Any], after: SteadyState) -> Iterator[str]:
    """Nobody asked a report to trade speed for money, so its smaller sizes must hold every p99."""
    today_mb = {f"{name}.memory_mb": function.memory_mb for name, function in truth.functions.items()}
    without_cuts = {path: value for path, value in plan.items() if path not in today_mb or value >= today_mb[path]}
    if without_cuts != plan:
        for name, p99_s in steady_state(truth.replace(without_cuts)).p99s_s.items():
            if after.p99s_s[name] > HELD_RATIO * p99_s:
                yield f"slows {name}'s p99 from {p99_s:.3g} s to {after.p99s_s[name]:.3g} s, with less memory"


def _headroom(case: str, truth: ll.Scenario, headroom: ll.Headroom, p99_s: float = np.inf) -> Answer:
    multiple = headroom.multiple
    answer = Answer(case, "headroom", [multiple, headroom.bottleneck], declined=bool(headroom.needs))
    if not headroom.reason:  # nothing gave way, so the multiple is only the most that was tried
        return answer
    if multiple:
        there = steady_state(truth.scaled(multiple))
        if there.copes is False:
            answer.faults.append(f"is {multiple}, at which {there}")
        elif there.outcome.p99_s > (1 + TARGET_TOLERANCE) * p99_s:
            answer.faults.append(f"is {multiple}, at which the p99 is {there.outcome.p99_s:.3g} s")
    more = FAR_TOO_LOW * multiple or 0.1  # a multiple of 0 says that it fails at any load
    beyond = steady_state(truth.scaled(more))
    if beyond.copes and beyond.outcome.p99_s < (1 - TARGET_TOLERANCE) * p99_s:
        answer.faults.append(f"is {multiple}, yet it copes with {more:.3g}")
    return answer


def _recommend(case: str, truth: ll.Scenario, today: SteadyState, p99_s: float) -> Answer:
    advice = ll.recommend(truth, p99_s, function="api", jobs=1)
    answer = Answer(case, "recommend", advice.to_dict()["set"], declined=bool(advice.needs))
    if advice.monthly_usd is None:
        answer.faults += [] if answer.declined else ["finds no setting, yet today's meets the target"]
        return answer
    after = steady_state(truth.replace(advice.set))
    answer.monthly_usd = after.outcome.monthly_usd
    answer.faults += judge_targets(advice, after.outcome)
    if len(truth.entries()) == 1:  # a neighbour with its own traffic is no part of the price
        answer.faults += judge_price(quoted_usd(advice), after.outcome.monthly_usd)
    answer.faults += judge_harm(today.outcome, after.outcome, advice.saving_usd > 0)
    if after.copes is False:
        answer.faults.append(f"breaks the application: {after}")
    return answer
