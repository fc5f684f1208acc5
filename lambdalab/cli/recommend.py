"""`lambdalab recommend`: the cheapest settings that keep today's latency, or that meet a target."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from lambdalab.cli.options import (
    Force,
    PatchedTemplate,
    PatchFile,
    PricesFile,
    Scheduler,
    Traffic,
    Verbose,
    parse_seconds,
    parse_share,
    read_scenario,
)
from lambdalab.io.output import PATCH_MARK, check_output
from lambdalab.support.errors import InputError


def _refuse_p95(value: str | None) -> None:
    if value is not None:
        raise InputError(f"--p95: the target is the 99th percentile; --p99 {value} is stricter, so it meets yours too")


def recommend(
    file: Annotated[Path, typer.Argument(help="A scenario file, with today's settings.", metavar="FILE")],
    p99: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            parser=parse_seconds,
            help="The longest that 99% of requests may take: 0.5 or 500ms. By default, 5% more than today.",
        ),
    ] = None,
    throttles: Annotated[
        str, typer.Option(metavar="SHARE", help="The largest share that may be throttled: 0.001 or 0.1%.")
    ] = "0.001",
    traffic: Traffic = 1,
    function: Annotated[str | None, typer.Option(metavar="NAME", help="Size only this function.")] = None,
    cpu_share: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="The share of the duration spent computing. Unknown: memory is left alone."),
    ] = None,
    memory_used: Annotated[
        float | None, typer.Option(metavar="MB", help="Max Memory Used. Unknown: memory is never lowered.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", parser=parse_seconds, help="The function's timeout. Unknown: it is never made slower."
        ),
    ] = None,
    prices: PricesFile = None,
    seed: Annotated[int, typer.Option(help="One seed gives one answer.")] = 0,
    scheduler: Scheduler = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
    verbose: Verbose = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the recommended scenario here.")
    ] = None,
    patch: PatchFile = None,
    template: PatchedTemplate = None,
    force: Force = False,
    p95: Annotated[str | None, typer.Option(hidden=True, is_eager=True, callback=_refuse_p95)] = None,
) -> None:
    """Find the cheapest settings that are no slower than today, or that meet your targets."""
    import json

    import lambdalab as ll
    from lambdalab.patching.placing import templates_of
    from lambdalab.scenario_file.load_save import input_files
    from lambdalab.simulation.workers import cluster

    scenario = read_scenario(file)
    if output:
        check_output(output, [*input_files(file), prices], force)
    if patch:
        check_output(patch, [*input_files(file, *template or ()), prices], force, PATCH_MARK)
        templates_of(template or file)  # before the search, which is slow
    with cluster(scheduler):
        advice = ll.recommend(
            scenario,
            p99,
            throttle_share=parse_share("--throttles", throttles),
            traffic=traffic,
            function=function,
            cpu_share=None if cpu_share is None else parse_share("--cpu-share", cpu_share),
            memory_used_mb=memory_used,
            timeout_s=timeout,
            prices=ll.load_prices(prices) if prices else None,
            seed=seed,
        )
    if output and advice.scenario is not None:
        ll.save_scenario(advice.scenario, output, force=force)
    print(json.dumps(advice.to_dict(), indent=2) if as_json else advice.text(verbose))
    if output and advice.scenario is not None:
        print(f"\nWrote {output}.", file=sys.stderr)
    if patch:
        print(f"\n{ll.patch(template or file, advice.set).save(patch, force=force)}", file=sys.stderr)
    if output and advice.scenario is None:
        print(f"No setting meets the targets, so {output} was not written.", file=sys.stderr)
        raise typer.Exit(1)
