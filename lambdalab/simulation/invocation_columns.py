"""A run's recorded invocations, as NumPy columns. The findings read them, and `run_tables` makes a frame of them."""

import numpy as np

from lambdalab.aws.invocations import START_KINDS
from lambdalab.model.function import Function
from lambdalab.model.scenario import Scenario
from lambdalab.model.triggers import SQS, Sync
from lambdalab.simulation.period_metrics import Columns


def invocation_columns(scenario: Scenario, name: str, rows: Columns) -> Columns:
    """The engine's rows for one function, with what its log would show. Environments are numbered from 0."""
    function = scenario.functions[name]
    has_new_id = np.array([_has_new_id_each_try(scenario.nodes[source]) for source in scenario.sources_of(name)])
    no_init = np.isin(rows["start_kind"], [START_KINDS.index("warm"), START_KINDS.index("reset")])
    return rows | {
        "environment": np.unique(rows["environment"], return_inverse=True)[1],
        "init_ms": np.where(no_init, np.nan, rows["init_s"] * 1000),
        "duration_ms": rows["duration_s"] * 1000,
        "memory_mb": function.memory_mb,
        "memory_used_mb": _memory_used_mb(function, rows["calls_since_reset"]),
        "id_suffix": np.where(has_new_id[rows["source"]], rows["attempt"], 1),
    }


def version_labels(function: Function) -> list[str]:
    published = function.provisioned or function.snapstart or function.qualifier not in (None, "$LATEST")
    return [str(number + 1) if published else "$LATEST" for number in range(len(function.deploy_at_s) + 1)]


def _memory_used_mb(function: Function, calls: np.ndarray) -> np.ndarray | float:
    if function.memory_used_mb is None and not function.memory_leak_mb:
        return np.nan
    return np.minimum(function.memory_mb, np.ceil((function.memory_used_mb or 0) + function.memory_leak_mb * calls))


def _has_new_id_each_try(source: Function) -> bool:
    """A caller's retry and a message's next receive get a new request id; Lambda's own retries keep theirs."""
    return isinstance(source.trigger, Sync | SQS)
