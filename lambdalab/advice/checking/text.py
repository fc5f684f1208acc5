"""A check in words."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from lambdalab.advice import wording
from lambdalab.advice.checking.comparing import same_functions_simulated
from lambdalab.advice.checking.examining import Version
from lambdalab.advice.checking.grouping import alike, functions_of
from lambdalab.support.display import TextTable, wrapped
from lambdalab.support.finding import Finding
from lambdalab.support.formats import counted, dollars, listed, number, printable, seconds, some_of
from lambdalab.templates.values import Unknown

Part = list[str] | TextTable  # a heading and its lines, or a table

_COLUMNS = {
    "requests": ("Requests", number),
    "failed": ("Failed", number),
    "dead_letters": ("Dead letters", number),
    "throttles": ("Throttles", number),
    "latency_p99_s": ("p99", seconds),
    "month_usd": ("A month", dollars),
}


def parts(
    version: Version,
    base: Version | None,
    *,
    findings: list[Finding],
    new: list[Finding],
    fixed: list[Finding],
    changes: list[dict[str, Any]],
    not_simulated: list[dict[str, Any]],
    notes: list[str],
    verbose: bool,
) -> Iterator[Part]:
    """The answer, what to do and the evidence. What cannot change the answer comes last, and only if `verbose`."""
    to_act_on, new_ids = [one for one in new if one.level != "note"], set(map(id, new))
    accepted = [one for one in findings if one.accepted and not one.symptom_of]
    old = [one for one in findings if id(one) not in new_ids and one.level != "note" and not one.accepted]
    diagnosis = version.diagnosis
    yield [_verdict(version, base, to_act_on, accepted)]
    is_urgent = to_act_on or (diagnosis and diagnosis.needs)
    if version.explanation and is_urgent and (to_do := version.explanation.what_to_do(version.file_text)):
        yield TextTable([[line] for line in to_do], header=False)  # which keeps its lines as they are
    yield from _listed("The change", [_change(**change) for change in changes])
    groups = [group for group in alike(to_act_on) if verbose or group[0].level != "saving"]
    # A run that fails has many warnings, and the problem is what to read first.
    in_full = [group for group in groups if verbose or not diagnosis or group[0].level == groups[0][0].level]
    yield from (_in_full(group, findings) for group in in_full)
    yield from _listed("Less urgent", list(map(_heading, groups[len(in_full) :])))
    if not verbose and any(one.level == "saving" for one in to_act_on):
        yield ["The bill could be lower. `lambdalab recommend` finds the cheapest settings."]
    yield from _listed("Already there before the change", list(map(_heading, alike(old))))
    yield from _listed("Accepted", [f"{_heading(group)}. Reason: {group[0].accepted}" for group in alike(accepted)])
    # A saving also goes when it can no longer be tried, so its absence says nothing.
    mended = alike(one for one in fixed if one.level in ("problem", "warning"))
    yield from _listed("Found before the change, and now gone", list(map(_title, mended)))
    if diagnosis and version.outcomes and not diagnosis.replays_incident:
        yield [" ".join(filter(None, _totals(version, base, verbose)))]
    yield from _listed("These settings are unknown, so they were not checked", _unknowns(version))

    # What one function's simulation leaves out cannot matter while nothing is simulated.
    left_out = [one for one in not_simulated if verbose or version.outcomes or not one["function"]]
    rows = [": ".join(filter(None, (f"{one['file']}:{one['line']}", one["function"], one["what"]))) for one in left_out]
    yield from _listed("Not simulated", rows)
    yield from _listed("Notes", notes)
    minor = alike(one for one in new if one.level == "note" and not one.symptom_of)
    if verbose:
        yield from [_outcomes(version, base)] if version.outcomes else []
        yield from _listed("Minor findings", list(map(_note, minor)))
        yield from _listed("Inferred", _inferred(version))
        yield from _listed("Assumptions", list(diagnosis.data.assumptions) if diagnosis else [])
    elif minor or version.outcomes:
        more = ["the warnings in full"] if len(in_full) < len(groups) else []
        if minor:
            more.append(counted(len(minor), "minor finding"))
        if version.outcomes:
            more.append("each function's figures")
        yield wording.more_with_verbose(more)


def _inferred(version: Version) -> list[str]:
    declared = version.template.functions.values() if version.template else ()
    return [
        f"{one.name} {'sends to' if link.verb == 'sends' else link.verb} {link.to}: {link.evidence}"
        for one in declared
        for link in one.links
    ]


def terminal(parts: list[Part]) -> str:
    def lines(part: list[str]) -> list[str]:
        return [line for index, text in enumerate(part) for line in wrapped(text, "  " if index else "")]

    return "\n\n".join(part.text() if isinstance(part, TextTable) else "\n".join(lines(part)) for part in parts)


def _verdict(version: Version, base: Version | None, new: list[Finding], accepted: list[Finding]) -> str:
    paths = version.template.paths if version.template else []
    where = f"{some_of(list(map(str, paths)), 1)}: " if paths else ""
    if not version.functions:
        return f"{where}no Lambda function was found, so nothing was checked."
    levels = Counter(group[0].level for group in alike(new) if group[0].level != "saving")
    found = listed([counted(count, f"new {level}" if base else level) for level, count in levels.items()])
    quiet = "nothing new" if base else "no problem found"
    also = f", with {len(alike(accepted)):,} accepted" if accepted else ""
    tally = f"{found or quiet} in {counted(len(version.functions), 'function')}{also}."
    if not version.explanation:
        return f"{where}{tally} Only the settings were checked, as no traffic is known."
    answer = version.explanation.answer(version.headroom)
    if base:  # what the change does is then the question
        return f"{where}{tally} {answer}"
    return f"{answer} The check found {tally}" if found or accepted else answer


def _in_full(group: list[Finding], findings: list[Finding]) -> list[str]:
    """The first of some like findings, and where the others are."""
    first, *others = group
    places = [f"{one.function} ({one.file}:{one.line})" if one.file else one.function for one in others]
    return [
        _heading([first]),
        first.evidence,
        f"Fix: {first.fix}",
        *(f"Symptom: {one}" for one in wording.symptoms(first, findings)),
        *([f"The same fault, with the same fix, in {len(others):,} more: {', '.join(places)}"] if others else []),
        f'Rule: {first.kind}. The chapter "{first.chapter_title}" explains it.',
    ]


def _heading(group: list[Finding]) -> str:
    first = group[0]
    place = f"{first.file}:{first.line}: " if first.file else ""
    return f"{place}{first.level.upper()} {_title(group)}"


def _title(group: list[Finding]) -> str:
    """A title's figures are those of one function, so the functions with other figures are named after it."""
    same = [one for one in group if one.title == group[0].title]
    others = [one for one in group if one.title != group[0].title]
    return f"{functions_of(same)}: {group[0].title}" + (f" (similarly {functions_of(others)})" if others else "")


def _note(group: list[Finding]) -> str:
    """A note on the whole stack lists its own functions."""
    first = group[0]
    return f"{', '.join(first.figures.get('functions', ())) or functions_of(group)}: {first.title}."


def _listed(heading: str, lines: list[str]) -> Iterator[Part]:
    if lines:
        yield [f"{heading}:", *(f"- {line}" for line in lines)]


def _change(function: str, setting: str, before: Any, after: Any) -> str:
    if setting == "exists":
        return f"{function} is {'added' if after else 'removed'}"
    old, new = (
        "unset" if value is None else json.dumps(value, default=str).removesuffix(".0")[:80]
        for value in (before, after)
    )
    return f"{function}.{setting}: {old} → {new}"


def _outcomes(version: Version, base: Version | None) -> TextTable:
    rows = [["Function", *(heading for heading, _ in _COLUMNS.values())]]
    for name, outcome in version.outcomes.items():
        old = base.outcomes.get(name, outcome) if base else outcome
        rows.append(
            [printable(name), *(_moved(spell(old[key]), spell(outcome[key])) for key, (_, spell) in _COLUMNS.items())]
        )
    return TextTable(rows)


def _moved(old: str, new: str) -> str:
    return new if old == new else f"{old} → {new}"


def _totals(version: Version, base: Version | None, verbose: bool) -> Iterator[str]:
    """The cost, and the bottleneck unless a finding has named it."""
    old = base if base and base.outcomes and same_functions_simulated(version, base) else version
    whose = "A month of the functions simulated" if len(version.outcomes) < len(version.functions) else "A month"
    cost, old_cost = dollars(version.month_usd), dollars(old.month_usd)
    yield f"{whose} at this traffic costs {cost}{'' if cost == old_cost else f', against {old_cost} before'}."
    if room := version.headroom:
        if verbose or room.needs:
            yield room.beyond
        elif room.copes and room.bottleneck:
            yield f"With more traffic, the first limit that it meets is {room.limit}."
        if old.headroom and old.headroom.multiple not in (0, room.multiple):
            old_most = number(old.headroom.multiple * room.traffic)
            yield f"Before the change it could take {old_most} times today's traffic."


def _unknowns(version: Version) -> list[str]:
    """Each cause once. That nothing in a template invokes a function is ordinary."""
    keys: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, settings in version.functions.items():
        for key, value in settings.items():
            if isinstance(value, Unknown) and key != "qualifier":
                keys[name, value.reason].append(key.removesuffix(".kind"))
    names: dict[str, list[str]] = defaultdict(list)
    for (name, reason), own in keys.items():
        names[f"{', '.join(own)}: {reason}"].append(name)
    return [f"{', '.join(own)}: {cause}" for cause, own in names.items()]
