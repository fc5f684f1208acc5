"""The invocations table as plain arrays, which stay quick to query across hundreds of functions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lambdalab.aws.invocations import COLD_KINDS, OUTCOMES, START_KINDS
from lambdalab.aws.limits import INIT_CAP_S

if TYPE_CHECKING:
    import pandas as pd

FATAL = ("timeout", "crash", "out_of_memory")
CUT_OFF_MS = 990 * INIT_CAP_S  # an init that failed after this long was stopped by the cap
FULL_SHARE = 0.98  # of the memory size: an environment that uses this much has none left


@dataclass(frozen=True)
class Calls:
    """Invocations in order of start. Text columns are codes, -1 where unknown."""

    table: Any  # the log's DataFrame, to which `row` leads back. None for a simulation, which needs no pandas
    labels: Mapping[str, Sequence[str]]  # what the codes of `function` and `version` stand for
    row: np.ndarray
    function: np.ndarray
    version: np.ndarray
    environment: np.ndarray
    request_id: np.ndarray
    start_kind: np.ndarray
    outcome: np.ndarray
    provisioned: np.ndarray
    on_demand: np.ndarray  # a call that is neither could be either
    errors_hidden: np.ndarray  # it seems a success, but its log could not have told of an exception
    edge: np.ndarray
    free_restore: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    init_ms: np.ndarray
    duration_ms: np.ndarray
    billed_ms: np.ndarray
    memory_mb: np.ndarray
    memory_used_mb: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame) -> Calls:
        from lambdalab.io.tables import INVOCATION_COLUMNS, INVOCATION_FLAGS

        shared = table[list(INVOCATION_COLUMNS)]  # a simulation's table has further columns
        arrays = {name: column.cat.codes.to_numpy() for name, column in shared.select_dtypes("category").items()}
        arrays |= {name: column.to_numpy() for name, column in shared.select_dtypes("float64").items()}
        arrays["request_id"] = table["request_id"].factorize()[0]
        arrays["provisioned"] = table["provisioned"].to_numpy(bool, na_value=False)
        arrays["on_demand"] = ~table["provisioned"].to_numpy(bool, na_value=True)
        for flag in INVOCATION_FLAGS:
            arrays[flag] = table[flag].to_numpy(bool, na_value=False) if flag in table else np.zeros(len(table), bool)
        labels = {name: table[name].cat.categories for name in ("function", "version")}
        return cls(table, labels, np.arange(len(table)), **arrays)[np.argsort(arrays["start_s"], kind="stable")]

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: np.ndarray | slice) -> Calls:
        arrays: dict[str, Any] = {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})

    def started(self, *kinds: str) -> np.ndarray:
        return np.array([kind in kinds for kind in (*START_KINDS, None)])[self.start_kind]

    def ended(self, *outcomes: str) -> np.ndarray:
        return np.array([outcome in outcomes for outcome in (*OUTCOMES, None)])[self.outcome]

    @property
    def failed(self) -> np.ndarray:
        return self.ended("error", *FATAL)

    @property
    def full(self) -> np.ndarray:
        return self.memory_used_mb >= FULL_SHARE * self.memory_mb

    @property
    def ran_init_again(self) -> np.ndarray:
        """Those whose duration includes an init."""
        return self.started("reset", "init_retried")

    @property
    def waited_ms(self) -> np.ndarray:
        """By the caller: the duration, and a cold start's init."""
        return self.duration_ms + np.nan_to_num(self.init_ms) * self.started(*COLD_KINDS)

    def by(self, column: str) -> Iterator[tuple[str | None, Calls]]:
        """The calls of each function or version, with its name."""
        names = self.labels[column]
        for rows in groups(getattr(self, column)):
            code = getattr(self, column)[rows[0]]
            yield str(names[code]) if code >= 0 else None, self if len(rows) == len(self) else self[rows]


def groups(codes: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct code, in their first order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(codes) else []


def quantile(values: np.ndarray, share: float) -> float:
    """Of the values that are known; NaN if none is."""
    known = values[~np.isnan(values)]
    return float(np.quantile(known, share)) if len(known) else np.nan
