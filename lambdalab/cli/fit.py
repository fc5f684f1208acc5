"""`lambdalab fit`: from logs to a scenario file."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from lambdalab.cli.options import (
    Architecture,
    Force,
    Parameters,
    Provisioned,
    RestOfDay,
    Since,
    TemplateFile,
    Timeout,
    Until,
    by_function,
    parameter_values,
)
from lambdalab.io.output import check_output
from lambdalab.support.errors import InputError


def fit(
    logs: Annotated[
        list[str],
        typer.Argument(help="Exported logs or metrics: files, folders, or - for standard input.", metavar="LOGS..."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The scenario file to write.")],
    force: Force = False,
    timeout: Timeout = None,
    architecture: Architecture = None,
    reserved: Annotated[list[str] | None, typer.Option(metavar="[NAME=]COUNT", help="Reserved concurrency.")] = None,
    provisioned: Provisioned = None,
    trigger: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]KIND",
            help='sync, async, sqs or stream; or with its settings, as in {kind="sqs", batch_size=5}.',
        ),
    ] = None,
    cpu_share: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]SHARE",
            help="The share of the duration spent computing, 0 to 1; or a Power Tuning result or link.",
        ),
    ] = None,
    per_record: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]SECONDS", help="What each record of a batch takes.")
    ] = None,
    rest_of_day: RestOfDay = None,
    account_concurrency: Annotated[int | None, typer.Option(metavar="COUNT", help="The account's limit.")] = None,
    template: TemplateFile = None,
    parameter: Parameters = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Turn logs into a scenario file, and test it against them.

    A setting with NAME= holds for that function; repeat the option for others. Without NAME= it holds for the rest.
    """
    check_output(output, [*logs, template], force)

    import lambdalab as ll

    found = ll.explain_fit(
        *logs,
        timeout_s=by_function(timeout),
        architecture=by_function(architecture),
        reserved=by_function(reserved),
        provisioned=by_function(provisioned),
        trigger={name: _trigger(text) for name, text in (by_function(trigger) or {}).items()},
        cpu_share=by_function(cpu_share),
        per_record_s=by_function(per_record),
        rest_of_day=by_function(rest_of_day),
        account_concurrency=account_concurrency,
        template=template,
        parameters=parameter_values(parameter),
        since=since,
        until=until,
    )
    found.save(output, force=force)
    print(found.summary(output))


def _trigger(text: str) -> Any:
    """A kind of trigger, or a whole one as a scenario file has it."""
    try:
        return tomllib.loads(f"trigger = {text}")["trigger"] if text.startswith("{") else text
    except tomllib.TOMLDecodeError:
        raise InputError(f"""--trigger {text}: write it in quotes, as in '{{kind="sqs", batch_size=5}}'""") from None
