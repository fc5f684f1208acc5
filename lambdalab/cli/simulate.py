"""`lambdalab simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lambdalab.aws.prices import DEFAULT_REGION
from lambdalab.cli.options import Traffic, read_scenario
from lambdalab.support.display import TextTable, as_text
from lambdalab.support.formats import dollars, number, part, printable, seconds

if TYPE_CHECKING:
    from lambdalab.model.scenario import Scenario
    from lambdalab.simulation.result import Result

MOST_FUNCTIONS = 20
_COLUMNS = {
    "requests": ("Requests", number),
    "failed": ("Failed", number),
    "throttles": ("Throttles", number),
    "cold_starts": ("Cold starts", number),
    "latency_p50_s": ("Median", seconds),
    "latency_p99_s": ("p99", seconds),
    "peak_concurrency": ("Peak concurrency", number),
    "cost_usd": ("Cost", dollars),
}


def simulate(
    file: Annotated[Path, typer.Argument(help="A scenario file.", show_default=False)],
    traffic: Traffic = 1,
    seed: Annotated[int, typer.Option(help="One seed gives one result.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print every summary column as JSON.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Print every figure, by its name in JSON.")] = False,
) -> None:
    """Simulate a scenario and print its summary."""
    from lambdalab.simulation.result import json_of
    from lambdalab.simulation.simulate import simulate as run

    result = run(read_scenario(file, traffic), seed)
    if as_json:
        print(json_of(result))
    else:
        print(f"{_outcome(result)}\n\n{result if verbose else _main_figures(result)}")


def _main_figures(result: "Result") -> str:
    """A row for each function. Those with the most requests that did not succeed come first."""
    totals = result.totals()
    names = sorted(totals, key=lambda name: totals[name]["succeeded"] - totals[name]["requests"])[:MOST_FUNCTIONS]
    rows = [["Function", *(heading for heading, _ in _COLUMNS.values())]]
    rows += [[printable(name), *(spell(totals[name][key]) for key, (_, spell) in _COLUMNS.items())] for name in names]
    left_out = [f"And {len(totals) - len(names):,} more, which --json lists."] if len(names) < len(totals) else []
    about = (
        f"These figures are for one run, with {seconds(result.scenario.horizon_s)} of traffic. The median and the p99 "
        "are latencies of the requests that succeeded."
    )
    prices = result.bill_notes()[:1] if result.scenario.region != DEFAULT_REGION else []
    more = "--verbose adds every other figure, with those of any dependencies and workflows."
    return as_text([TextTable(rows), *left_out, about, *prices, more])


def _outcome(result: "Result") -> str:
    """The worst case of each kind of harm in a run."""
    harms = {
        "failed": "failed",
        "unfinished": "were still waiting when the run stopped",
        "double_writes": "wrote twice",
    }
    lines = []
    for unit, table in (("request", result.totals()), ("execution", result.workflow_totals())):
        for column, happened in harms.items():
            count, name = max(((totals.get(column, 0), name) for name, totals in table.items()), default=(0, ""))
            if count:
                lines.append(f"{printable(name)}: {part(count, table[name][f'{unit}s'], unit)} {happened}.")
    if lines:
        return "\n".join([*lines, "`lambdalab report` says why, and what to change."])
    if _has_burst_capacity(result.scenario):
        return (
            "No request failed in this run. A longer one may fail once an API or a table has used up its burst\n"
            "capacity. `lambdalab report` checks that."
        )
    return "No request failed in this run."


def _has_burst_capacity(scenario: "Scenario") -> bool:
    has_api = any(getattr(source.trigger, "gateway", None) for source in scenario.sources().values())
    return has_api or any(one.table and one.table.is_provisioned() for one in scenario.dependencies.values())
