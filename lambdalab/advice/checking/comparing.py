"""Two versions side by side: which findings are the same one, which have grown, and what a change may hide."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from lambdalab.advice.checking.examining import Version
from lambdalab.support.finding import LEVELS, P99_SHARE, Finding
from lambdalab.support.formats import number
from lambdalab.templates.values import Unknown

_REFUSING_LIMITS = ("reserved", "rate_per_s", "burst", "read_units", "write_units", "max_read_units", "max_write_units")


def paired(new: Version, base: Version) -> tuple[dict[int, Finding], list[Finding]]:
    """The base's finding for each new one's `id`, and those left over. Lines move, and resources are renamed."""
    old_names, pairs, left = _old_names(new, base), {}, list(base.findings)
    for by_resource in (True, False):
        waiting = defaultdict(list)
        for finding in left:
            waiting[finding.function, *_subject(finding, by_resource)].append(finding)
        for finding in new.findings:
            same = waiting[old_names.get(finding.function, finding.function), *_subject(finding, by_resource)]
            if same and id(finding) not in pairs:
                pairs[id(finding)] = same.pop(0)
        left = [finding for same in waiting.values() for finding in same]
    return pairs, left


def _subject(finding: Finding, by_resource: bool) -> tuple[Any, ...]:
    setting = finding.figures.get("setting")
    return (
        finding.kind,
        setting or (finding.cause and finding.cause.removeprefix(finding.function)),
        by_resource and setting and finding.figures.get("resource"),
    )


def is_worse(finding: Finding, old: Finding, new: Version, base: Version) -> bool:
    """Whether an old fault is graver, its setting is further out, or it hurts a further 1% of requests."""
    if finding.level != old.level:
        return LEVELS.index(finding.level) < LEVELS.index(old.level)
    if finding.figures.get("severity", 0) > old.figures.get("severity", math.inf):
        return True
    if not new.diagnosis or not base.diagnosis or finding.function not in new.outcomes.keys() & base.outcomes.keys():
        return False
    now, then = (version.diagnosis.experiment.largest({}) for version in (new, base) if version.diagnosis)
    return any(now.worse_by(then, harm) > P99_SHARE for harm in new.diagnosis.harms_of(finding))


def _old_names(new: Version, base: Version) -> dict[str, str]:
    """A function is taken to be renamed if one with just its settings has gone."""

    def settings(table: dict[str, Any]) -> str:
        return repr({key: Unknown if isinstance(value, Unknown) else value for key, value in table.items()})

    gone: dict[str, list[str]] = defaultdict(list)
    for name, table in base.functions.items():
        if name not in new.functions:
            gone[settings(table)].append(name)
    added = {name: gone[settings(table)] for name, table in new.functions.items() if name not in base.functions}
    return {name: same.pop(0) for name, same in added.items() if same}


def changes(new: Version, base: Version) -> Iterator[dict[str, Any]]:
    """Each setting that differs. `function` is the name of its function, or the path of its API or table."""
    old, now = (version.functions | _other_parts(version) for version in (base, new))
    for name in now | old:
        if name not in old or name not in now:
            yield {"function": name, "setting": "exists", "before": name in old, "after": name in now}
            continue
        for key in now[name] | old[name]:
            values = (one.get(key) for one in (old[name], now[name]))
            before, after = ("unknown" if isinstance(value, Unknown) else value for value in values)
            if before != after:
                yield {"function": name, "setting": key, "before": before, "after": after}


def _other_parts(version: Version) -> dict[str, dict[str, Any]]:
    """The settings of a template's APIs, tables, routes' throttles and further sources, by the path of each."""
    parts: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, setting in version.template.settings().items() if version.template else ():
        name, _, key = path.partition(".")
        if name not in version.functions or key.startswith(("sources.", "trigger.throttle.")):
            part, _, key = path.rpartition(".")
            parts[part][key] = setting.value
    return parts


def lowered_limits(new: Version, base: Version) -> Iterator[Finding]:
    """A limit that refuses requests is cut or added, and no run can say whether the traffic fits under it."""
    if not new.template or not base.template or (new.diagnosis and new.diagnosis.copes is not None):
        return
    old, now = base.template.settings(), new.template.settings()
    old_parts = {*base.template.functions, *base.template.tables}
    old_parts |= {
        one.value for path, one in now.items() if path.endswith("trigger.api") and path.partition(".")[0] in old_parts
    }
    closed = {one.figures["resource"] for one in new.findings if one.kind in ("reserved_zero", "throttle_zero")}
    for path, setting in now.items():
        before, after = old[path].value if path in old else None, setting.value
        part = path.removeprefix("apis.").removeprefix("dependencies.").partition(".")[0]
        if path.rpartition(".")[2] not in _REFUSING_LIMITS or not isinstance(after, int | float):
            continue
        if after == 0 and setting.owner in closed:  # which has a finding of its own
            continue
        is_added = before is None and setting.stated and part in old_parts
        if is_added or (isinstance(before, int | float) and after < before):
            start = "unset" if before is None else number(before)
            outcome = ", and whether the traffic fits under it is unknown" if after else " to 0, so it refuses calls"
            yield Finding(
                part,
                "limit_lowered",
                "warning",
                f"A limit is lowered{outcome}",
                f"{setting.name} on {setting.owner} goes from {start} to {number(after)}.",
                "Check a scenario that has this template and its whole workload.",
                "throttling",
                {"setting": path.rpartition(".")[2], "resource": setting.owner, "before": before, "after": after},
                file=setting.place.file,
                line=setting.place.line,
            )


def same_functions_simulated(new: Version, base: Version) -> bool:
    """Whether their totals can be compared."""
    return all((name in new.outcomes) == (name in base.outcomes) for name in new.functions if name in base.functions)


def no_longer_simulated(new: Version, base: Version) -> Iterator[Finding]:
    """A change that hides a function from the run would otherwise pass as harmless."""
    for name, function in new.template.functions.items() if new.template else ():
        ran = name in base.outcomes and base.outcomes[name]["requests"]
        if not ran or not function.lacking or "settings" in function.lacking:  # refused settings have their finding
            continue
        old = base.template and base.template.functions.get(name)
        if old and old.triggers and not function.triggers:
            title, evidence = "Nothing invokes it any more", f"In the base, {old.triggers[0].source} did."
            fix = "Put the trigger back, or give its traffic in the scenario if something else invokes it."
        elif set(function.lacking) != {"steps"}:
            title = "It is no longer simulated, so the change's effect is unknown"
            evidence = f"It lacks {'; '.join(f'{key} ({reason})' for key, reason in function.lacking.items())}."
            fix = "Give that in the scenario, or as a parameter."
        else:
            continue
        file, line = function.resource.place
        yield Finding(name, "no_longer_simulated", "warning", title, evidence, fix, "monitoring", file=file, line=line)
