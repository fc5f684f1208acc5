"""A scenario's findings, arranged by its verdict: a problem for each cause, with the symptoms under it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lambdalab.advice.assessment import Assessment
from lambdalab.advice.causes import Cause
from lambdalab.advice.experiment import Changes
from lambdalab.advice.findings.starts import NEAR_SHARE
from lambdalab.advice.objective import Violation
from lambdalab.advice.parameters import Parameter, lifted
from lambdalab.advice.paths import values_of
from lambdalab.advice.plan import is_clearly_less
from lambdalab.advice.replication import replication_of
from lambdalab.advice.sample import Interval, Metric, Sample
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.events import events_of_change
from lambdalab.support.finding import LEVELS, NOISE_SHARE, P99_SHARE, Finding, Level, level_of
from lambdalab.support.formats import percent, seconds, some_of

MOST_VIOLATIONS = 3  # in a cause's evidence

# The column that measures each kind of finding, and the one that it is a share of.
_COLUMNS = {
    "throttles": ("throttles", "tries"),
    "timeouts": ("timeouts", "invocations"),
    "errors": ("other_errors", "invocations"),
    "cold_starts": ("cold_starts", "invocations"),
    "init_cap": ("capped_inits", "invocations"),
    "spillover": ("spillovers", "invocations"),
    "given_up": ("discarded", "requests"),
    "dead_letters": ("failed", "requests"),
    "callers_gave_up": ("failed", "requests"),
    "backlog": ("time_in_system_s", "requests"),
    "possible_losses": ("repeated", "requests"),
    **{kind: (kind, "requests") for kind in ("duplicates", "double_writes", "recursion_drops")},
    **{kind: (kind, "receives") for kind in ("gateway_throttles", "gateway_timeouts")},
}
# For each kind of cause: its chapter, what else to know of it, and what to do if no setting cures it.
_ABOUT = {
    "connections": (
        "what-breaks-first",
        "An environment keeps its connections while it is idle, and every function shares them. A cold start or a "
        "deployment leaves extra environments, which can keep it full. Lambda's own concurrency can look healthy "
        "meanwhile.",
        "Give it more connections or a proxy, or call it from fewer environments.",
    ),
    "saturated_dependency": (
        "what-breaks-first",
        "More concurrency only makes more calls wait or fail.",
        "Give it more capacity, or call it less.",
    ),
    "saturated_step": (
        "backoff",
        "More concurrency only makes more calls wait or fail.",
        "Give it more capacity, or call it less.",
    ),
    "hot_keys": (
        "queues-and-streams",
        "The requests of one key are handled one batch at a time, whatever the shards or the concurrency.",
        "Have the producer use more keys, if the order of requests allows.",
    ),
    "backlog": ("queues-and-streams", "", "Make the handler faster, or send it less."),
    "throttles": ("throttling", "", "Let the traffic rise more slowly, or put a queue in front."),
    "workflow_limit": ("fan-out", "", "Split the work among more executions, or batch the items of its Map."),
    "too_slow": ("what-breaks-first", "", "Make it faster, or send it less."),
}
_OTHERWISE = ("what-breaks-first", "", "Mend that in the code, or in what the code calls.")


def metric_of(finding: Finding, scenario: Scenario) -> Metric | None:
    """What measures the harm of a finding about a run, if anything does."""
    name = finding.function
    if finding.kind == "lost_flows":
        return Metric("flows", next(one for one in scenario.entries() if function_of(one) == name), "lost")
    if finding.kind == "failed_executions":
        return Metric("workflows", finding.figures["workflow"], "failed", "executions")
    if finding.kind == "near_timeout":
        return Metric("functions", name, "slow", limit_s=NEAR_SHARE * scenario.functions[name].timeout_s)
    return Metric("functions", name, *_COLUMNS[finding.kind]) if finding.kind in _COLUMNS else None


def with_causes(found: list[Finding], assessment: Assessment, causes: list[Cause]) -> list[Finding]:
    """The findings of one plain run, with a problem for each cause. What only follows from those becomes a note."""
    found = list(_as_judged(found, assessment))
    if assessment.copes is None and assessment.violations:
        return [_in_doubt(one, assessment) for one in found]
    if assessment.copes is not False:
        return found
    if not causes:
        return [_unexplained(assessment.violations), *found]
    today, cured = (_plain(assessment, one) for one in ({}, lifted(cause.parameter for cause in causes)))
    problems = {cause.parameter.path: _problem(cause, assessment) for cause in causes}
    met, others = [one for one in causes if not one.is_masked], []
    for finding in found:
        metric = metric_of(finding, assessment.scenario)
        near = [one for one in met if finding.function in one.functions]
        path = next((one for one in near if one.parameter.kind == finding.kind), (near or met)[0]).parameter.path
        problem = problems[path]
        blamed = f"{finding.function}.{finding.figures.get('setting')}"
        if blamed in problems and (finding.set or finding.kind == "overlapping_runs"):
            problems[blamed] = _as_cause(finding, problems[blamed])  # a rule on the settings has foreseen it
        elif _tells_of_cause(finding, problem):
            evidence = f"{problem.evidence} In one run: {finding.evidence}"
            figures = finding.figures | problem.figures
            problems[path] = replace(problem, evidence=evidence, figures=figures, chapter=finding.chapter)
        elif metric and is_clearly_less(cured, today, metric):
            others.append(replace(finding, level="note", symptom_of=path, set={}, fix="It goes with its cause."))
        else:
            others.append(finding)
    return [*problems.values(), *others]


def _tells_of_cause(finding: Finding, problem: Finding) -> bool:
    """The function in which an incident starts may have few failures of its own, so its figures would mislead."""
    is_alike = (problem.kind, problem.function) == (finding.kind, finding.function)
    return is_alike and "incident_starts_in" not in problem.figures


def _as_cause(finding: Finding, problem: Finding) -> Finding:
    evidence = f"{finding.evidence} At this traffic: {problem.evidence}"
    figures = finding.figures | problem.figures
    return replace(finding, level="problem", evidence=evidence, figures=figures, harm=problem.harm, cause=problem.cause)


def _plain(assessment: Assessment, changes: Changes) -> Sample:
    """The one run that the findings are about, with these changes."""
    return Sample([replication_of(assessment.judge.experiment.plain_run(changes))])


def _as_judged(found: list[Finding], assessment: Assessment) -> Iterator[Finding]:
    """A plain run starts cold, and is only one run. So no harm counts for more than the verdict's own runs show."""
    plain, warm = _plain(assessment, {}), assessment.judge.experiment.largest({})
    for finding in found:
        metric = metric_of(finding, assessment.scenario)
        if metric and (level := _level_once_warm(finding, warm.estimate(metric), plain.estimate(metric).mean)):
            evidence = (
                f"{finding.evidence} These figures are from a run that started cold. Once it is warm, they are lower."
            )
            finding = replace(finding, level=level, evidence=evidence, harm=warm.estimate(metric).mean, set={})
        yield finding


def _level_once_warm(finding: Finding, warm: Interval, plain_share: float) -> Level | None:
    """The finding's level by the warm runs, if that is lower."""
    if finding.kind == "cold_starts":  # they matter only if they set the p99
        return "note" if warm.mean < P99_SHARE else None
    level = level_of(0 if finding.kind == "backlog" else warm.mean)
    return level if warm.high < plain_share / 2 and LEVELS.index(level) > LEVELS.index(finding.level) else None


def _in_doubt(finding: Finding, assessment: Assessment) -> Finding:
    """The run failed, but need not have if an unknown were other than its stand-in value."""
    if finding.level != "problem" or not metric_of(finding, assessment.scenario):
        return finding
    depends = f"That rests on stand-in values for {', '.join(need.path for need in assessment.needs)}."
    return replace(finding, level="warning", evidence=f"{finding.evidence} {depends}")


def _problem(cause: Cause, assessment: Assessment) -> Finding:
    parameter, violations, scenario = cause.parameter, cause.violations, assessment.scenario
    chapter, also, fix = _ABOUT.get(parameter.kind, _OTHERWISE)
    hurt = [function_of(one.subject) for one in violations if one.subject in parameter.users]
    users = [name for name in (*hurt, *map(function_of, parameter.users)) if name in scenario.functions]
    figures: dict[str, Any] = {"bottleneck": parameter.path, "functions": list(dict.fromkeys(users))}
    figures |= {"growing": any(one.reason == "backlog" for one in violations)} if parameter.kind == "backlog" else {}
    name = [*users, *parameter.users, *scenario.functions][0]  # with no function among its users, a workflow
    fails = "Once the other problems are cured, it would fail" if cause.is_masked else "It fails"
    if not cause.is_masked and (origin := _origin_of_incident(cause, assessment)) and origin != name:
        name, fails = origin, "The incident starts here, and other functions then fail"
        figures["incident_starts_in"] = origin
    return Finding(
        name,
        parameter.kind,
        "problem",
        f"{fails} because of {parameter.label}",
        " ".join(filter(None, [_sentences(violations), *_circumstances(cause, assessment), also])),
        fix,
        chapter,
        figures,
        harm=cause.harm,
        cause=parameter.path,
    )


def _origin_of_incident(cause: Cause, assessment: Assessment) -> str | None:
    """The function whose replayed incident uses up a limit that it shares. Those that fail are only its victims."""
    scenario = assessment.scenario
    sharing = {f"functions.{function_of(user)}" for user in cause.parameter.users}
    for index, change in enumerate(scenario.changes):
        owners = [event.owner for event in events_of_change(scenario, change) if event.owner in sharing]
        if change.incident and len(set(owners)) == 1 and cause.violations:
            calm = _plain(assessment, {f"changes.{index}.until_s": change.at_s})
            if is_clearly_less(calm, _plain(assessment, {}), cause.violations[0].limit.metric):
                return owners[0].removeprefix("functions.")
    return None


def failures_not_judged(assessment: Assessment) -> tuple[str, str]:
    """What fails in the run that is shown, although the scenario copes; and words that set the verdict apart from it.

    Both are empty if next to nothing fails.
    """
    shown, parameters = _plain(assessment, {}), assessment.judge.parameters
    shares = {name: shown.estimate(Metric("flows", name, "lost")).mean for name in assessment.scenario.entries()}
    if max(shares.values(), default=0) < NOISE_SHARE:
        return "", ""
    name = max(shares, key=shares.__getitem__)
    uncapped = lifted(one for one in parameters if one.role == "capacity")

    def share_without(events: list[Parameter]) -> float:
        """With unlimited capacity, so that the load fails nothing."""
        return _plain(assessment, uncapped | lifted(events)).estimate(Metric("flows", name, "lost")).mean

    if (share := share_without([])) < shares[name] / 2:
        fail = f"{percent(shares[name])} of {name}'s requests fail"
        return f"In one run from a cold start, {fail}.", "Judged over many runs once it is warm"
    fail, events = f"{percent(share)} of {name}'s requests fail", [one for one in parameters if one.role == "event"]
    blamed = [one for one in events if share - share_without([one]) >= NOISE_SHARE]
    if not blamed:
        return f"{fail}, and not because of the load.", "Apart from those failures"
    labels, rest = some_of([one.label for one in blamed], MOST_VIOLATIONS), share_without(blamed)
    because = f" because of {labels}." if rest < NOISE_SHARE else f". Without {labels}, {percent(rest)} would."
    return f"{fail}{because} More capacity would not save them.", "Apart from those failures"


def _circumstances(cause: Cause, assessment: Assessment) -> Iterator[str]:
    """What a reader would miss, who looked only at the setting and at the one run that is shown."""
    scenario = assessment.scenario
    if cause.parameter.is_setting:
        for path in list(values_of(scenario, cause.parameter.path))[1:]:
            index = int(path.split(".")[1])
            yield f"Change number {index + 1} sets it at {seconds(scenario.changes[index].at_s)}."
    failures = [one for one in cause.violations if one.reason == "failures"]
    shown = _plain(assessment, {})
    if (
        failures
        and not cause.is_masked
        and all(shown.estimate(one.limit.metric).mean < one.share / 2 for one in failures)
    ):
        yield "Fewer fail in the one run that this report shows, because the failures take time to build up."


def _unexplained(violations: list[Violation]) -> Finding:
    worst = violations[0]
    kind = "backlog" if worst.reason == "backlog" else "overloaded"
    words = "It does not cope, and no setting was found to explain it", _sentences(violations), _OTHERWISE[2]
    return Finding(function_of(worst.subject), kind, "problem", *words, _OTHERWISE[0], harm=worst.share)


def _sentences(violations: list[Violation]) -> str:
    """Names keep their case, so only a sentence that opens with a word of ours gets a capital."""
    texts = [str(one) for one in violations[:MOST_VIOLATIONS]]
    texts = [
        text if text.startswith(one.subject) else text[0].upper() + text[1:]
        for text, one in zip(texts, violations, strict=False)
    ]
    if len(violations) > MOST_VIOLATIONS:
        texts.append(f"There are {len(violations) - MOST_VIOLATIONS} more such faults")
    return " ".join(f"{text}." for text in texts)
