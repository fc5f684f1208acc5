"""What the owner of a collected stack asks, and how each answer fares on the truth."""

import math
import shutil
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

import lambdalab as ll
from benchmarks.decisions.answers import COST_TOLERANCE, HELD_RATIO, Answer, judge_price
from benchmarks.decisions.from_scenarios import FAR_TOO_LOW
from benchmarks.decisions.stacks.drawing import SOURCE_FILE, TRUTH_FILE
from benchmarks.decisions.stacks.outcomes import harm_of, ordinary_outcome, with_no_limits, without_own_errors
from benchmarks.decisions.stacks.owner import Owner
from benchmarks.decisions.stacks.planting import KINDS, Planted, Truth, draw_truth
from benchmarks.decisions.steady_state import CLEARLY_FEW, CLEARLY_MANY
from benchmarks.decisions.truths import between
from lambdalab.collect.simulated import write_collected

START = pd.Timestamp("2027-01-04", tz="UTC")
MOST_OFF_S = 300  # an incident's start and its end may be out by this much
SMALL_SHARE = 0.01  # of the bill: a saving may be out by this much, however small it is


def stack_case(seed: int, folder: Path) -> Iterator[Answer]:
    rng = np.random.default_rng(seed)
    truth = draw_truth(rng, KINDS[seed % len(KINDS)], folder)
    case = f"{len(truth.calm.functions)} functions, {truth.incident.kind if truth.incident else 'no incident'}"
    write_collected(truth.run, folder / SOURCE_FILE, folder / "collected", START.isoformat(), truth.stack.insights)
    yield what_happened(case, truth.incident, ll.diagnose(folder / "collected").to_dict()["incidents"])

    owner = Owner(truth.calm, folder / "collected")
    if truth.incident:
        yield _prevention(case, truth, owner)
    multiple = round(between(rng, 2, 7), 1)
    growth, plan = _growth(f"{case}, at {multiple} times the traffic", truth.calm, owner, multiple)
    yield from growth
    bill, savings = _bill(case, truth.calm, owner)
    yield bill
    yield from (_patch(case, truth.calm, folder, changes) for changes in (plan, savings) if changes)


def what_happened(case: str, planted: Planted | None, found: list[dict[str, Any]]) -> Answer:
    """An incident whose cause is left open counts as declined."""
    keys = ("start_utc", "end_utc", "function", "metric", "cause")
    answer = Answer(case, "incident", [[one[key] for key in keys] for one in found])

    def off_s(one: dict[str, Any], key: str, true_s: float) -> float:
        return abs((pd.Timestamp(one[key]) - START).total_seconds() - true_s)

    own = next((one for one in found if planted and off_s(one, "start_utc", planted.at_s) <= MOST_OFF_S), None)
    answer.faults += [f"finds one at {one['start_utc']} that did not happen" for one in found if one is not own]
    if planted and not own:
        answer.faults.append(f"misses that of {planted.function} at {planted.at_s:.0f} s")
    elif planted and own:
        answer.declined = own["cause"] is None
        if own["function"] != planted.function or own["cause"] not in (planted.kind, None):
            answer.faults.append(f"does not blame {planted.function}'s {planted.kind}")
        if off_s(own, "end_utc", planted.until_s) > MOST_OFF_S:
            answer.faults.append(f"does not end it at {planted.until_s:.0f} s")
    return answer


def _prevention(case: str, truth: Truth, owner: Owner) -> Answer:
    """The report on the replay: whether load failed any requests, and the plan with which it would not have."""
    assert truth.incident
    answer = Answer(case, "prevention")
    report = owner.ask(answer, ll.diagnose)
    if answer.declined:
        return answer
    answer.said = [report.copes, report.copes_with_plan, report.to_dict()["set"]]
    scenario = without_own_errors(truth.calm).replace(truth.incident.settings)
    planned = scenario.replace(report.set)
    before, after, anyway = harm_of(scenario), harm_of(planned), harm_of(with_no_limits(planned))
    if report.copes is False and (before.lost / before.requests).max() < CLEARLY_FEW:
        answer.faults.append("says that it does not cope, but next to nothing fails")
    if (
        report.copes_with_plan
        and (after.lost - anyway.lost > CLEARLY_MANY * after.requests + _chance(anyway.lost)).any()
    ):
        answer.faults.append(f"leaves {after.lost} failures, where {anyway.lost} come at any load")
    if (after.lost > before.lost + _chance(before.lost) + CLEARLY_FEW * after.requests).any():
        answer.faults.append(f"raises failures from {before.lost} to {after.lost}")
    stays_blocked = truth.incident.kind == "poison_message" and after.longest_s > before.longest_s / 2
    answer.declined = stays_blocked or not report.copes_with_plan or not ll.load_scenario(owner.file).changes
    return answer


def _chance(failures: Any) -> Any:
    """Three standard errors of the difference of two such counts."""
    return 3 * np.sqrt(2 * failures + 1)


def _growth(case: str, truth: ll.Scenario, owner: Owner, multiple: float) -> tuple[list[Answer], dict[str, Any]]:
    """The verdict, the headroom and any plan, and that plan's settings."""
    verdict, truth = Answer(case, "verdict"), without_own_errors(truth)
    report = owner.ask(verdict, lambda file: ll.diagnose(file, traffic=multiple))
    if report.copes is None:
        return [verdict, Answer(case, "headroom", declined=True)], {}
    verdict.declined = False  # what is still needed bears only on the plan
    verdict.said, there = report.copes, ordinary_outcome(truth.scaled(multiple))
    if there.copes not in (None, report.copes):
        verdict.faults.append(f"is {report.copes}, but {there}")
    answers = [verdict, _headroom(case, truth, owner, report.headroom)]
    if report.copes is False:
        answers.append(plan := Answer(case, "plan", report.to_dict()["set"], declined=not report.copes_with_plan))
        after = ordinary_outcome(truth.scaled(multiple).replace(report.set))
        if report.copes_with_plan and after.copes is False:
            plan.faults.append(f"does not clear the problem: {after}")
    return answers, report.set


def _headroom(case: str, truth: ll.Scenario, owner: Owner, reported: ll.Headroom) -> Answer:
    answer = Answer(case, "headroom")
    headroom = owner.ask(answer, lambda file: ll.headroom(ll.load_scenario(file)), reported)
    if answer.declined:
        return answer
    most = headroom.multiple * headroom.traffic
    answer.said = [most, headroom.bottleneck]
    if not headroom.reason:  # nothing gave way, so the multiple is only the most that was tried
        return answer
    if most and (there := ordinary_outcome(truth.scaled(most))).copes is False:
        answer.faults.append(f"is {most:.3g}, at which {there}")
    if ordinary_outcome(truth.scaled(more := FAR_TOO_LOW * most or 0.1)).copes:
        answer.faults.append(f"is {most:.3g}, yet it copes with {more:.3g}")
    return answer


def _bill(case: str, truth: ll.Scenario, owner: Owner) -> tuple[Answer, dict[str, Any]]:
    answer = Answer(case, "recommend")
    advice = owner.ask(answer, lambda file: ll.recommend(ll.load_scenario(file), jobs=1))
    if answer.declined:
        return answer, {}
    answer.said, answer.declined = advice.to_dict()["set"], not advice.met
    before, after = ordinary_outcome(truth), ordinary_outcome(truth.replace(advice.set))
    answer.monthly_usd, saving_usd = after.monthly_usd, before.monthly_usd - after.monthly_usd
    for name, p99_s in before.p99_s.items():
        if after.p99_s[name] > HELD_RATIO * p99_s:
            answer.faults.append(f"takes the p99 of {name} from {p99_s:.3g} s to {after.p99_s[name]:.3g} s")
    for name, lost in before.lost.items():
        if after.lost[name] > lost + _chance(lost):
            answer.faults.append(f"takes the failures of {name} from {lost} to {after.lost[name]}")
    answer.faults += judge_price(advice.today_usd or math.inf, before.monthly_usd)
    if abs(advice.saving_usd - saving_usd) > COST_TOLERANCE * saving_usd + SMALL_SHARE * before.monthly_usd:
        answer.faults.append(f"claims to save ${advice.saving_usd:.2f}, and saves ${saving_usd:.2f}")
    return answer, advice.set


def _patch(case: str, truth: ll.Scenario, folder: Path, plan: dict[str, Any]) -> Answer:
    """It is declined if it leaves out a change that is not the account's, which no template holds."""
    copy = folder / "patched"
    copy.mkdir(exist_ok=True)
    shutil.copy(folder / SOURCE_FILE, copy)
    account = truth.replace(plan).account
    (copy / TRUTH_FILE).write_text(
        tomli_w.dumps(tomllib.loads((folder / TRUTH_FILE).read_text()) | {"account": account.settings()})
    )
    made = ll.patch(copy / SOURCE_FILE, plan)
    unplaced = [one.path for one in made.unplaced]
    answer = Answer(case, "patch", unplaced, declined=any(not path.startswith("account.") for path in unplaced))
    if made.diff and subprocess.run(["git", "apply"], input=made.diff.encode(), cwd=made.root, check=False).returncode:
        answer.faults.append("does not apply")
    # Provisioned concurrency needs an alias, which the patch adds.
    aliases = {path.replace(".provisioned", ".qualifier"): "live" for path in made.placed if ".provisioned" in path}
    patched, planned = ll.load_scenario(copy / TRUTH_FILE), truth.replace(aliases | made.placed, account=account)
    for part in ("functions", "dependencies", "workflows"):
        if differing := [name for name, one in getattr(planned, part).items() if getattr(patched, part)[name] != one]:
            answer.faults.append(f"does not read back as the plan, in {', '.join(differing)}")
    return answer
