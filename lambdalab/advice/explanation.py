"""A diagnosis in words, as `report`, `check` and the lab all give it."""

from lambdalab.advice.diagnosis import Diagnosis
from lambdalab.advice.findings.blame import failures_not_judged
from lambdalab.advice.findings.template_words import in_template
from lambdalab.advice.headroom import Headroom
from lambdalab.advice.pasting import as_toml
from lambdalab.advice.sample import Sample
from lambdalab.simulation.cost import total_usd
from lambdalab.support.display import wrapped
from lambdalab.support.finding import NOISE_SHARE, P99_SHARE
from lambdalab.support.formats import counted, dollars, number, percent, printable
from lambdalab.support.progress import counting_runs
from lambdalab.templates.wording import in_the_sender


class Explanation:
    """The sentences for a diagnosis: its verdict, its plan and what the plan does."""

    WHERE_TO_PASTE = "In the scenario file, put each line under its heading, in place of any with the same key:"

    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis = diagnosis

    def verdict(self) -> str:
        """Whether it copes. Failures that the verdict does not count come first, or it would read as an all-clear."""
        diagnosis = self._diagnosis
        asked = "its traffic" if diagnosis.traffic == 1 else f"{number(diagnosis.traffic)} times today's traffic"
        asked = "the incident" if diagnosis.replays_incident else asked
        if diagnosis.copes is None:
            return f"Whether it copes with {asked} is unknown."
        if not diagnosis.copes:
            return f"It does not cope with {asked}."
        failures, apart = failures_not_judged(diagnosis.assessment)
        return f"{failures} {apart}, it copes with {asked}." if failures else f"It copes with {asked}."

    def answer(self, headroom: Headroom | None) -> str:
        """The verdict, and then how much traffic it takes, if that is known."""
        return " ".join(filter(None, [self.verdict(), headroom.most_traffic if headroom else ""]))

    def what_to_supply(self) -> list[str]:
        """A sentence for each way of supplying what is needed, with the paths that it settles."""
        paths: dict[str, list[str]] = {}
        for need in self._diagnosis.assessment.needs:
            paths.setdefault(need.supply, []).append(need.path)
        return [f"{', '.join(own)}: {supply}" for supply, own in paths.items()]

    def plan_as_typed(self, file_text: str) -> tuple[list[str], str]:
        """The plan as the user would type it: edits of template and code, and TOML for a scenario file of this text."""
        diagnosis = self._diagnosis
        plan = diagnosis.plan
        held = {path: in_template(diagnosis.template, path, value) for path, value in plan.items()}
        edits = [str(edit) for path in plan if (edit := held[path] or in_the_sender(path, plan[path]))]
        others = [path for path in plan if not held[path]]
        return edits, as_toml(diagnosis.experiment.scenario, plan, others, file_text)

    def what_to_do(self, file_text: str) -> list[str]:
        """For a terminal: what would settle the verdict, and the plan. TOML is left unwrapped, for pasting."""
        lines = []
        if to_supply := self.what_to_supply():
            lines += ["To settle it, supply:", *(line for one in to_supply for line in wrapped(f"- {one}"))]
        if self._diagnosis.plan:
            edits, toml = self.plan_as_typed(file_text)
            lines += [""] if lines else []
            lines += ["What to do:", *(line for edit in edits for line in wrapped(f"- {edit}."))]
            if toml:
                lines += wrapped(f"- {self.WHERE_TO_PASTE}")
                lines += [f"      {printable(line)}".rstrip() for line in toml.splitlines()]
        return lines + wrapped(self.effect(), "  " if lines else "")

    @counting_runs("Trying the plan")
    def effect(self) -> str:
        """What the plan does, in a sentence or two. Empty if there is none, or it could not be tried."""
        diagnosis = self._diagnosis
        copes, copes_with_plan = diagnosis.copes, diagnosis.copes_with_plan
        if copes is None or not diagnosis.plan:
            return "No setting was found that lets it cope." if copes_with_plan is False else ""
        before, after = diagnosis.experiment.largest({}), diagnosis.experiment.largest(diagnosis.plan)
        old_failed, new_failed = (percent(one.share_of_flows("incomplete")) for one in (before, after))
        sentences = []
        if not copes and copes_with_plan:
            sentences.append("With these changes it copes.")
        elif not copes and copes_with_plan is False:
            worst = "".join(f": {violation}" for violation in diagnosis.violations_with(diagnosis.plan)[:1])
            sentences.append(f"It still does not cope with these changes{worst}.")
        if old_failed != new_failed and max(one.share_of_flows("incomplete") for one in (before, after)) >= NOISE_SHARE:
            sentences.append(f"Failed requests go from {old_failed} to {new_failed}.")
        if copes_with_plan and not copes and after.share_of_flows("incomplete") >= P99_SHARE:
            sentences.append(f"The {new_failed} that still fail are not caused by the load.")
        if diagnosis.experiment.scenario.changes:
            sentences.append(self._failures_prevented())
        if not diagnosis.replays_incident:
            sentences.append(self._price(before, after))
        if needs := diagnosis.plan_needs:
            sentences.append(f"Whether this plan is enough depends on {', '.join(one.path for one in needs)}.")
            sentences += dict.fromkeys(one.supply for one in needs)
        return " ".join(filter(None, sentences))

    def _failures_prevented(self) -> str:
        """What the plan would have done for the function that failed most. Empty if it would have done nothing."""
        diagnosis = self._diagnosis
        before, after = diagnosis.result.totals(), diagnosis.result_with_plan.totals()
        name = max(before, key=lambda name: before[name]["failed"])
        old, new = before[name]["failed"], after[name]["failed"]
        return f"{name}'s {counted(old, 'failure')} in this run would have been {new:,}." if new < old else ""

    def _price(self, before: Sample, after: Sample) -> str:
        diagnosis = self._diagnosis
        extra_usd = total_usd(after.month(), diagnosis.prices) - total_usd(before.month(), diagnosis.prices)
        price = f"{dollars(abs(extra_usd))} {'more' if extra_usd > 0 else 'less'}"
        month = "A month of such runs" if diagnosis.experiment.scenario.changes else "A month"
        return f"{month} costs {price if abs(extra_usd) >= 0.01 else 'the same'}."
