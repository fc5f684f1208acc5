"""`lambdalab report`: what is wrong, what to change and what it costs."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from lambdalab.cli.options import (
    Architecture,
    Force,
    Parameters,
    PricesFile,
    Provisioned,
    RestOfDay,
    Since,
    TemplateFile,
    Timeout,
    Traffic,
    Until,
    Verbose,
    by_function,
    parameter_values,
)
from lambdalab.io.output import PAGE_MARK, check_output


def report(
    sources: Annotated[
        list[str],
        typer.Argument(
            help="Exported logs or metrics: files, folders, or - for standard input. "
            "NAME=FILE names a file's function. Or one scenario, FILE.toml.",
            metavar="SOURCES...",
        ),
    ],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report to this HTML page.")] = None,
    force: Force = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of the summary.")] = False,
    verbose: Verbose = False,
    timeout: Timeout = None,
    architecture: Architecture = None,
    provisioned: Provisioned = None,
    rest_of_day: RestOfDay = None,
    template: TemplateFile = None,
    parameter: Parameters = None,
    since: Since = None,
    until: Until = None,
    prices: PricesFile = None,
    seed: Annotated[int | None, typer.Option(help="For a scenario: the seed of the run.")] = None,
    traffic: Traffic = 1,
) -> None:
    """Findings, dashboard and bill, from logs or a scenario.

    A setting with NAME= holds for that function; repeat the option for others. Without NAME= it holds for the rest.
    """
    import lambdalab as ll
    from lambdalab.scenario_file.load_save import input_files

    if output:
        check_output(output, [*input_files(*sources), template, prices], force, PAGE_MARK)
    found = ll.diagnose(
        *sources,
        timeout_s=by_function(timeout),
        architecture=by_function(architecture),
        provisioned=by_function(provisioned),
        rest_of_day=by_function(rest_of_day),
        template=template,
        parameters=parameter_values(parameter),
        since=since,
        until=until,
        prices=ll.load_prices(prices) if prices else None,
        seed=seed,
        traffic=traffic,
    )
    if output:
        found.save(output, force=force)
    print(json.dumps(found.to_dict(), indent=2, allow_nan=False) if as_json else found.text(verbose))
    if output:
        print(f"\nWrote {output}.", file=sys.stderr)
