"""What has been read from the files so far: slim columns of log events, metric series, and notes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lambdalab.io.times import REMEDY, machine_times, spelled_times
from lambdalab.logs import scanner
from lambdalab.logs.buffers import ColumnBuffer, StringBuffer, buffers_of
from lambdalab.logs.dialects import Rewrite
from lambdalab.logs.events import EventBatch, LogEvent
from lambdalab.logs.streams import LogStreams
from lambdalab.support.errors import InputError

COMPILE_FROM_BYTES = 2_000_000  # about where Numba's start-up pays for itself
EXAMPLES = 3
_QUERY_PAGE_ROWS, _OLD_QUERY_ROWS = 10_000, 1_000
_FAILURES = [LogEvent.FAILURE, LogEvent.UNNAMED_FAILURE]


@dataclass
class QueryPages:
    """The pages of one Logs Insights query's results, which may lie in several files."""

    file_name: str
    matched: float
    rows: dict[int | None, int] = field(default_factory=dict)  # of each page, by a hash of its first


class MetricSeries(NamedTuple):
    """One statistic of one metric. `points` are its values by Unix time, and `period_s` is NaN unless it is stated."""

    function: str
    metric: str
    statistic: str
    period_s: float
    points: pd.Series
    spacing_s: int = 0  # of the datapoints of its whole file, if that has several series with no stated period


class Collector:
    """Collects every file's events. `reports` become rows of the table, and the `others` tell more about those rows.

    Each has an `order`: its time where the file gives fractions of a second, else a negative rank.
    """

    def __init__(self) -> None:
        self.streams = LogStreams()
        self.reports, self.others, self.request_ids = ColumnBuffer(), ColumnBuffer(), StringBuffer()
        self.series: list[MetricSeries] = []
        self.notes: dict[str, None] = {}
        self.unreadable = self.quoted = self.bytes_read = self._ranked = 0
        self.examples: list[str] = []
        self.queries: dict[object, QueryPages] = {}
        self.zoneless_metrics = False
        self.empty_series: set[tuple[str, str]] = set()  # names and metrics that were read, and had no datapoint
        self.windows: dict[str, tuple[tuple[float, float], ...]] = {}  # by function, of a log that is a sample
        self.begin_file(None, "", None)

    @property
    def compiled(self) -> bool:
        return self.bytes_read >= COMPILE_FROM_BYTES

    def begin_file(self, path: Path | None, name: str, function: str | None) -> None:
        self.streams.begin_file(path, function)
        self.file_function = function
        self.file_unfiltered = self._has_starts = self._has_failures = False
        self.file_rewrite: Rewrite | None = None
        self.file_row_limit: float | None = None  # the most rows that its query could return, if it says
        self.file_name, self.file_tells_init, self.file_reports, self.file_rows = name, False, 0, 0
        self._forwards = 0  # how many more requests have their START just before their report than just after
        self._clock, self._spelled = ColumnBuffer(), StringBuffer()

    def note(self, text: str) -> None:
        self.notes[text] = None

    def count_unreadable(self, place: str) -> None:
        """`place` must hold none of the file's text, which may be the application's."""
        self.unreadable += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(f"{self.file_name}, {place}")

    def add(self, events: EventBatch) -> None:
        """Keep the events of a batch that matter."""
        ids, keys = events.request_id.fill_null(""), np.empty(len(events.kind), np.int64)
        scanner.run(scanner.fingerprint, self.compiled, *buffers_of(ids), keys)
        reports, others = np.flatnonzero(events.kind == LogEvent.REPORT), np.flatnonzero(events.kind > LogEvent.REPORT)
        numbers = events.numbers[reports]
        restored, sizes = ~np.isnan(numbers[:, scanner.RESTORE]), numbers[:, scanner.BILLED : scanner.MEMORY_USED + 1]
        sizes[sizes == 0] = np.nan  # a report must state them, so 0 stands for unknown
        self.reports.extend(
            key=keys[reports],
            stream=events.stream[reports],
            outcome=events.detail[reports].astype(np.int8),
            duration_ms=numbers[:, scanner.DURATION],
            billed_ms=numbers[:, scanner.BILLED],
            memory_mb=numbers[:, scanner.MEMORY].astype(np.float32),
            memory_used_mb=numbers[:, scanner.MEMORY_USED].astype(np.float32),
            init_ms=np.where(restored, numbers[:, scanner.RESTORE], numbers[:, scanner.INIT]),
            restored=restored,
        )
        self.others.extend(
            key=keys[others], stream=events.stream[others], kind=events.kind[others], detail=events.detail[others]
        )
        self.request_ids.extend(ids.take(reports))
        self.file_reports += len(reports)
        self._has_starts = self._has_starts or LogEvent.START in events.kind
        self._has_failures = self._has_failures or bool(np.isin(events.kind, _FAILURES).any())
        pairs = np.flatnonzero(keys[1:] == keys[:-1])
        self._forwards += int(
            (events.kind[pairs] == LogEvent.START).sum() - (events.kind[pairs + 1] == LogEvent.START).sum()
        )
        kept = np.flatnonzero(events.kind)
        written = events.time if len(kept) == len(events.kind) else events.time.take(kept)
        times = machine_times(written)
        spelled = np.full(len(kept), times is None)
        if times is None:
            self._spelled.extend(written.fill_null(""))
            times = np.zeros(len(kept))
        self._clock.extend(time=times, spelled=spelled, is_report=events.kind[kept] == LogEvent.REPORT)

    def end_file(self) -> None:
        """Settle what only the whole file can tell: how it spells dates, how fine they are and which way they run."""
        round_number = self.file_rows == _OLD_QUERY_ROWS or self.file_rows % _QUERY_PAGE_ROWS == 0
        if self.file_rows and (round_number if self.file_row_limit is None else self.file_rows == self.file_row_limit):
            self.note(
                f"{self.file_name} has exactly {self.file_rows:,} rows, where queries stop: it is probably cut off. "
                "Export shorter periods and read them together."
            )
        if not (clock := self._clock.release()):
            return
        time, is_report = clock["time"], clock["is_report"]
        if len(self._spelled):
            time[clock["spelled"]] = spelled_times(self._spelled.release())
        tick_s, order = self._order(time, is_report)
        for columns, rows in ((self.reports, is_report), (self.others, ~is_report)):
            columns.extend(time=time[rows])
            columns.extend(order=order[rows])
        self.reports.extend(
            tick_s=np.full(self.file_reports, tick_s, np.int8),
            shows_errors=np.full(self.file_reports, self._has_failures or (self._has_starts and self.file_unfiltered)),
            tells_init=np.full(self.file_reports, self.file_tells_init),
        )

    def _order(self, time: np.ndarray, is_report: np.ndarray) -> tuple[int, np.ndarray]:
        untimed = np.isnan(time)
        rank = np.arange(len(time), dtype=float)
        tick_s = 0
        if not (untimed & is_report).any() and not untimed.all():
            if untimed.any():
                time = pd.Series(time).ffill().bfill().to_numpy()
            if (time != np.floor(time)).any():
                return 0, time
            if len(time) > 1 and not (time % 86_400).any():
                raise InputError(f"its dates have lost their time of day; {REMEDY}")
            tick_s = 1 if (time % 60).any() else 60
            step = -1 if time[0] > time[-1] else 1
            rank[::step][np.argsort(time[::step], kind="stable")] = rank.copy()
        elif self._forwards < 0:
            rank = rank[::-1]
        self._ranked += len(rank)
        return tick_s, rank + (self._ranked - len(rank) - 1e15)
