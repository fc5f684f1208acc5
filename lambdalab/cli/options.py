"""Options that several commands share."""

import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lambdalab.support.errors import InputError

if TYPE_CHECKING:
    from lambdalab.model.scenario import Scenario

Timeout = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]SECONDS", help="The timeout. A log shows it only if a call timed out."),
]
Architecture = Annotated[
    list[str] | None, typer.Option(metavar="[NAME=]ARCH", help="x86_64 (assumed) or arm64. A log does not show it.")
]
Provisioned = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]COUNT", help="Provisioned concurrency. A log shows only what was used."),
]
PricesFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Your own prices in TOML, or AWS's Price List files.")
]
RestOfDay = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]idle|same", help="What the hours that the exports do not cover were like."),
]
TemplateFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A template that gives the logged functions' settings.")
]
Parameters = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="A value for one of the template's parameters or variables; repeat it."),
]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Read from this time, as in 2027-01-04T13:00 (UTC); or for so long, as in 2h."),
]
Until = Annotated[
    str | None, typer.Option(metavar="TIME", help="Read up to this time, or to so long before the exports end.")
]
Force = Annotated[
    bool, typer.Option("--force", help="Let the output replace a file of yours. An input is never replaced.")
]
PatchFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the plan as a diff of the template, for git apply.")
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Also print the figures and the assumptions.")]
PatchedTemplate = Annotated[
    list[Path] | None,
    typer.Option(
        "--template",
        metavar="SOURCE",
        help="The source that --patch changes, if the scenario rests on a collected stack.",
    ),
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]


def _with_units(units: dict[str, float], example: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        text = str(text).strip().lower()
        unit = next((unit for unit in units if text.endswith(unit)), "")
        try:
            value = float(text.removesuffix(unit)) / units.get(unit, 1)
        except ValueError:
            value = math.nan
        if not 0 < value < math.inf:
            raise typer.BadParameter(f"write {example}, not {text!r}")
        return value

    return parse


parse_seconds = _with_units({"ms": 1000, "s": 1}, "a time above 0, such as 0.5 or 500ms")
Traffic = Annotated[
    float,
    typer.Option(
        metavar="TIMES",
        parser=_with_units({"x": 1}, "a multiple above 0, such as 10"),
        help="Multiplies every function's traffic.",
    ),
]


def read_scenario(file: Path, traffic: float = 1) -> "Scenario":
    """A log or a template is the likeliest wrong file."""
    from lambdalab.scenario_file.load_save import load_scenario

    try:
        scenario = load_scenario(file)
    except InputError as error:
        if file.suffix.lower() == ".toml" or not file.exists():
            raise
        template = file.is_dir() or file.suffix.lower() in (".yaml", ".yml", ".tf")
        first = (
            "a template, first run: lambdalab import TEMPLATE" if template else "a log, first run: lambdalab fit LOG"
        )
        raise InputError(f"{error}. If it is {first} -o scenario.toml") from None
    if traffic == 1:
        return scenario
    from lambdalab.advice.assessment import at_traffic

    if scenario.ordinary() is not scenario:
        print("warning: --traffic leaves out the incidents under [[changes]]", file=sys.stderr)
    return at_traffic(scenario, traffic)


def parameter_values(options: list[str] | None) -> dict[str, str]:
    if not all("=" in option for option in options or ()):
        raise InputError("--parameter: write NAME=VALUE")
    return {name: value for name, _, value in (option.partition("=") for option in options or ())}


def by_function(options: list[str] | None) -> dict[str, Any] | None:
    """The values of a repeated `[NAME=]VALUE` option."""
    if not options:
        return None
    named = [re.fullmatch(r"(?s)(?:([^={#]*)=)?(.*)", option) for option in options]  # a table or a link may hold =
    return {found[1] or "*": found[2] for found in named if found}


def parse_share(option: str, text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f"{option} {text}: write a share, such as 0.001 or 0.1%") from None
