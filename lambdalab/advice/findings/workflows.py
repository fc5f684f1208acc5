"""Findings about workflows."""

from collections.abc import Iterator

from lambdalab.model.function import function_of
from lambdalab.simulation.result import Result
from lambdalab.support.finding import Finding, level_of
from lambdalab.support.formats import counted, part


def failed_executions(result: Result) -> Iterator[Finding]:
    """One failed call can fail a whole execution. It is told under the function that failed the most, if any."""
    scenario, errors = result.scenario, result.workflow_errors()
    for name, totals in result.workflow_totals().items():
        if not totals["failed"]:
            continue
        called = [function_of(step.calls) for step in scenario.nodes[name].steps if step.calls in scenario.sources()]
        share, causes = totals["failed"] / totals["executions"], list(errors[name].items())[:3]
        yield Finding(
            max(called, key=lambda function: result.tallies[function].totals["failed"], default=name),
            "failed_executions",
            level_of(share),
            f"{counted(totals['failed'], 'execution')} of the workflow {name} failed",
            f"{part(totals['failed'], totals['executions'], 'execution')} failed, with "
            f"{', '.join(f'{error} ({count:,})' for error, count in causes)}.",
            "Give the Task that fails a Retry or a Catch for that error, unless the workflow is meant to fail.",
            "fan-out",
            {"workflow": name, "failed_executions": totals["failed"]},
            harm=share,
        )
