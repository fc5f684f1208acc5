"""One run of a sweep: call the target and turn what it returns into plain rows. This is what a worker executes."""

import numbers
import sys
import traceback
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lambdalab.support.errors import InputError

Point = dict[str, Any]


class RunOutput(NamedTuple):
    """The rows of one run."""

    point: int
    replication: int
    rows: list[dict[str, Any]]
    labels: tuple[str, ...] = ()  # the columns that tell its rows apart
    simulated: bool = False


class RunFailure(NamedTuple):
    """A run that raised. It travels as text, since not every exception survives pickling."""

    point: int
    replication: int
    reason: str
    trace: str


def run(
    point: int, replication: int, seed: int, target: Any, parameters: Point, pass_seed: bool
) -> RunOutput | RunFailure:
    """Run a scenario or a function at one point. A failure is returned, so the rest of its batch is kept."""
    try:
        value = target
        if callable(target):
            value = target(**parameters, seed=seed) if pass_seed else target(**parameters)
            if is_scenario(value):
                from lambdalab.model.lint import warn_of_setup

                warn_of_setup(value)
        rows, labels, simulated = _rows(value, seed)
        for name in parameters.keys() & {name for row in rows for name in row}:
            echoes = [row.pop(name) for row in rows if name in row]
            if not all(echo is parameters[name] or np.array_equal(echo, parameters[name]) for echo in echoes):
                raise InputError(f"the output {name!r} has the name of a parameter; rename one of them")
        return RunOutput(point, replication, rows, tuple(name for name in labels if name not in parameters), simulated)
    except Exception as error:
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return RunFailure(point, replication, " ".join(reason.split()), traceback.format_exc())


def _rows(value: Any, seed: int) -> tuple[list[dict[str, Any]], tuple[str, ...], bool]:
    if isinstance(value, numbers.Number | np.bool_):
        return [{"value": value}], (), False
    if isinstance(value, Mapping) or _is(value, "pandas", "Series"):
        return [dict(value.items())], (), False
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return [value._asdict()], (), False
    if _is(value, "pandas", "DataFrame"):
        positional = value.index.names == [None] and value.index.dtype.kind == "i"
        frame = value.reset_index(drop=positional)
        measures = value.select_dtypes(["number", "bool"]).columns
        return frame.to_dict("records"), tuple(frame.columns.difference(measures, sort=False)), False
    if is_scenario(value):
        from lambdalab.simulation.simulate import simulate_variant

        value = simulate_variant(value, seed)
    if hasattr(value, "totals"):
        return _function_rows(value), ("function",), True
    raise InputError(
        f"the function returned {type(value).__name__}; "
        "return a number, a mapping, a Series, a DataFrame, a Scenario or a simulation's Result"
    )


def _function_rows(result: Any) -> list[dict[str, Any]]:
    """Each function's summary and the flows that enter by it. Every row also has the other parts' figures."""
    joined = any(tally.flows for tally in result.source_tallies.values()) or result.workflow_tallies
    flows = result.flow_totals() if joined else {}
    columns = next(iter(flows.values()), ())
    shared = {f"{name}.{key}": value for name, row in result.dependency_totals().items() for key, value in row.items()}
    named = [name for name in result.source_tallies if name not in result.tallies]
    totals = (result.source_totals() if named else {}) | (result.workflow_totals() if result.workflow_tallies else {})
    for name in (*named, *result.workflow_tallies):
        shared |= {f"{name}.{key}": value for key, value in totals[name].items()}
        shared |= {f"{name}.flow_{key}": value for key, value in flows.get(name, {}).items()}
    return [
        {
            "function": name,
            **totals,
            **{f"flow_{key}": flows.get(name, {}).get(key, np.nan) for key in columns},
            **shared,
        }
        for name, totals in result.totals().items()
    ]


def is_scenario(value: object) -> bool:
    """Whether a value is a `Scenario`."""
    return _is(value, "lambdalab.model.scenario", "Scenario")


def _is(value: object, module: str, name: str) -> bool:
    # A value cannot be of a class that was never imported, and a worker starts sooner without importing it.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
