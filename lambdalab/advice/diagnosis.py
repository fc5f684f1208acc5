"""All that `report` and `check` say of a scenario: the verdict, the findings and one plan."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from lambdalab.advice.assessment import Assessment
from lambdalab.advice.causes import Cause
from lambdalab.advice.experiment import Changes, OverBudget
from lambdalab.advice.findings import findings, gravest_first, settings
from lambdalab.advice.findings.assumptions import with_ranges
from lambdalab.advice.findings.blame import metric_of, with_causes
from lambdalab.advice.findings.from_run import data_from_run
from lambdalab.advice.findings.template_words import with_fix_worded
from lambdalab.advice.findings.workflows import failed_executions
from lambdalab.advice.headroom import Headroom, headroom_of, with_next
from lambdalab.advice.objective import Violation
from lambdalab.advice.parameters import Parameter, lifted
from lambdalab.advice.parameters.triggers import without_bad_records
from lambdalab.advice.plan import Fix, Plan, does_no_harm, is_clearly_less, lessen, plan_to_cope
from lambdalab.advice.sample import Metric
from lambdalab.advice.savings import with_savings
from lambdalab.advice.unknowns import Need, could_overturn
from lambdalab.advice.workload import shown_horizon_s
from lambdalab.aws.prices import Prices
from lambdalab.model.application import connected
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import Poisson
from lambdalab.simulation.result import Result
from lambdalab.support.errors import InputError
from lambdalab.support.finding import Finding
from lambdalab.support.formats import seconds
from lambdalab.support.progress import counting_runs
from lambdalab.templates.description import Template

SEARCH_EVENTS = 600_000_000  # requests and calls that the causes and the plan may take: about a minute
_MATTERS_OF_LATENCY = ("cold_starts", "spillover")  # only a target, as `recommend` has, says what they are worth
_NO_LONGER_TIMEOUT = "Give every outgoing call a time limit. A longer timeout would only hold environments for longer."
_SET_ASIDE = "Have a bad record set aside sooner, in a dead-letter queue or a failure destination."
_TOO_LARGE = "The scenario is too large to search in full, so the causes or the plan may be incomplete."
NOTICEABLY_LONGER = 1.01  # traffic that outlasts the horizon by less is not worth a note


class Diagnosis:
    """A scenario, judged and explained.

    Attributes
    ----------
    data
        What one plain run of it shows.
    findings
        The gravest first.
    plan
        Every change to make, by dotted path.
    copes_with_plan
        Whether it copes once those are made. None if that is not known.
    """

    @counting_runs("Simulating")
    def __init__(
        self,
        source: Scenario | Result,
        seed: int,
        prices: Prices | None,
        template: Template | None = None,
        traffic: float = 1,
        with_plan: bool = True,
        is_accepted: Callable[[Finding], object] = lambda _: False,
    ) -> None:
        """The scenario is already at `traffic` times the user's own. The plan leaves alone what `is_accepted`."""
        scenario, seed = (source.scenario, source.seed) if isinstance(source, Result) else (_as_shown(source), seed)
        self.assessment, self.traffic = Assessment(scenario, seed), traffic
        self.judge, self.experiment = self.assessment.judge, self.assessment.judge.experiment
        if not self.assessment.lacks:
            self.experiment.workload({})  # which refuses too much traffic, before anything long is run
        self.prices = prices or Prices.of(scenario.region)
        self.template = template
        if isinstance(source, Result):
            self.result = source
        else:
            self.result = self.experiment.plain_run(_if_incomplete(scenario), is_judged=not self.assessment.lacks)
        self.data = data_from_run(self.experiment, self.result, self.prices, template)
        self.notes = list(self.data.notes)
        if isinstance(source, Scenario) and scenario.horizon_s > NOTICEABLY_LONGER * source.horizon_s:
            self.notes.append(f"horizon_s cuts the traffic short, so the run lasts {seconds(scenario.horizon_s)}.")
        of_settings = (
            settings.of_template(template, self.prices, scenario) if template else settings.of_scenario(scenario)
        )
        self._found = gravest_first([*of_settings, *findings(self.data.functions), *failed_executions(self.result)])
        self._is_accepted = is_accepted
        to_mend = [one for one in self._found if _is_of_settings(one) and one.set and not is_accepted(one)]
        self._plan = Plan(tuple(Fix(_subject(one), one.set) for one in to_mend))
        self._causes: list[Cause] = []
        self.plan_needs: list[Need] = []
        self.copes = self.copes_with_plan = self.assessment.copes
        if not self.assessment.lacks:
            self._search(with_plan)
        self.plan = self._plan.changes
        self.findings = gravest_first(map(self._with_fix, self._found))

    def _search(self, with_plan: bool) -> None:
        budget, observed = self.experiment.budget, self._found
        self._found = with_causes(observed, self.assessment, [])
        self.copes_with_plan = self.copes or None
        budget.events = SEARCH_EVENTS
        try:
            self._causes = self.assessment.causes if self.copes is False else []
            self._found = with_causes(observed, self.assessment, self._causes)
            self._found = [self._with_event(one) for one in self._found]
            if with_plan and self.copes is not None:
                self._clear_violations()
                self._drop_unmet_causes()
                self._mend_the_rest()
                self._found = [self._in_one_direction(one) for one in self._found]
            if len(self._causes) <= 1:  # with several, no assumption would change what must be done
                self._found = with_ranges(self._found, self.data.functions, self.judge)
        except OverBudget:
            self.notes.append(_TOO_LARGE)
        finally:
            budget.events = float("inf")

    def _clear_violations(self) -> None:
        """If no setting cures some cause, the plan still cures the others."""
        if self.copes and self.judge.copes(self._plan.changes):
            return
        blamed = [one for one in self.judge.parameters if one in (cause.parameter for cause in self._causes)]
        cleared = plan_to_cope(self.judge, self._plan, blamed)
        cleared = cleared or plan_to_cope(self.judge, self._plan, self.judge.parameters)
        self.copes_with_plan = cleared is not None
        if not cleared and (curable := [one for one in blamed if one.is_setting]):
            left = self.violations_with({**self._plan.changes, **lifted(curable)})
            if hopeless := frozenset(violation.subject for violation in left):
                cleared = plan_to_cope(self.judge.holding_to(exempt=hopeless), self._plan, self.judge.parameters)
        self._plan = cleared or self._plan
        if self.copes_with_plan:
            self.plan_needs = could_overturn(self.judge, self._plan.changes, 1, copes=True)
            self.copes_with_plan = None if self.plan_needs else True

    def violations_with(self, changes: Changes) -> list[Violation]:
        """What goes wrong with these changes, on the verdict's seeds or on those that confirm a plan."""
        return [*self.judge.violations(changes), *self.judge.for_confirming().violations(changes)]

    def _drop_unmet_causes(self) -> None:
        """A masked limit is no problem if the plan copes without meeting it."""
        if self.copes_with_plan:
            masked = {one.parameter.path for one in self._causes if one.is_masked}
            unmet = masked - {fix.subject for fix in self._plan.fixes}
            self._found = [one for one in self._found if one.cause not in unmet or _is_of_settings(one)]

    def _mend_the_rest(self) -> None:
        """The findings that are no matter of load, the gravest first. Each fix must leave the others whole."""
        savings: dict[str, Finding] = {}
        for finding in self._found:
            if finding.level == "note" or finding.cause or _is_of_settings(finding) or self._is_accepted(finding):
                continue
            if finding.set and finding.level == "saving":
                savings[_subject(finding)] = finding
            elif finding.set:
                self._take_proposal(finding)
            elif finding.kind not in _MATTERS_OF_LATENCY and (metric := metric_of(finding, self.experiment.scenario)):
                self._plan = lessen(self.judge, self._plan, _subject(finding), metric, partial(self._may_mend, finding))
        if self.copes:  # a plan that cures a failure takes nothing away
            self._plan = with_savings(self.judge, self._plan, savings, self.prices)

    def _may_mend(self, finding: Finding, parameter: Parameter) -> bool:
        """A longer timeout would only sit an outage out, and more capacity would only hide a bad record."""
        if parameter.kind == "timeouts" and "event" in finding.figures:
            return False
        if parameter.role == "capacity" and "bad_records" in finding.figures:
            return False
        return finding.kind == "lost_flows" or finding.function in map(function_of, parameter.users)

    def _take_proposal(self, finding: Finding) -> None:
        """A rule's own fix. It must not undo another."""
        if self._plan.changes.keys().isdisjoint(finding.set) and does_no_harm(self.judge, self._plan, finding.set):
            self._plan = self._plan.plus(Fix(_subject(finding), finding.set))

    def _in_one_direction(self, finding: Finding) -> Finding:
        """Provisioned concurrency can both spill over and lie idle. The plan settles which of the two to act on."""
        kinds = {one.kind for one in self._found if one.function == finding.function and one.level != "note"}
        if not self.copes or not {"spillover", "idle_provisioned"} <= kinds:
            return finding
        is_removed = f"{finding.function}.provisioned" in self._plan.changes
        if finding.kind == "spillover" and is_removed:
            fix = f"The plan removes it, since the p99 is no better for it. If you keep it: {finding.fix}"
            return replace(finding, level="note", fix=fix)
        if finding.kind == "idle_provisioned" and not is_removed:
            return replace(finding, level="note", fix="Keep it: without it, the p99 could be over 5% slower.")
        return finding

    def _with_event(self, finding: Finding) -> Finding:
        """The finding, with the bad record, outage, change or pause without which it would largely go."""
        if finding.level == "note" or finding.cause or not (metric := metric_of(finding, self.experiment.scenario)):
            return finding
        healthy = finding.kind == "backlog" and without_bad_records(self.experiment.scenario, finding.function)
        if healthy and is_clearly_less(self.experiment.largest(healthy), self.experiment.largest({}), metric):
            evidence = f"{finding.evidence} It is caused by records that fail every time that they are tried."
            return replace(finding, evidence=evidence, fix=_SET_ASIDE, figures=finding.figures | {"bad_records": True})
        for event in (one for one in self.judge.parameters if one.role == "event"):
            if is_clearly_less(self.experiment.largest(event.unlimited), self.experiment.largest({}), metric):
                evidence = f"{finding.evidence} It is caused by {event.label}."
                if finding.kind in ("timeouts", "near_timeout"):
                    finding = replace(finding, fix=_NO_LONGER_TIMEOUT, set={})
                return replace(finding, evidence=evidence, figures=finding.figures | {"event": event.path})
        return finding

    def _with_fix(self, finding: Finding) -> Finding:
        """The finding with its part of the plan. A symptom has that of its cause.

        A cause's own fix might only move the overload further on. So its `set` also has the fixes for the same
        requests, which other findings put into words.
        """
        cause = next((one for one in self._found if one.cause and one.cause == finding.symptom_of), finding)
        own = self._plan.part_for(_subject(cause), cause.cause)
        changes = dict(self._plan.part_for(_subject(cause), cause.cause, *self._fixed_near(cause)).changes)
        if _is_of_settings(finding) and self._is_accepted(finding):
            return with_fix_worded(finding, self.template)
        if not _is_of_settings(finding) and changes:
            before, after = (self._figures(run, finding.function) for run in (self.result, self.result_with_plan))
            finding = replace(finding, fix=own.caution if own.changes else finding.fix, before=before, after=after)
        if finding.cause and not own.changes and self.copes_with_plan is not None:
            is_cured = self.copes_with_plan
            finding = replace(finding, fix="The plan cures it." if is_cured else f"No setting cures it. {finding.fix}")
        elif changes != own.changes:
            finding = replace(finding, fix=f"{finding.fix} Make the plan's other changes with it.".strip())
        return replace(with_fix_worded(replace(finding, set=dict(own.changes)), self.template), set=changes)

    def _fixed_near(self, finding: Finding) -> list[str]:
        """The parameters that the plan changes for the same requests as a cause's."""
        if not finding.cause:
            return []
        by_path = {one.path: one for one in self.judge.parameters}
        near = connected(self.experiment.scenario.nodes, finding.function) | set(by_path[finding.cause].users)
        fixed = (by_path[fix.subject] for fix in self._plan.fixes if fix.subject in by_path)
        return [one.path for one in fixed if not near.isdisjoint(one.users)]

    @cached_property
    def result_with_plan(self) -> Result:
        """The plain run again, with the plan's changes."""
        return self.experiment.plain_run(self.plan, is_judged=True)

    def _figures(self, run: Result, function: str) -> dict[str, Any]:
        if function in run.scenario.workflows:
            return {}
        month_usd = sum(run.charges(monthly=True, prices=self.prices)[function].values())
        return run.totals(self.prices)[function] | {"monthly_usd": month_usd}

    def harms_of(self, finding: Finding) -> list[Metric]:
        """The shares of requests or invocations that a finding's fault hurts."""
        causes = [one for one in self._causes if one.parameter.path == finding.cause]
        if causes or (finding.level == "problem" and finding.kind in ("backlog", "overloaded")):
            return [one.limit.metric for one in (causes[0] if causes else self.assessment).violations]
        metric = metric_of(finding, self.experiment.scenario)
        return [metric] if metric and finding.kind != "backlog" else []  # that is a wait, and no share

    @property
    def needs(self) -> list[str]:
        """The dotted paths, or the resources, that would settle an unknown verdict, or whether the plan is enough."""
        return [need.path for need in self.assessment.needs or self.plan_needs]

    @property
    def replays_incident(self) -> bool:
        """If so, the run is no ordinary day, and its headroom and its monthly cost would mislead."""
        return any(change.incident for change in self.assessment.scenario.changes)

    @cached_property
    def headroom(self) -> Headroom | None:
        """None if the verdict is unknown or is about an incident, or there is no traffic to multiply."""
        if self.copes is not None and not self.replays_incident:
            with suppress(InputError), counting_runs("Finding the headroom"):
                return headroom_of(self.assessment, self.traffic)
        return None

    @counting_runs("Finding the next bottleneck")
    def headroom_for_json(self) -> dict[str, Any] | None:
        """The headroom as its own command gives it. Only this takes the time to find what gives way next."""
        return with_next(self.headroom, self.judge).to_dict() if self.headroom else None


def _as_shown(scenario: Scenario) -> Scenario:
    """The scenario with the horizon of the one run that a report shows."""
    horizon_s = shown_horizon_s(scenario)
    return scenario if horizon_s == scenario.horizon_s else scenario.replace(horizon_s=horizon_s)


def _if_incomplete(scenario: Scenario) -> dict[str, Any]:
    """A scenario that cannot be run as it stands is shown with no traffic, so that its settings are still checked."""
    if not scenario.missing():
        return {}
    idle: dict[str, Any] = {"workflows": {}, "changes": ()}
    for name, function in scenario.functions.items():
        for path in (name, *(f"{name}.sources.{source}" for source in function.sources)):
            idle |= {f"{path}.traffic": Poisson(rate_per_s=0), f"{path}.steps": ()}
    return idle


def _is_of_settings(finding: Finding) -> bool:
    """Whether it holds at any traffic, so that its fix needs no trial."""
    return "setting" in finding.figures and finding.level != "note"


def _subject(finding: Finding) -> str:
    return (
        f"{finding.kind} of {function_of(finding.function)} {sorted(finding.set) if _is_of_settings(finding) else ''}"
    )
