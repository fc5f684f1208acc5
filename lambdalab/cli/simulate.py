"""`lambdalab simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lambdalab.cli.options import Traffic, read_scenario
from lambdalab.support.formats import part, printable

if TYPE_CHECKING:
    from lambdalab.simulation.result import Result


def simulate(
    file: Annotated[Path, typer.Argument(help="A scenario file.", show_default=False)],
    traffic: Traffic = 1,
    seed: Annotated[int, typer.Option(help="One seed gives one result.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print every summary column as JSON.")] = False,
) -> None:
    """Simulate a scenario and print its summary."""
    from lambdalab.simulation.result import json_of
    from lambdalab.simulation.simulate import simulate as run

    result = run(read_scenario(file, traffic), seed)
    print(json_of(result) if as_json else f"{_outcome(result)}\n\n{result}")


def _outcome(result: "Result") -> str:
    """What went worst in a run, in a sentence."""
    harms = {
        "failed": "failed",
        "unfinished": "were still waiting when the run stopped",
        "double_writes": "wrote twice",
    }
    found = [
        (totals[column], f"{printable(name)}: {part(totals[column], totals[unit], unit[:-1])} {happened}.")
        for unit, table in (("requests", result.totals()), ("executions", result.workflow_totals()))
        for name, totals in table.items()
        for column, happened in harms.items()
        if totals.get(column)
    ]
    if not found:
        return "No request failed in this run."
    return f"{max(found)[1]}\n`lambdalab report` says why, and what to change."
