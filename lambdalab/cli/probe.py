"""`lambdalab probe`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from lambdalab.aws import limits
from lambdalab.cli.options import Verbose
from lambdalab.local.environment import DEFAULT_MEMORY_MB
from lambdalab.support.errors import InputError


def probe(
    handler: Annotated[str, typer.Argument(metavar="MODULE.HANDLER", help="Such as app.handler or src/app.handler.")],
    event: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A JSON event; repeat it for several.  [default: {}]")
    ] = None,
    folder: Annotated[
        Path, typer.Option(metavar="DIR", help="The root of the function's code, as CodeUri gives it.")
    ] = Path("."),
    python: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="The Python or virtual environment with the handler's packages.  [default: lambdalab's]",
        ),
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="PATH", help="The Node.js that runs a JavaScript handler.  [default: node]")
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable for the handler; repeat it for several.")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="A field of the response or a log line that may outlast a call."),
    ] = None,
    timeout_s: Annotated[float, typer.Option(help="The function's timeout.")] = limits.DEFAULT_TIMEOUT_S,
    memory_mb: Annotated[int, typer.Option(help="The function's memory.")] = DEFAULT_MEMORY_MB,
    tmp_mb: Annotated[int, typer.Option(help="The function's ephemeral storage.")] = limits.MIN_TMP_MB,
    init_cap_s: Annotated[float, typer.Option(help="The time that init is allowed.")] = limits.INIT_CAP_S,
    mock: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL", help="A mock on loopback that the handler may call, or its port; repeat it for several."
        ),
    ] = None,
    allow_network: Annotated[
        bool, typer.Option("--allow-network", help="Let the handler connect anywhere. It is called many times.")
    ] = False,
    allow_programs: Annotated[
        bool, typer.Option("--allow-programs", help="Run programs and native code even if they cannot be confined.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    verbose: Verbose = False,
) -> None:
    """Run a Python or Node.js handler cold and warm, and report reuse bugs. Exits 1 if there are findings."""
    from lambdalab.local.probing.run import probe as run

    result = run(
        handler,
        *map(_read_event, event or ()),
        folder=folder,
        python=python,
        node=node,
        timeout_s=timeout_s,
        memory_mb=memory_mb,
        tmp_mb=tmp_mb,
        init_cap_s=init_cap_s,
        env=dict(map(_split_variable, env or ())),
        mock=mock or (),
        allow_network=allow_network,
        allow_programs=allow_programs,
        ignore=ignore or (),
    )
    print(json.dumps(result.to_dict(), indent=2) if as_json else result.text(verbose))
    raise typer.Exit(1 if result.findings else 0)


def _read_event(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}); give one event to a file") from None


def _split_variable(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not name or not equals:
        raise InputError(f"--env {setting}: write NAME=VALUE")
    return name, value
