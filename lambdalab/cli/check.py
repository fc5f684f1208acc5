"""`lambdalab check`: fail the change that would cause the outage."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lambdalab.cli.options import (
    Force,
    Parameters,
    PatchedTemplate,
    PatchFile,
    PricesFile,
    Traffic,
    Verbose,
    parameter_values,
)
from lambdalab.io.output import PATCH_MARK, SARIF_MARK, check_output, write_output
from lambdalab.support.errors import InputError


class FailOn(StrEnum):
    """The mildest level of finding that fails a check."""

    problem = "problem"
    warning = "warning"


def check(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="SAM or CloudFormation templates, cdk.out, or a Terraform folder, file or plan: together they are one "
            "application. Or a scenario, FILE.toml.",
            metavar="FILE...",
        ),
    ],
    base: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="OLD", help="The same before the change, once for each file. Only what is new then fails."
        ),
    ] = None,
    fail_on: Annotated[FailOn, typer.Option(help="Exit with 1 at a finding of this level.")] = FailOn.problem,
    accept: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file of accepted findings, each with its reason.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of the summary.")] = False,
    verbose: Verbose = False,
    sarif: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the findings as SARIF.")] = None,
    patch: PatchFile = None,
    template: PatchedTemplate = None,
    force: Force = False,
    traffic: Traffic = 1,
    parameter: Parameters = None,
    prices: PricesFile = None,
    seed: Annotated[int, typer.Option(help="For a scenario: the seed of the run.")] = 0,
) -> None:
    """Find the settings that will hurt, each with its line and its fix."""
    import lambdalab as ll
    from lambdalab.patching.placing import templates_of
    from lambdalab.scenario_file.load_save import input_files, is_scenario_file

    templates = [file for file in files if not is_scenario_file(file)]
    sources: list[Path | list[Path]] = [templates] if templates else []
    sources += [file for file in files if is_scenario_file(file)]
    if len(sources) > 1 and (base or as_json or sarif or patch):
        raise InputError("--base, --json, --sarif and --patch apply to one application; check each scenario by itself")
    old = base[0] if base and len(base) == 1 else base or None
    if sarif:
        check_output(sarif, [*input_files(*files, *base or ()), prices, accept], force, SARIF_MARK)
    if patch:
        check_output(patch, [*input_files(*files, *base or (), *template or ()), prices], force, PATCH_MARK)
        templates_of(template or sources[0])
    price_list = ll.load_prices(prices) if prices else None
    failed = False
    for source in sources:
        found = ll.check(
            source,
            old,
            parameters=parameter_values(parameter),
            prices=price_list,
            seed=seed,
            traffic=traffic,
            accept=accept,
        )
        if sarif:
            check_output(sarif, found.files, force, SARIF_MARK)
            write_output(sarif, json.dumps(found.to_sarif(), indent=2) + "\n")
        print(json.dumps(found.to_dict(), indent=2, allow_nan=False) if as_json else found.text(verbose))
        if patch:
            check_output(patch, found.files, force, PATCH_MARK)
            made = ll.patch(template or source, found.set, parameters=parameter_values(parameter))
            print(f"\n{made.save(patch, force=force)}", file=sys.stderr)
        failed |= found.fails(fail_on.value)
    raise typer.Exit(int(failed))
