"""The result of a simulation, and how it prints. Printing needs no pandas, so `lambdalab simulate` starts quickly."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from lambdalab.aws.prices import DEFAULT_REGION, Prices
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.triggers import SQS
from lambdalab.simulation import application, cost, workflows
from lambdalab.simulation.summary import COLUMNS, HEADLINE, SOURCE_COLUMNS, summarise
from lambdalab.simulation.usage import by_source, charges_by_source, usages_of
from lambdalab.support import checks
from lambdalab.support.display import TextTable, as_html, as_text
from lambdalab.support.formats import number

if TYPE_CHECKING:
    import pandas as pd

    from lambdalab.engine import Tally

Totals = Mapping[str, Mapping[str, Any]]

MOST_SIDE_BY_SIDE = 4
MOST_LISTED = 20
_LISTED = ("requests", "failed", "unfinished", "errors", "throttles", "cold_starts", "latency_p99_s", "cost_usd")
_LISTED_BY_SOURCE = ("requests", "failed", "unfinished", "throttles", "latency_p50_s", "latency_p99_s")


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """One run of a scenario.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.5, traffic=ll.Steady(rate_per_s=100))
    >>> result = ll.simulate(ll.Scenario(functions={"api": api}, horizon_s=120))
    >>> result.metrics()[["time_s", "Invocations", "Duration"]]
       time_s  Invocations  Duration
    0     0.0         6000     500.0
    1    60.0         6000     500.0
    """

    scenario: Scenario
    seed: int
    period_s: float
    tallies: dict[str, Tally]  # the engine's own counters, for the rest of the package
    dependency_tallies: dict[str, Tally]
    workflow_tallies: dict[str, Tally]
    warmup_s: float = 0

    def totals(self, prices: Prices | None = None) -> dict[str, dict[str, Any]]:
        """The summary as plain numbers, by function."""
        charges = self._charges(prices)
        return {name: {**row, "cost_usd": sum(charges[name].values())} for name, row in self._summaries.items()}

    @cached_property
    def _summaries(self) -> Totals:
        return {name: summarise(tally) for name, tally in self.tallies.items()}

    @cached_property
    def _list_charges(self) -> Totals:
        return self.charges()

    def _charges(self, prices: Prices | None) -> Totals:
        """This run's charges, which most tables need."""
        return self.charges(prices=prices) if prices else self._list_charges

    def summary(self, prices: Prices | None = None) -> pd.DataFrame:
        """A row for each function. The reference manual describes the columns."""
        return _frame(self.totals(prices), COLUMNS, "function")

    @cached_property
    def source_tallies(self) -> dict[str, Tally]:
        """The engine's counters by source, for the rest of the package."""
        return by_source(self.scenario, self.tallies)

    def _source_charges(self, prices: Prices | None) -> dict[str, dict[str, float]]:
        return charges_by_source(self.scenario, self.tallies | self.workflow_tallies, self._charges(prices))

    def source_totals(self, prices: Prices | None = None) -> dict[str, dict[str, Any]]:
        """`sources` as plain numbers."""
        charges, totals = self._source_charges(prices), {}
        for name, tally in self.source_tallies.items():
            function = function_of(name)
            row = summarise(tally) if self.tallies[function].parts else self._summaries[function]
            totals[name] = {column: value for column, value in row.items() if column in SOURCE_COLUMNS}
            totals[name]["cost_usd"] = sum(charges[name].values())
        return totals

    def sources(self, prices: Prices | None = None) -> pd.DataFrame:
        """The summary with a row for each source, as `FUNCTION.SOURCE`. One in the short form is `FUNCTION`."""
        return _frame(self.source_totals(prices), SOURCE_COLUMNS, "source")

    def flow_totals(self, prices: Prices | None = None) -> dict[str, dict[str, Any]]:
        """`flows` as plain numbers."""
        return application.flow_totals(
            self.scenario, self.source_tallies | self.workflow_tallies, self._source_charges(prices)
        )

    def flows(self, prices: Prices | None = None) -> pd.DataFrame:
        """Outside requests with all that they cause, from end to end: a row for each source that they enter by."""
        return _frame(self.flow_totals(prices), application.FLOW_COLUMNS, "function")

    def workflow_totals(self, prices: Prices | None = None) -> dict[str, dict[str, Any]]:
        """`workflows` as plain numbers."""
        charges, tallies = self._charges(prices), self.workflow_tallies
        return {name: workflows.workflow_totals(tallies[name], sum(charges[name].values())) for name in tallies}

    def workflows(self, prices: Prices | None = None) -> pd.DataFrame:
        """A row for each workflow."""
        return _frame(self.workflow_totals(prices), workflows.WORKFLOW_COLUMNS, "workflow")

    def workflow_errors(self) -> dict[str, dict[str, int]]:
        """For each workflow, how many executions failed with each error, the commonest first."""
        return {name: workflows.workflow_errors(tally) for name, tally in self.workflow_tallies.items()}

    def dependency_totals(self, prices: Prices | None = None) -> dict[str, dict[str, Any]]:
        """`dependencies` as plain numbers."""
        totals = application.dependency_totals(self.scenario, self.dependency_tallies)
        tables = [name for name, one in self.scenario.dependencies.items() if one.table]
        for name in tables:
            cost_usd = sum(self._charges(prices)[f"dependencies.{name}"].values())
            totals[name] |= application.table_totals(self.scenario, name, self.dependency_tallies[name], cost_usd)
        return totals

    def dependencies(self, prices: Prices | None = None) -> pd.DataFrame:
        """A row for each shared dependency. If one is a DynamoDB table, there are columns for its units and cost."""
        has_tables = any(one.table for one in self.scenario.dependencies.values())
        columns = application.DEPENDENCY_COLUMNS | (application.TABLE_COLUMNS if has_tables else {})
        return _frame(self.dependency_totals(prices), columns, "dependency")

    def dependency_metrics(self) -> pd.DataFrame:
        """Each dependency's calls and refusals in each period, with the most connections, waiting calls and wait."""
        from lambdalab.simulation.run_tables import dependency_metrics_of

        return dependency_metrics_of(self.dependency_tallies, self.period_s)

    def metrics(self) -> pd.DataFrame:
        """CloudWatch's metrics, with a row for each function and period that had activity."""
        from lambdalab.simulation.run_tables import metrics_of

        return metrics_of(self.scenario, self.tallies, self.period_s)

    def latency(self, quantiles: float | Sequence[float] = (0.5, 0.9, 0.99, 0.999)) -> pd.DataFrame:
        """Seconds from the send to success, within 0.4%: a row for each quantile and a column for each function."""
        import pandas as pd

        quantiles = list(quantiles) if isinstance(quantiles, Iterable) else [quantiles]
        for quantile in quantiles:
            checks.chance(quantiles=quantile)
        columns = {name: list(map(tally.latency_s, quantiles)) for name, tally in self.tallies.items()}
        return pd.DataFrame(columns, index=pd.Index(quantiles, name="quantile"))

    def invocations(self) -> pd.DataFrame:
        """A row for each invocation, as `read_logs` gives, and its `attempt` and `records`. Needs `record=True`."""
        from lambdalab.simulation.run_tables import invocations_of

        return invocations_of(self.scenario, self.tallies)

    def requests(self) -> pd.DataFrame:
        """A row for each call, event, message or record, with how it ended. Needs `record=True`."""
        from lambdalab.simulation.run_tables import requests_of

        return requests_of(self.source_tallies)

    def usage(self, monthly: bool = False) -> dict[str, cost.Usage]:
        """What each function, table and workflow is charged for: in this run, or in a month of the same."""
        return usages_of(self.scenario, self.tallies | self.workflow_tallies, self.dependency_tallies, monthly)

    def charges(
        self, monthly: bool = False, prices: Prices | None = None, free_tier: bool = False
    ) -> dict[str, dict[str, float]]:
        """`bill` as plain numbers: US dollars by owner and line item."""
        return cost.charges(self.usage(monthly), self._prices(prices), free_tier)

    def bill(self, monthly: bool = False, prices: Prices | None = None, free_tier: bool = False) -> pd.DataFrame:
        """The price of this run, or of a month of the same, line by line. The default prices are the Region's."""
        return cost.bill(self.usage(monthly), self._prices(prices), free_tier)

    def bill_notes(self, prices: Prices | None = None) -> list[str]:
        """Sentences that say which prices the bill uses, and what it leaves out because the scenario does not say."""
        scenario = self.scenario
        notes = [cost.prices_used(self.usage(), self._prices(prices), scenario.region)]
        if any(one.log_bytes is None and one.log_class != "off" for one in scenario.functions.values()):
            notes.append("Where log_bytes is not set, only the lines that Lambda itself logs are priced.")
        if paths := scenario.unknown_units():
            notes.append(f"A table's reads and writes are not priced where they are unknown, as {paths[0]} is.")
        if any(isinstance(one.trigger, SQS) and one.trigger.filter_share < 1 for one in scenario.sources().values()):
            notes.append(
                "Messages that a filter drops are not priced. SQS does charge for them if the filter is on the "
                "queue's trigger, and not on a topic or a rule before the queue."
            )
        return notes

    def _prices(self, prices: Prices | None) -> Prices:
        return prices or Prices.of(self.scenario.region)

    def bill_over_time(self, prices: Prices | None = None) -> pd.DataFrame:
        """The same bill, with a row for each function, period and item."""
        from lambdalab.simulation.run_tables import bill_over_time_of

        return bill_over_time_of(
            self.scenario,
            self.tallies | self.workflow_tallies,
            self.dependency_tallies,
            self._charges(prices),
            self.period_s,
        )

    def _parts(self) -> list[str | TextTable]:
        parts = _shown(self.totals())
        if any(tally.parts for tally in self.tallies.values()):
            named = {name: row for name, row in self.source_totals().items() if self.tallies[function_of(name)].parts}
            parts += _listed("Sources", named, {key: COLUMNS[key] for key in _LISTED_BY_SOURCE}, "failed")
        if self.workflow_tallies:
            parts += _listed("Workflows", self.workflow_totals(), workflows.LISTED_COLUMNS, "failed")
            parts += workflows.notes(self.workflow_tallies)[:MOST_LISTED]
        if self.workflow_tallies or any(tally.flows for tally in self.source_tallies.values()):
            parts += _listed("Flows, from end to end", self.flow_totals(), application.FLOW_COLUMNS, "lost")
        if self.dependency_tallies:
            totals = self.dependency_totals()
            tables = {name: totals.pop(name) for name, one in self.scenario.dependencies.items() if one.table}
            parts += _listed("Dependencies", totals, application.DEPENDENCY_COLUMNS, "refused") if totals else []
            parts += _listed("Tables", tables, application.TABLE_COLUMNS, "refused") if tables else []
        if self.scenario.region != DEFAULT_REGION:
            parts += self.bill_notes()[:1]
        return parts

    def _title(self) -> str:
        counted = f", counted from {self.warmup_s:,.10g} s" if self.warmup_s else ""
        return f"Simulated: {self.scenario.horizon_s:,.10g} s of traffic{counted}, seed {self.seed}"

    def __repr__(self) -> str:
        return f"{self._title()}\n{as_text(self._parts())}"

    def _repr_html_(self) -> str:
        return as_html([self._title(), *self._parts()])


def json_of(result: Result) -> str:
    """What `lambdalab simulate --json` prints."""
    tables = {
        "functions": result.totals(),
        "sources": result.source_totals(),
        "flows": result.flow_totals(),
        "dependencies": result.dependency_totals(),
        "workflows": result.workflow_totals(),
    }
    return json.dumps(to_jsonable_python(tables, inf_nan_mode="null"), indent=2)


def _frame(totals: Totals, columns: Iterable[str], index: str) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(list(totals.values()), pd.Index(list(totals), name=index), list(columns))


def _listed(title: str, totals: Totals, columns: Mapping[str, str], trouble: str) -> list[str | TextTable]:
    names = list(totals)
    if len(names) > MOST_LISTED:
        names = sorted(names, key=lambda name: totals[name][trouble], reverse=True)[:MOST_LISTED]
        title += f": the {MOST_LISTED} of {len(totals):,} with the most {trouble}"
    rows = [["", *columns], *([name, *(_cell(totals[name][key]) for key in columns)] for name in names)]
    return [title, TextTable(rows, tooltips={name: meaning.replace("`", "") for name, meaning in columns.items()})]


def _shown(totals: Totals) -> list[str | TextTable]:
    meanings = {name: meaning.replace("`", "") for name, meaning in COLUMNS.items()}
    return [TextTable(_rows(totals), tooltips=meanings), *_notes(totals)]


def _cell(value: float) -> str:
    return number(value, 4, missing="n/a")


def _rows(totals: Totals) -> list[list[str]]:
    """A column for each of a few functions, without the rows that are all 0; or a row for each of many."""
    summaries = totals.values()
    if len(totals) <= MOST_SIDE_BY_SIDE:
        shown = [key for key in COLUMNS if key in HEADLINE or any(one[key] > 0 for one in summaries)]
        return [["", *totals], *([key, *(_cell(one[key]) for one in summaries)] for key in shown)]
    shown = [key for key in _LISTED if key != "unfinished" or any(one[key] for one in summaries)]
    names = sorted(totals, key=lambda name: _trouble(totals[name]), reverse=True)[:MOST_LISTED]
    sums = ["" if key == "latency_p99_s" else _cell(math.fsum(one[key] for one in summaries)) for key in shown]
    listed = ([name, *(_cell(totals[name][key]) for key in shown)] for name in names)
    return [["", *shown], *listed, [f"all {len(totals):,}", *sums]]


def _trouble(summary: Mapping[str, Any]) -> tuple[int, int]:
    return summary["requests"] - summary["succeeded"], summary["requests"]


def _notes(totals: Totals) -> list[str]:
    notes = []
    if len(totals) > MOST_LISTED:
        notes.append(
            f"These {MOST_LISTED} of {len(totals):,} functions had the most requests that did not succeed, and then "
            "the most traffic. For all of them use --json, or summary() in Python."
        )
    if unfinished := sum(one["unfinished"] for one in totals.values()):
        notes.append(
            f"Unfinished: {unfinished:,} of {sum(one['requests'] for one in totals.values()):,} requests had neither "
            "succeeded nor failed when the run stopped, so the latencies leave them out. The backlog is too long or "
            "is being retried without end; raise drain_s to follow it further."
        )
    return notes
