"""What a report says, before it is laid out: findings, each function's figures, and the bill."""

import math
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic_core import to_jsonable_python

from lambdalab.advice.findings import incidents
from lambdalab.advice.findings.data import FEWEST_TO_JUDGE, FunctionData, InvocationCounts, ReportData
from lambdalab.advice.findings.from_run import report_data
from lambdalab.model.application import links
from lambdalab.observations.calls import Calls, quantile
from lambdalab.simulation.cost import bill, charges, total_usd
from lambdalab.support.finding import Finding
from lambdalab.support.formats import counted, listed, seconds

if TYPE_CHECKING:
    from lambdalab.advice.diagnosis import Diagnosis
    from lambdalab.advice.explanation import Explanation
    from lambdalab.advice.headroom import Headroom

NO_TIMESTAMPS = "No timestamps"
PICTURED_PARTS = 8  # the picture opens the page, and the tables hold the rest


class Contents:
    """The data that the terminal's summary, the page and the JSON share. `Report` describes its attributes."""

    def __init__(self, source: "ReportData | Diagnosis", file_text: str = "") -> None:
        """`file_text` is that of the scenario file, if there is one."""
        self.diagnosis = diagnosis = None if isinstance(source, ReportData) else source
        self._data = data = source if isinstance(source, ReportData) else report_data(source.data)
        functions = sorted(data.functions, key=lambda one: -(one.counts.invocations or 0))
        self.findings = diagnosis.findings if diagnosis else incidents.with_incidents(functions, data)
        self.incidents = [incidents.as_dict(incident) for incident in data.incidents]
        self.copes, self.copes_with_plan = (diagnosis.copes, diagnosis.copes_with_plan) if diagnosis else (None, None)
        self.needs, self.set = (diagnosis.needs, diagnosis.plan) if diagnosis else ([], {})
        self.functions = {one.name: _function_figures(one) for one in functions}
        self.caveats = diagnosis.notes if diagnosis else data.notes
        self.assumptions = list(data.assumptions)
        self.notes = [*self.caveats, *self.assumptions]
        self.file_text = file_text
        self.prices = functions[0].prices
        self.simulated = diagnosis is not None
        self.span = _span(data.first_s, data.last_s, self.simulated)
        self.verdict = _verdict(functions, tally(self.findings), self.needs)
        self.month_range_usd = None if diagnosis and diagnosis.replays_incident else data.month_range_usd
        run = diagnosis and diagnosis.result
        self.flows = run.flow_totals(self.prices) if run and any(links(run.scenario.nodes)) else {}
        self.dependencies = run.dependency_totals(self.prices) if run else {}

        usages = {one.name: one.usage for one in functions if one.usage}
        # A month must not repeat an incident. Exports have calm hours to go by, but a replay has not.
        ordinary = () if diagnosis and diagnosis.replays_incident else data.calm or functions
        months = {one.name: one.month for one in ordinary if one.month}
        if run:  # tables and workflows have bills too
            usages |= {owner: usage for owner, usage in run.usage().items() if owner not in self.functions}
            months |= {
                owner: one for owner, one in run.usage(monthly=True).items() if months and owner not in self.functions
            }
        monthly = charges(months, self.prices)
        self.bill = bill(usages, self.prices)
        lines = zip(self.bill["function"], self.bill["item"], strict=True)
        self.bill["month_usd"] = [monthly[name][item] if name in monthly else math.nan for name, item in lines]
        self._free_tier_usd = total_usd(months, self.prices, free_tier=True)

    @property
    def unpriced(self) -> list[str]:
        """The functions that ran and are not in the bill, since the input does not show what they cost."""
        priced = set(self.bill["function"])
        return [name for name, row in self.functions.items() if row["invocations"] and name not in priced]

    @property
    def has_incident(self) -> bool:
        """Whether the exports hold an incident, or the scenario replays one."""
        return self.diagnosis.replays_incident if self.diagnosis else bool(self.incidents)

    @property
    def explanation(self) -> "Explanation":
        """The diagnosis in words. Only a report on a scenario has one."""
        from lambdalab.advice.explanation import Explanation  # loads the engine

        assert self.diagnosis
        return Explanation(self.diagnosis)

    @property
    def headline(self) -> str:
        """The answer: whether a scenario copes or the exports hold an incident, and then what was found."""
        if self.diagnosis:
            found = tally(self.findings, listed)
            return self.explanation.answer(self.headroom) + (f" The report has {found}." if found else "")
        if self.incidents:
            others = tally([one for one in self.findings if one.kind != "incident"], listed)
            count = len(self.incidents)
            happened = "There was an incident." if count == 1 else f"There were {count:,} incidents."
            return happened + (f" The report also has {others}." if others else "")
        is_a_count = self.verdict == tally(self.findings)
        return f"The report has {tally(self.findings, listed)}." if is_a_count else f"{self.verdict}."

    @property
    def headroom(self) -> "Headroom | None":
        """Of an application whose verdict is known."""
        return self.diagnosis.headroom if self.diagnosis and self.flows else None

    def picture(self) -> str:
        """The application with its weak point marked. Empty for exports that come with no template."""
        from lambdalab.report.logged_picture import logged_picture
        from lambdalab.simulation.picture import picture

        if not self.diagnosis:
            return logged_picture(self._data, self.functions, self.findings, PICTURED_PARTS)
        bottleneck = self.headroom.bottleneck if self.headroom else None
        cause = next((one.cause for one in self.findings if one.cause), bottleneck)
        return picture(self.diagnosis.result, cause, PICTURED_PARTS)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the charts, ready for JSON. What is unknown is None."""
        found = {
            "verdict": self.verdict,
            "period": _period(self._data.first_s, self._data.last_s, self.simulated),
            "month_range_usd": self.month_range_usd,
            "incidents": self.incidents,
            "findings": self.findings,
            "functions": self.functions,
            "bill": self.bill.to_dict("records"),
            "prices": {"region": self.prices.region, "date": self.prices.date},
            "notes": self.notes,
        }
        if self.diagnosis:
            found |= {
                "copes": self.copes,
                "needs": self.needs,
                "set": self.set,
                "copes_with_plan": self.copes_with_plan,
            }
            found |= {"traffic": self.diagnosis.traffic}
        if self.flows or self.dependencies:
            headroom = self.diagnosis and self.headroom and self.diagnosis.headroom_for_json()
            found |= {"flows": self.flows, "dependencies": self.dependencies, "headroom": headroom}
        return to_jsonable_python(self._data.totals | found, inf_nan_mode="null")


def tally(findings: list[Finding], join: Callable[[list[str]], str] = ", ".join) -> str:
    """As in "1 problem, 2 warnings". Empty if none needs action."""
    levels = Counter(finding.level for finding in findings if finding.level != "note")
    return join([counted(count, level) for level, count in levels.items()])


def _verdict(functions: list[FunctionData], found: str, needs: list[str]) -> str:
    """The headline. An all-clear needs enough invocations, and a way to have seen them fail."""
    ran = [one for one in functions if one.counts.invocations]
    total = sum(one.counts.invocations or 0 for one in ran)
    if functions[0].run or (found and not 0 < total < FEWEST_TO_JUDGE):
        return found or (f"{counted(len(needs), 'unknown')} to supply" if needs else "Nothing here needs action")
    if total < FEWEST_TO_JUDGE:
        seen = counted(total, "invocation") if total else "no invocations are counted"
        return f"{found}; too few to judge the rest: {seen}" if found else f"Too few to judge: {seen}"
    if any(one.counts.errors is None for one in ran):
        return "No findings, but this input cannot show errors"
    if unsure := sum((one.errors_among or 0) < FEWEST_TO_JUDGE for one in ran):
        whose = f"of {counted(unsure, 'function')} " if unsure < len(ran) else ""
        return f"No findings, but the invocations {whose}whose outcome is known are too few to judge"
    return "Nothing here needs action"


def _period(first_s: float, last_s: float, simulated: bool) -> dict[str, Any]:
    dated = first_s <= last_s and not simulated
    first, last = (datetime.fromtimestamp(time_s, UTC) if dated else None for time_s in (first_s, last_s))
    return {"first_utc": first, "last_utc": last, "span_s": last_s - first_s}


def _span(first_s: float, last_s: float, simulated: bool) -> str:
    if simulated:
        return f"One simulated run, with {seconds(last_s)} of traffic"
    if not first_s <= last_s:
        return NO_TIMESTAMPS
    first, last = (datetime.fromtimestamp(time_s, UTC) for time_s in (first_s, last_s))
    until = f"{last:%H:%M}" if first.date() == last.date() else f"{last:%d %b %Y %H:%M}"
    return f"{first:%d %b %Y %H:%M} to {until} UTC ({seconds(last_s - first_s)})"


def _function_figures(one: FunctionData) -> dict[str, Any]:
    """Versions come in order of their last invocation, newest first."""
    versions = sorted(one.calls.by("version"), key=lambda pair: -np.nan_to_num(pair[1].start_s[-1]))
    figures = _figures(one.counts, one.calls) | {"timeout_s": one.timeout_s}
    figures["errors_among"] = one.errors_among or one.counts.invocations
    figures["versions"] = {
        version: _figures(InvocationCounts.of(calls), calls) for version, calls in versions if version is not None
    }
    return figures


def _figures(counts: InvocationCounts, calls: Calls) -> dict[str, Any]:
    enough = np.count_nonzero(~np.isnan(calls.duration_ms)) >= FEWEST_TO_JUDGE
    return counts._asdict() | {
        "logged_invocations": len(calls),
        "duration_p50_ms": quantile(calls.duration_ms, 0.5),
        "duration_p99_ms": quantile(calls.duration_ms, 0.99) if enough else math.nan,
        "duration_max_ms": quantile(calls.duration_ms, 1),
        "memory_used_mb": quantile(calls.memory_used_mb, 1),
        "memory_sizes_mb": np.unique(calls.memory_mb[~np.isnan(calls.memory_mb)]).tolist(),
    }
