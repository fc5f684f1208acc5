"""The lab's slow answers: the verdict, the findings, the plan and the headroom, as `lambdalab check` gives them."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from lambdalab.advice import wording
from lambdalab.advice.assessment import Assessment
from lambdalab.advice.checking.examining import Version, examine
from lambdalab.advice.checking.grouping import alike, functions_of
from lambdalab.advice.checking.result import Check
from lambdalab.advice.diagnosis import Diagnosis
from lambdalab.advice.explanation import Explanation
from lambdalab.advice.findings.blame import failures_not_judged
from lambdalab.advice.findings.template_words import edit_in_words
from lambdalab.advice.headroom import headroom_of
from lambdalab.advice.objective import Objective, p99_limits
from lambdalab.advice.unknowns import Need
from lambdalab.lab.controls import Group, controls_of
from lambdalab.lab.editing import with_plan
from lambdalab.lab.source import ScenarioSource, load, template_of
from lambdalab.model.function import overlap
from lambdalab.support.errors import InputError
from lambdalab.support.finding import Finding
from lambdalab.support.formats import counted, seconds, some_of

MOST_NAMED = 3
_FOR_TARGET = (
    "The lab makes no plan for a p99 target. To find the cheapest settings that meet it, download the TOML and run "
    "`lambdalab recommend scenario.toml --p99 {p99_s:g}`."
)


@lru_cache(maxsize=1)
def _examined(source: ScenarioSource, seed: int) -> Version:
    file = load(source).file
    template = template_of(file, source.files) if file.template_path else None  # afresh, as loading marks it
    return examine(file, template, None, seed, 1, {})


@lru_cache(maxsize=1)
def _held_to(diagnosis: Diagnosis, p99_s: float) -> Assessment:
    """The scenario, as `lambdalab headroom --p99` judges it."""
    scenario = diagnosis.assessment.scenario
    return Assessment(scenario, diagnosis.experiment.seed, Objective(targets=p99_limits(scenario, p99_s, False)))


def advise(source: ScenarioSource, seed: int, p99_s: float | None) -> dict[str, Any]:
    """All but the headroom. `planned` is the scenario's text with the plan applied."""
    version = _examined(source, seed)
    check, diagnosis, template = Check(version, None), version.diagnosis, version.template
    assert diagnosis
    to_act_on = alike(one for one in check.new if one.level != "note")
    minor = alike(one for one in check.new if one.level == "note" and not one.symptom_of)
    notes = [f"{functions_of(group)}: {group[0].title}." for group in minor]
    for name, function in template.functions.items() if template else ():
        notes += [f"Inferred: {name} {link.verb} `{link.to}`, as {link.evidence}." for link in function.links]
    for name, settings in check.functions.items():
        notes += [f"Unknown: `{name}.{key}`: {reason}." for key, reason in settings["why_unknown"].items()]
    notes += [f"Not simulated: {one.what}." for one in (template.not_simulated if template else ())]
    problems = sum(group[0].level == "problem" for group in to_act_on) if check.copes is not False else 0
    names_failures = bool(check.copes and failures_not_judged(diagnosis.assessment)[0])
    caveat = ""
    if problems and not names_failures:
        caveat = f" {'But it' if check.copes else 'It'} has {counted(problems, 'problem')}."
    explanation = Explanation(diagnosis)
    effect = explanation.effect()
    for need in diagnosis.plan_needs:  # `_needs` says how to supply it here
        effect = effect.replace(f" {need.supply}", "")
    is_fast_enough, target = _of_target(diagnosis, p99_s) if p99_s and check.copes is not None else (True, "")
    return {
        "copes": check.copes and is_fast_enough,
        "has_caveat": bool(problems) or names_failures,
        "verdict": f"{explanation.verdict()}{caveat}{target}",
        "for_target": _FOR_TARGET.format(p99_s=p99_s) if is_fast_enough is False else "",
        "needs": _needs(source, diagnosis) if diagnosis.needs else [],
        "findings": [_finding(group, check.findings) for group in to_act_on],
        "set": check.set,
        "edits": [f"{edit_in_words(template, *change)}." for change in check.set.items()],
        "effect": effect,
        "planned": with_plan(source, check.set) if check.set else None,
        "notes": [*notes, *version.notes],
    }


def _of_target(diagnosis: Diagnosis, p99_s: float) -> tuple[bool | None, str]:
    """Whether the p99 meets its target, and a sentence to follow the verdict."""
    held, target = _held_to(diagnosis, p99_s), f"the p99 target of {seconds(p99_s)}"
    if held.copes is None:
        return None, f" Whether it meets {target} is unknown."
    if slow := [one.subject for one in held.violations if one.reason == "p99"]:
        return False, f" It misses {target}, in {some_of(slow, MOST_NAMED)}."
    return True, f" It meets {target}." if diagnosis.copes else ""


def headroom(source: ScenarioSource, seed: int, p99_s: float | None) -> dict[str, Any]:
    diagnosis = _examined(source, seed).diagnosis
    assert diagnosis
    found = None
    if not p99_s:
        found = diagnosis.headroom
    elif diagnosis.copes is not None and not diagnosis.replays_incident:
        with suppress(InputError):  # there is no traffic to multiply
            found = headroom_of(_held_to(diagnosis, p99_s), 1)
    return {"headline": found.headline if found else ""}


def _needs(source: ScenarioSource, diagnosis: Diagnosis) -> list[str]:
    """What would settle the verdict. Where the lab has a control for it, that is the way to supply it."""
    controls = controls_of(load(source))
    empty = _empty_paths([*controls["first"], *(group for _, own in controls["functions"] for group in own)])

    def has_control(need: Need) -> bool:
        return any(overlap(path.removeprefix("functions."), need.path.removeprefix("functions.")) for path in empty)

    needs = diagnosis.assessment.needs or diagnosis.plan_needs
    paths = [need.path for need in needs if has_control(need)]
    # The verdict's needs leave out the functions that get no requests yet. An init is asked for only if it matters.
    workloads = [
        one.removeprefix("functions.") for one in _empty_paths(controls["first"]) if not one.endswith("init_s")
    ]
    paths += [path for path in workloads if not any(overlap(path, one.removeprefix("functions.")) for one in paths)]
    to_fill_in = ", ".join(f"`{path}`" for path in paths)
    others = [f"`{need.path}`: {need.supply}" for need in needs if not has_control(need)]
    return [f"Fill in the controls that are marked unknown: {to_fill_in}."] * bool(to_fill_in) + others


def _empty_paths(groups: list[Group]) -> list[str]:
    return [".".join(map(str, one["path"])) for group in groups for one in group["controls"] if one["unknown"]]


def _finding(group: list[Finding], findings: list[Finding]) -> dict[str, Any]:
    first = group[0]
    place = [f"In {first.file}, line {first.line}."] if first.file else []
    symptoms = [f"Symptom: {one}." for one in wording.symptoms(first, findings)]
    return {
        "level": "cause" if first.cause else first.level,
        "title": f"{functions_of(group)}: {first.title}",
        "paragraphs": [*place, first.evidence, *symptoms, f"Fix: {first.fix}"],
        "chapter": first.chapter,
        "chapter_title": first.chapter_title,
    }
