"""Where the code or its settings changed within a log.

A new version or memory size is stated. A deployment to `$LATEST` is not, but it retires every environment at once. So
each such turnover is a candidate change point, and binary segmentation keeps those at which the duration, its tail, the
init or the share of failures shifts abruptly. A slow drift, or a shift that environments live through, is none.
"""

import math

import numpy as np

from lambdalab.observations.calls import Calls, groups

RECENT_CALLS = 100  # the version that served most of these is the current one
OVERLAP_S = 30.0  # for which old environments may still take calls
MIN_DEVIANCE = 30.0  # twice the log-likelihood ratio; chance seldom gives 20 at the best of thousands of candidates
MIN_DURATIONS, MIN_INITS = 8, 3  # on each side
MIN_RATIO, MIN_RATIO_OF_FEW, FEW_ENVIRONMENTS = 1.15, 1.3, 4  # hosts differ too, so a few must show more
MAX_RATIO_OF_LOAD = 2.0  # a smaller shift that comes with a change of load may be due to that
MIN_SHIFT_MS = 2.0
MIN_SHARE_RATIO = 2.0
TAIL_QUANTILES, MIN_TAIL_RATIO, MIN_TAIL_CALLS = (0.95, 0.99, 0.997), 1.5, 100  # the ratio is of the p99s
TAIL_PARTS = 4  # of the slower side, each of which must show it: a passing incident is no deployment
LEAST_SIGMA = 0.05  # of the logarithm of a time
NEAR_TIMES, NEAR_TAIL, NEAR_FLAGS = 200, 1_000, 30  # on each side, which must show the shift too
MAX_DEPTH = 4


def revisions(calls: Calls) -> list[np.ndarray]:
    """The rows of each stretch of the same code and memory: the one that runs now, then the others, latest first."""
    if not len(calls):
        return [np.arange(0)]
    stated = _configurations(calls)
    found = [np.split(rows, _change_points(calls if len(stated) == 1 else calls[rows])) for rows in stated]
    current = found[0].pop()
    return [current, *sorted((rows for parts in found for rows in parts), key=lambda rows: -rows[-1])]


def _configurations(calls: Calls) -> list[np.ndarray]:
    """The rows of each version and memory size, with the current one first. A canary is not yet current."""
    keys = (calls.version.astype(np.int64) + 1) * 2**20 + np.nan_to_num(calls.memory_mb).astype(np.int64)
    if (keys == keys[0]).all():
        return [np.arange(len(calls))]
    # A row that lacks its version, as at an export's start, is of the version that follows it.
    if len(known := np.flatnonzero(calls.version >= 0)):
        following = known[np.minimum(np.searchsorted(known, np.arange(len(calls))), len(known) - 1)]
        keys = keys % 2**20 + keys[following] // 2**20 * 2**20
    found = groups(keys)
    since = max(len(calls) - RECENT_CALLS, *(rows[0] for rows in found))
    return sorted(found, key=lambda rows: (np.searchsorted(rows, since) - len(rows), -rows[-1]))


def _change_points(calls: Calls, depth: int = 0) -> list[int]:
    """The rows at which a deployment first shows, by binary segmentation."""
    if depth == MAX_DEPTH or len(calls) < 2 * MIN_INITS or not len(candidates := _turnovers(calls)):
        return []
    warm = (calls.started("warm") | (calls.start_kind < 0)) & ~calls.failed
    deviance, row = max(
        _shift_in_times(calls, np.where(warm, calls.duration_ms, np.nan), candidates, MIN_DURATIONS),
        _shift_in_times(calls, calls.init_ms, candidates, MIN_INITS),
        _shift_in_failures(calls, candidates),
    )
    if deviance < MIN_DEVIANCE:
        rows = np.flatnonzero(warm & (calls.duration_ms > 0))
        deviance, row = max(_shift_in_tail(calls, rows, candidates, share) for share in TAIL_QUANTILES)
    if deviance < MIN_DEVIANCE:
        return []
    later = [row + point for point in _change_points(calls[row:], depth + 1)]
    return [*_change_points(calls[:row], depth + 1), row, *later]


def _turnovers(calls: Calls) -> np.ndarray:
    """The rows after which no earlier environment serves. In a log that names no streams, any could be one."""
    if np.isnan(calls.start_s).any():
        return np.arange(0)
    if (calls.environment < 0).any():
        return np.arange(1, len(calls))
    last_s = np.full(calls.environment.max() + 1, -np.inf)
    np.maximum.at(last_s, calls.environment, calls.start_s)
    firsts = np.sort(np.unique(calls.environment, return_index=True)[1])
    older_until_s = np.maximum.accumulate(last_s[calls.environment[firsts]])[:-1]
    return firsts[1:][older_until_s <= calls.start_s[firsts[1:]] + OVERLAP_S]


def _splits(rows: np.ndarray, candidates: np.ndarray, fewest: int) -> tuple[np.ndarray, np.ndarray]:
    """The candidates with enough of these rows on each side, and how many come before each."""
    before = np.searchsorted(rows, candidates)
    usable = (before >= fewest) & (before <= len(rows) - fewest)
    return candidates[usable], before[usable]


def _shift_in_times(calls: Calls, times_ms: np.ndarray, candidates: np.ndarray, fewest: int) -> tuple[float, int]:
    """The deviance and row of the likeliest shift in the mean logarithm; or a deviance of 0."""
    rows = np.flatnonzero(times_ms > 0)
    candidates, before = _splits(rows, candidates, fewest)
    if not len(candidates):
        return 0.0, 0
    count, logs = len(rows), np.log(times_ms[rows])
    logs -= logs.mean()
    explained = np.cumsum(logs)[before - 1] ** 2 * count / (before * (count - before))
    at, total = before[explained.argmax()], logs @ logs + count * LEAST_SIGMA**2
    old, new = logs[:at], logs[at:]
    shift, near = new.mean() - old.mean(), new[:NEAR_TIMES].mean() - old[-NEAR_TIMES:].mean()
    hosts = min(len(np.unique(calls.environment[side])) for side in (rows[:at], rows[at:]))
    large = abs(shift) >= math.log(MIN_RATIO if hosts >= FEW_ENVIRONMENTS else MIN_RATIO_OF_FEW)
    if hosts < FEW_ENVIRONMENTS and abs(shift) < math.log(MAX_RATIO_OF_LOAD) and _load_changed(calls, rows[at]):
        return 0.0, 0  # so few turn over all the time, and batches grow with the load
    if not large or near / shift < 0.5 or abs(math.expm1(shift)) * np.median(times_ms[rows[:at]]) < MIN_SHIFT_MS:
        return 0.0, 0
    return -count * math.log1p(-explained.max() / total), int(candidates[explained.argmax()])


def _shift_in_tail(calls: Calls, rows: np.ndarray, candidates: np.ndarray, share: float) -> tuple[float, int]:
    """The deviance and row of the likeliest lasting shift in how many of these calls pass a quantile; or 0."""
    candidates = _splits(rows, candidates, MIN_TAIL_CALLS)[0]
    if not len(candidates):
        return 0.0, 0
    times_ms = calls.duration_ms[rows]
    slow = times_ms > np.quantile(times_ms, share)
    deviance, row = _shift_in_share(slow, rows, candidates)
    if deviance < MIN_DEVIANCE:
        return 0.0, 0
    at = [np.searchsorted(rows, row)]
    low, high = sorted(np.split(slow, at), key=np.mean)
    lasts = all(part.mean() > max(low.mean(), high.mean() / TAIL_PARTS) for part in np.array_split(high, TAIL_PARTS))
    old, new = np.split(times_ms, at)
    fast_ms, slow_ms = sorted((old[::-1], new), key=lambda side: np.quantile(side, 0.99))  # from the change outwards
    large = np.quantile(slow_ms, 0.99) >= MIN_TAIL_RATIO * np.quantile(fast_ms, 0.99) + MIN_SHIFT_MS
    # A drift moves the median with the tail.
    abrupt = all(_tail(slow_ms[:count]) >= MIN_RATIO_OF_FEW * _tail(fast_ms[:count]) for count in (NEAR_TAIL, None))
    hosts = min(len(np.unique(calls.environment[side])) for side in np.split(rows, at))
    of_load = hosts < FEW_ENVIRONMENTS and _load_changed(calls, row)
    return (deviance, row) if lasts and large and abrupt and not of_load else (0.0, 0)


def _tail(times_ms: np.ndarray) -> float:
    """The p99 as a multiple of the median."""
    return float(np.quantile(times_ms, 0.99) / np.median(times_ms))


def _load_changed(calls: Calls, row: int) -> bool:
    sides = calls.start_s[max(row - NEAR_TIMES, 0) : row], calls.start_s[row : row + NEAR_TIMES]
    low_s, high_s = sorted(np.diff(starts_s).mean() for starts_s in sides)
    return bool(high_s > MIN_RATIO_OF_FEW * low_s)


def _shift_in_failures(calls: Calls, candidates: np.ndarray) -> tuple[float, int]:
    """The deviance and row of the likeliest shift in the share of requests that fail; or a deviance of 0."""
    first_tries = np.ones(len(calls), bool)
    first_tries[calls.request_id >= 0] = False
    first_tries[np.unique(calls.request_id, return_index=True)[1]] = True
    rows = np.flatnonzero((calls.outcome >= 0) & first_tries)
    return _shift_in_share(calls.failed[rows], rows, candidates)


def _shift_in_share(flagged: np.ndarray, rows: np.ndarray, candidates: np.ndarray) -> tuple[float, int]:
    """The deviance and row of the likeliest shift in the share of these rows that are flagged; or a deviance of 0."""
    from scipy.special import xlogy  # which the lab lacks, and only a log needs

    candidates, before = _splits(rows, candidates, MIN_DURATIONS)
    if not len(candidates) or not flagged.any():
        return 0.0, 0

    def binomial(flags: np.ndarray, count: np.ndarray | int) -> np.ndarray:
        return xlogy(flags, flags / count) + xlogy(count - flags, 1 - flags / count)

    early, total = np.cumsum(flagged)[before - 1], flagged.sum()
    deviances = 2 * (binomial(early, before) + binomial(total - early, len(rows) - before) - binomial(total, len(rows)))
    old, new = np.split(flagged, [before[deviances.argmax()]])
    low, high = sorted((old.mean(), new.mean()))
    width = math.ceil(NEAR_FLAGS / high)
    near = new[:width].mean() - old[-width:].mean()
    if high < MIN_SHARE_RATIO * low or near / (new.mean() - old.mean()) < 0.5:
        return 0.0, 0
    return float(deviances.max()), int(candidates[deviances.argmax()])
