"""`lambdalab import`: from a template to a scenario file."""

from pathlib import Path
from typing import Annotated

import typer

from lambdalab.cli.fit import fit
from lambdalab.cli.options import Force, Parameters, parameter_values
from lambdalab.io.output import check_output, write_output


def import_template(
    template: Annotated[
        Path,
        typer.Argument(help="SAM, CloudFormation, cdk.out, or a Terraform folder, file or plan.", metavar="TEMPLATE"),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The scenario file to write.")],
    logs: Annotated[
        list[str] | None, typer.Argument(help="Exported logs or metrics to fit, as for fit.", metavar="[LOGS...]")
    ] = None,
    force: Force = False,
    parameter: Parameters = None,
) -> None:
    """Write a scenario that points at a template, and holds only what that cannot say."""
    if logs:
        fit(logs, output, force, template=template, parameter=parameter)
        return
    check_output(output, [template], force)

    from lambdalab.scenario_file.importing import imported
    from lambdalab.templates.reading import read_template

    parameters = parameter_values(parameter)
    write_output(output, imported(read_template(template, parameters), parameters, output.parent))
    print(f"Wrote {output}. A template has no traffic and no durations, so fill those in where its comments ask.")
    print(f"Then run `lambdalab check {output}`.")
