"""`lambdalab headroom`."""

from pathlib import Path
from typing import Annotated

import typer

from lambdalab.cli.options import Traffic, parse_seconds, parse_share, read_scenario


def headroom(
    file: Annotated[Path, typer.Argument(help="A scenario file, with today's traffic.", metavar="FILE")],
    p99: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", parser=parse_seconds, help="The longest that 99% of requests may take: 0.5 or 500ms."
        ),
    ] = None,
    failed: Annotated[
        str, typer.Option(metavar="SHARE", help="The largest share of requests that load may fail: 0.001 or 0.1%.")
    ] = "0.001",
    end_to_end: Annotated[
        bool, typer.Option("--end-to-end", help="Hold an API's p99 to the end of all that a request causes.")
    ] = False,
    traffic: Traffic = 1,
    seed: Annotated[int, typer.Option(help="One seed gives one answer.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
) -> None:
    """Find how far the traffic can be multiplied, and what breaks first."""
    import json

    from lambdalab.advice.headroom import headroom as search

    found = search(read_scenario(file), p99, parse_share("--failed", failed), end_to_end, seed, traffic)
    print(json.dumps(found.to_dict(), indent=2) if as_json else found)
    if found.bottleneck and not found.needs and not as_json:
        print(f"\nFor the settings that let it take more, run `lambdalab check {file} --traffic TIMES`.")
