"""Findings that need only settings, because they hold at any traffic. None rests on an unknown value.

Each has the key at fault as the figure `setting`.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lambdalab.advice.findings.settings import invocations, queues, refusals, stack, states, versions
from lambdalab.advice.findings.settings.known import (
    Known,
    known_of_source,
    known_of_trigger,
    run_time_s,
)
from lambdalab.advice.findings.settings.refusals import cannot_run
from lambdalab.advice.findings.template_words import in_template, located, with_edits
from lambdalab.advice.remedies import schedule_period_s, with_throttles_retried
from lambdalab.aws import limits
from lambdalab.aws.prices import Prices
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.workflow import Workflow
from lambdalab.support.finding import Finding
from lambdalab.templates.description import DeclaredFunction, DeclaredTrigger, Template
from lambdalab.templates.wording import assignment

__all__ = ["cannot_run", "of_scenario", "of_template"]

_OF_A_LIVE_TRIGGER = (
    queues.above_reserved,
    queues.throttled_to_dead_letters,
    queues.expiring_dead_letters,
    queues.endless_retries,
    invocations.beyond_gateway,
)


def of_scenario(scenario: Scenario) -> Iterator[Finding]:
    """With no template, a setting may only have been left at its default. So the rules on what is absent do not run."""
    for name, source in scenario.sources().items():
        function, known = function_of(name), known_of_source(source)
        found = [
            *queues.visibility(function, known),
            *queues.expiring_dead_letters(function, known),
            *invocations.beyond_gateway(function, known),
            *(replace(finding, level="warning") for finding in queues.above_reserved(function, known)),
        ]
        period_s, run_s = schedule_period_s(source), run_time_s(scenario, name)
        if period_s and run_s and run_s > period_s:
            found += invocations.overlapping_runs(function, known, period_s, run_s)
        for finding in found:
            keys = {path.removeprefix(f"{function}."): value for path, value in finding.set.items()}
            yield replace(finding, set={scenario.path_of(name, key): value for key, value in keys.items()})
    functions = {name: known_of_source(function) for name, function in scenario.functions.items()}
    pool = states.SharedPool(scenario.unreserved(), is_known=True)
    for name, workflow in scenario.workflows.items():
        yield from (_as_simulated(one, scenario) for one in states.of_workflow(name, workflow, functions, pool))


def of_template(template: Template, prices: Prices, scenario: Scenario | None = None) -> Iterator[Finding]:
    """The template's own values decide. A `scenario` adds durations, the items of Maps and the account's limit."""
    for function in template.functions.values():
        yield from (refusals.of_refusal(function.name, refusal) for refusal in function.refusals)
        yield from invocations.switched_off(function)
        yield from _of_triggers(function)
        yield from _of_schedule(function, scenario)
        yield from queues.shared_reservation(function)
        yield from invocations.feeds_itself(function)
        yield from invocations.closed_gateway(function, template)
        yield from versions.unreached_provisioned(function, prices)
        yield from versions.unreached_snapstart(function)
    yield from _of_workflows(template, scenario)
    yield from () if scenario else stack.above_account(template)  # a scenario that passes its limit does not load
    yield from stack.common_risks(template)


def _of_triggers(function: DeclaredFunction) -> list[Finding]:
    """The findings of each trigger, with the fix in `set` under the path of its source."""
    found: dict[tuple[Any, ...], Finding] = {}
    for trigger in [*function.sure_triggers(), None]:
        for finding in _of_trigger(function, trigger):
            finding = _for_its_source(located(finding, function, trigger), function, trigger)
            found.setdefault((finding.kind, finding.figures["setting"], finding.figures["resource"]), finding)
    return list(found.values())


def _of_trigger(function: DeclaredFunction, trigger: DeclaredTrigger | None) -> Iterator[Finding]:
    name, known, exempt = function.name, known_of_trigger(function, trigger), refusals.exempt(function, trigger)
    refused = list(refusals.refused(name, known, exempt))
    yield from refused
    unusable = exempt | {one.figures["setting"] for one in refused}
    known = {key: value for key, value in known.items() if key not in unusable}
    yield from queues.visibility(name, known)
    if trigger and known["trigger.enabled"]:
        for rule in _OF_A_LIVE_TRIGGER:
            yield from rule(name, known)
        if not trigger.reads_dead_letters:  # the line has to end somewhere
            yield from queues.no_dead_letter_queue(name, known)


def _for_its_source(finding: Finding, function: DeclaredFunction, trigger: DeclaredTrigger | None) -> Finding:
    """A trigger that is no source of the scenario has its fix in words alone."""
    own = {path.partition(".")[2]: value for path, value in finding.set.items()}
    changes = {path: value for key, value in own.items() if (path := function.path_of(key, trigger))}
    if len(changes) == len(own):
        return replace(finding, set=changes)
    edits = [assignment(key, value, function.settings(trigger)[key]) for key, value in own.items()]
    return replace(with_edits(finding, edits), set={})


def _of_schedule(function: DeclaredFunction, scenario: Scenario | None) -> Iterator[Finding]:
    """A schedule beside a trigger of another kind is often only a ping, so it is passed over."""
    live = [trigger for trigger in function.sure_triggers() if trigger.enabled is True]
    periods = [(one.period_s.value, one) for one in live if one.period_s and one.period_s.known]
    if periods and all(trigger.period_s for trigger in live):
        period_s, trigger = min(periods, key=lambda pair: pair[0])
        run_s = run_time_s(scenario, function.name) if scenario else None
        for finding in invocations.overlapping_runs(
            function.name, known_of_trigger(function, trigger), period_s, run_s
        ):
            yield located(finding, function, trigger)


def _of_workflows(template: Template, scenario: Scenario | None) -> Iterator[Finding]:
    functions: dict[str, Known] = {name: known_of_trigger(one, None) for name, one in template.functions.items()}
    held = stack.reservations(template)
    stated = scenario.account.concurrency if scenario else template.account_concurrency
    limit = stated or limits.ACCOUNT_CONCURRENCY
    is_known = bool(template.account_concurrency) or limit != limits.ACCOUNT_CONCURRENCY
    for name, declared in template.workflows.items():
        unreserved = limit - template.reserved_by_others - sum(held.get(declared.resource.environment, {}).values())
        pool = states.SharedPool(max(unreserved, min(limit, limits.UNRESERVED_FLOOR)), is_known)
        simulated = scenario.workflows.get(name) if scenario else None
        workflow = simulated or Workflow(definition=declared.definition, type=declared.type)
        for finding in states.of_workflow(name, workflow, functions, pool):
            state = declared.states.get(finding.figures["state"], declared.resource)
            file, line = state.get(finding.figures["field"]).place
            finding = replace(finding, file=file, line=line)
            if scenario and not simulated:  # its plan can set nothing in this workflow
                edits = [edit for change in finding.set.items() if (edit := in_template(template, *change))]
                finding = replace(with_edits(finding, edits), set={})
            yield _as_simulated(finding, scenario) if scenario and simulated else finding


def _as_simulated(finding: Finding, scenario: Scenario) -> Finding:
    """In a workflow that is simulated, only the run makes a problem of a risk, and the plan can add a retrier."""
    name = finding.figures["workflow"]
    for task in scenario.nodes[name].steps:
        if task.name == finding.figures.get("task"):
            finding = replace(finding, set=finding.set | with_throttles_retried(scenario, name, task))
    return replace(finding, level="warning")
