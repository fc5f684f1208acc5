"""Run a scenario, or any function, at every point of a grid."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from lambdalab.simulation.replications import seeds_of
from lambdalab.simulation.sweep_run import Point, RunFailure, RunOutput, is_scenario, run
from lambdalab.simulation.sweep_table import tabulate
from lambdalab.simulation.workers import check_jobs, run_all
from lambdalab.support import checks
from lambdalab.support.errors import InputError
from lambdalab.support.progress import kept_moving, progress

if TYPE_CHECKING:
    from lambdalab.model.scenario import Scenario

MAX_RUNS = 250_000  # points times replications
LONG_RUN_REQUESTS = 300_000  # for each function

Grid = Mapping[Any, Iterable[Any]] | Iterable[Mapping[str, Any]]


class SweepError(RuntimeError):
    """A point of a sweep failed. The message names it, and `finished` is the table of the points already done.

    Examples
    --------
    >>> import lambdalab as ll
    >>> try:
    ...     ll.sweep(lambda x: 1 / x, {"x": [2, 1, 0]})
    ... except ll.SweepError as error:
    ...     print(error, error.finished["value"].tolist())
    at x=0: ZeroDivisionError: division by zero [0.5, 1.0]
    """

    finished: pd.DataFrame


def sweep(
    target: "Scenario | Callable[..., Any]",
    grid: Grid,
    replications: int = 1,
    seed: int = 0,
    jobs: int | None = None,
    raw: bool = False,
) -> pd.DataFrame:
    """Run a scenario, or any function, at every point of a grid.

    Parameters
    ----------
    target
        A `Scenario`, changed at each point as by its `replace`; every point is checked before any runs. Or a
        function, called with the point's names as keywords, and with `seed` if it has that parameter. It may return a
        number (the column `value`), a mapping, a named tuple, a Series, a DataFrame, a `Scenario` to be simulated or
        a simulation's `Result`. A DataFrame's rows are matched across replications by its index and its text columns.
    grid
        A mapping of names to values, of which every combination runs; or a list of mappings, one for each point.
        The names in a tuple change together. For a scenario, the name ``"traffic"`` takes multiples of its traffic.
    replications
        Runs at each point. Points times replications may be at most 250,000.
    seed
        The first replication's seed. Each replication has the same seed at every point, so points are compared on
        common random numbers, and no result depends on `jobs` or the backend.
    jobs
        Workers; -1 is one for each core. By default short sweeps stay in this process and long ones spread
        over every core. Inside `joblib.parallel_config(backend="dask")` the sweep runs on the cluster.
    raw
        Give a row for each replication, with its `replication` and `seed`, in place of means.

    Returns
    -------
    pandas.DataFrame
        A row for each point, and for each `function` of a scenario: the parameters, then each output's mean, with
        the mean's 95% interval (Student's t) in `<output>_low` and `<output>_high`; NaN with one replication.
        An application adds `flow_<column>` on the rows of its entries, and `<name>.<column>` on every row for each
        dependency and workflow.
        A replication in which an output is missing, such as a latency where nothing succeeded, is left out of its mean.

    Raises
    ------
    SweepError
        If a run fails. This, and the `KeyboardInterrupt` of Ctrl-C, hold the points already done in `finished`.

    Examples
    --------
    >>> import lambdalab as ll
    >>> ll.sweep(lambda rate_per_s, duration_s: rate_per_s * duration_s, {"rate_per_s": [10, 40], "duration_s": [0.5]})
       rate_per_s  duration_s  value  value_low  value_high
    0          10         0.5    5.0        NaN         NaN
    1          40         0.5   20.0        NaN         NaN
    """
    checks.whole(1, replications=replications)
    checks.whole(0, seed=seed)
    check_jobs(jobs)
    replications = int(replications)
    points = expand(grid, replications)
    seeds = seeds_of(seed, range(replications))
    if replications > 1 and any("seed" in point for point in points):
        raise InputError("the grid sets seed, so every replication would be the same; use one or the other")
    targets = _targets(target, points)
    takes_seed = callable(target) and _takes_seed(target)
    tasks = (
        partial(run, index, replication, point.get("seed", each), at_point, point, takes_seed and "seed" not in point)
        for index, (point, at_point) in enumerate(zip(points, targets, strict=True))
        for replication, each in enumerate(seeds)
    )
    outputs: list[RunOutput] = []

    def receive(output: RunOutput | RunFailure) -> None:
        if isinstance(output, RunFailure):
            which = f" with seed {seeds[output.replication]}" if replications > 1 else ""
            error = SweepError(f"at {describe(points[output.point])}{which}: {output.reason}")
            error.add_note(output.trace)
            raise error
        outputs.append(output)
        bar.update()

    try:
        with kept_moving(progress(len(points) * replications, "Sweeping", "run")) as bar:
            run_all(tasks, jobs, receive, compiled=_are_long(targets))
    except (SweepError, KeyboardInterrupt) as stop:
        _keep(stop, tabulate(points, seeds, outputs, raw))
        raise
    except Exception as cause:  # a worker died, or a task could not be sent to one
        done = {output[:2] for output in outputs}
        first = next((i for i in range(len(points)) for r in range(replications) if (i, r) not in done), -1)
        error = SweepError(f"the workers failed at or after {describe(points[first])}: {' '.join(str(cause).split())}")
        _keep(error, tabulate(points, seeds, outputs, raw))
        raise error from cause
    return tabulate(points, seeds, outputs, raw)


def _are_long(targets: list[Any]) -> bool:
    """Whether these are scenarios whose runs dwarf the Python that sets them up."""
    if not is_scenario(targets[0]):
        return False
    sample = targets[:: max(1, len(targets) // 20)]
    requests = [one.traffic.expected_requests(each.horizon_s) for each in sample for one in each.functions.values()]
    return sum(requests) / len(requests) >= LONG_RUN_REQUESTS


def _keep(stop: Any, finished: pd.DataFrame) -> None:
    stop.finished = finished
    stop.add_note(f"The {len(finished):,} finished rows are in this exception's `finished`: sys.last_value.finished")


def _takes_seed(function: Callable[..., Any]) -> bool:
    try:
        return "seed" in inspect.signature(function).parameters
    except ValueError:  # some built-in functions have no signature
        return False


def _targets(target: Any, points: list[Point]) -> list[Any]:
    """What runs at each point: the function itself, or a checked copy of the scenario."""
    if callable(target):
        return [target] * len(points)
    if not is_scenario(target):
        raise InputError(f"cannot sweep a {type(target).__name__}; give a Scenario (see load_scenario) or a function")
    scenarios = []
    for point in points:
        try:
            scenarios.append(_changed(target, point))
        except InputError as error:
            raise InputError(f"at {describe(point)}: {error}") from None
    from lambdalab.engine import warm_up
    from lambdalab.model.lint import warn_of_setup

    warn_of_setup(*scenarios)
    warm_up()  # once, here: workers then load the kernel from disk
    return scenarios


def _changed(scenario: "Scenario", point: Point) -> "Scenario":
    """The scenario at a point. A number for `traffic`, or for a function's, multiplies what the other settings give."""
    from lambdalab.model.changes import is_multiple

    multiples = {
        path: value
        for path, value in point.items()
        if is_multiple(str(path), value) and not str(path).startswith("changes.")
    }
    changed = scenario.replace({path: value for path, value in point.items() if path not in multiples})
    for path, multiple in multiples.items():
        checks.within(0, 1e9, **{path: multiple})
        changed = changed.scaled(multiple, path.removeprefix("functions.").rpartition(".")[0] or None)
    return changed


def expand(grid: Grid, replications: int) -> list[Point]:
    """Every point of a grid, the last name changing fastest. Too many are refused before any is built."""
    if isinstance(grid, Mapping):
        axes = [_axis(name, values) for name, values in grid.items()]
        check_size(math.prod(map(len, axes)), replications)
        return [dict(itertools.chain(*parts)) for parts in itertools.product(*axes)]
    points = _listed(grid, "grid")
    if not all(isinstance(point, Mapping) for point in points):
        raise InputError(
            "grid: give a mapping of names to values, such as {'api.provisioned': [0, 5]}, or a list of points"
        )
    check_size(len(points), replications)
    return [dict(point) for point in points]


def _axis(name: Any, values: Any) -> list[list[tuple[str, Any]]]:
    """The settings at each step along one name of a grid, or along a tuple of names that change together."""
    listed = _listed(values, name)
    if not isinstance(name, tuple):
        return [[(name, value)] for value in listed]
    if not all(isinstance(value, tuple | list) and len(value) == len(name) for value in listed):
        raise InputError(
            f"{name}: names in a tuple change together, so give each value as a tuple of {len(name)}; "
            f"for one setting, write its path with dots, as in {'.'.join(map(str, name))!r}"
        )
    return [list(zip(name, value, strict=True)) for value in listed]


def check_size(points: int, replications: int = 1) -> None:
    """Refuse a sweep of more than `MAX_RUNS` runs."""
    if points * replications > MAX_RUNS:
        raise InputError(
            f"{points:,} points × {replications:,} replications pass the limit of {MAX_RUNS:,} runs in a sweep; "
            "use a coarser grid or fewer replications"
        )


def describe(point: Point) -> str:
    """A point on one line, for messages."""
    return " ".join(", ".join(f"{name}={value}" for name, value in point.items()).split())


def _listed(values: Any, name: str) -> list[Any]:
    # Text, mappings and the package's models can be iterated, but each is one value.
    if isinstance(values, str | bytes | Mapping) or hasattr(values, "model_dump") or not isinstance(values, Iterable):
        raise InputError(f"{name}: give a list of values, not one {type(values).__name__}; put a single value in [ ]")
    listed = list(itertools.islice(values, MAX_RUNS + 1))
    if not listed:
        raise InputError(f"{name}: has no values; give at least one")
    if len(listed) > MAX_RUNS:
        raise InputError(f"{name}: its values pass the limit of {MAX_RUNS:,} runs in a sweep; use a coarser grid")
    return listed
