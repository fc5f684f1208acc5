"""Traffic that was recorded: arrival times, counts for each period, or a file of either."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, PrivateAttr

from lambdalab.model import arrivals
from lambdalab.model.arrivals import Chunks
from lambdalab.model.base import FieldError
from lambdalab.model.distributions import Floats, PositiveSeconds, Seconds
from lambdalab.model.traffic import DAYS_PER_MONTH, DaysPerMonth, Traffic
from lambdalab.support.errors import InputError

COPY_SHIFT_S = 60.0
MAX_PER_PERIOD = 50_000_000


class _Replay(Traffic):
    scale: float = Field(default=1.0, ge=0, le=10_000, description="Multiplies the recorded traffic.")

    def scaled(self, factor: float) -> Traffic:
        return self.replace({"scale": self.scale * factor})


@dataclass(frozen=True, eq=False)
class _Sorted:
    """Kept for every run of a sweep. The wrapper keeps the array out of comparisons between models."""

    times_s: Floats


class Times(_Replay):
    """Requests at given times. With `scale`, further copies follow, each shifted by up to a minute.

    Examples
    --------
    >>> Times(at_s=[0, 0.5, 700]).expected_requests(horizon_s=3600)
    3.0
    """

    kind: Literal["times"] = "times"
    at_s: tuple[Seconds, ...] = Field(description="Arrival times, in any order.")
    days_per_month: DaysPerMonth | None = Field(default=None, description=DAYS_PER_MONTH)

    @cached_property
    def _sorted(self) -> _Sorted:
        return _Sorted(np.sort(np.array(self.at_s, float)))

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        times = self._sorted.times_s[: np.searchsorted(self._sorted.times_s, horizon_s)]
        copies = []
        for copy in range(math.ceil(self.scale)):
            kept = times if self.scale - copy >= 1 else times[rng.random(len(times)) < self.scale - copy]
            copies.append((kept + rng.uniform(0, COPY_SHIFT_S)) % horizon_s if copy else kept)
        yield np.sort(np.concatenate([times[:0], *copies]), kind="stable")

    def expected_requests(self, horizon_s: float) -> float:
        return self.scale * (len(self.at_s) - self.requests_after(horizon_s))

    def span_s(self) -> float:
        return math.floor(self._sorted.times_s[-1]) + 1.0 if self.at_s else 0.0

    def requests_after(self, horizon_s: float) -> int:
        return len(self.at_s) - int(np.searchsorted(self._sorted.times_s, horizon_s))


def _spread_over(counts: NDArray[np.int64], first: int, rng: np.random.Generator) -> Floats:
    """Sorted times, in periods, for so many requests in each period from `first` on."""
    times = np.arange(first, first + len(counts), dtype=np.float64).repeat(counts.astype(np.intp))
    times += rng.random(len(times))
    together = 1 + 256 * len(counts) // (1 + len(times))  # periods; sorting is quickest on a few hundred values
    for start, end in pairwise([0, *counts.cumsum()[::together].tolist(), len(times)]):
        times[start:end].sort()
    return times


class Counts(_Replay):
    """So many requests in each period, as CloudWatch reports them. Within a period they fall at random.

    Examples
    --------
    >>> Counts(counts=[120, 0, 3000]).expected_requests(horizon_s=180)
    3120.0
    """

    kind: Literal["counts"] = "counts"
    counts: tuple[Annotated[int, Field(ge=0, le=MAX_PER_PERIOD)], ...] = Field(description="Requests in each period.")
    period_s: PositiveSeconds = Field(default=60.0, description="The length of a period.")

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        counts = np.diff(np.rint(np.cumsum([0, *self.counts], dtype=np.int64) * self.scale)).astype(np.int64)
        # A crowded period is dealt out over slices of itself, so that no chunk is large.
        for first in range(0, len(counts), 256):
            block = counts[first : first + 256]
            if block.sum() <= 1 << 18:
                yield _spread_over(block, first, rng) * self.period_s
                continue
            for period, count in enumerate(block, first):
                slices = 1 + count // (1 << 16)
                for index, share in enumerate(rng.multinomial(count, np.full(slices, 1 / slices))):
                    yield (period + (index + np.sort(rng.random(share))) / slices) * self.period_s

    def expected_requests(self, horizon_s: float) -> float:
        return self.scale * self._count_before(horizon_s)

    def span_s(self) -> float:
        return len(self.counts) * self.period_s

    def requests_after(self, horizon_s: float) -> int:
        return self._running_totals[-1] - self._count_before(horizon_s)

    @cached_property
    def _running_totals(self) -> list[int]:
        return list(accumulate(self.counts, initial=0))

    def _count_before(self, horizon_s: float) -> int:
        return self._running_totals[math.ceil(min(horizon_s / self.period_s, len(self.counts)))]


class Trace(_Replay):
    """Arrival times or counts from a CSV file, which may be compressed. It is read when the trace is made.

    - **Arrival times**: a column such as `arrival_s`, `time_ms` or `timestamp`. Numbers are seconds unless the
      heading has a unit. Dates and epoch numbers count from the first.
    - **Counts**: a column such as `count` or `invocations`, for each minute unless the heading says otherwise, as in
      `requests_per_5_minutes`. Beside a column of times, those give the period, the earliest is time 0, and a missing
      period had no requests.
    - **A row for each function**, under headings such as `minute_1`, `minute_2`.

    A file that could be read in two ways, or has a blank or `n/a` count, is refused, with the remedy.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "day.csv").write_text("arrival_s\\n0.5\\n0.7\\n12\\n")
    ...     trace = Trace(file=Path(folder, "day.csv"))
    >>> trace.expected_requests(horizon_s=60)
    3.0
    """

    kind: Literal["trace"] = "trace"
    file: Annotated[Path, AfterValidator(Path.absolute)] = Field(
        description="The file. In a scenario file, a relative path starts from that file's folder."
    )
    column: str | None = Field(default=None, description="The column to read, where several could be meant.")
    row: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="In a file of several functions: the name of the one to read.",
    )
    _recorded: Traffic = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        from lambdalab.io.trace_file import read_trace  # needs pandas, which most scenarios do not

        try:
            values, period_s = read_trace(self.file, self.column, self.row)
            recorded = Times(at_s=values) if period_s is None else Counts(counts=values, period_s=period_s)
        except (InputError, OSError) as error:
            raise FieldError("file", str(error)) from None
        self._recorded = recorded.scaled(self.scale)

    def scaled(self, factor: float) -> Traffic:
        """The file is not read again."""
        recorded = self._recorded.scaled(factor)
        scaled = self.model_copy(update={"scale": self.scale * factor})
        scaled._recorded = recorded
        return scaled

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        return arrivals.until(self._recorded.arrivals(rng, horizon_s), horizon_s)

    def expected_requests(self, horizon_s: float) -> float:
        return self._recorded.expected_requests(horizon_s)

    def span_s(self) -> float:
        return self._recorded.span_s()

    def requests_after(self, horizon_s: float) -> int:
        return self._recorded.requests_after(horizon_s)
