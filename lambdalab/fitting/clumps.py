"""Requests that come together: a Poisson cluster process, found by counting neighbours as Ripley's K does.

In a clump, a request has more neighbours just after it than a little later. A rate that changes slowly raises both
counts alike, and one spike raises them in one part of the log only, so neither passes for clumps.
"""

import math
from typing import NamedTuple

import numpy as np

from lambdalab.fitting.durations import curve_through
from lambdalab.fitting.estimates import rounded_share
from lambdalab.model.distributions import Distribution, Empirical
from lambdalab.support.formats import rounded

RESOLUTION_S = 0.001
MAX_SPREAD_S = 35.0
MAX_SAMPLED = 200_000
BLOCKS = 64  # of the log, in each of which the excess should show
Z_OVERALL, Z_BLOCKS = 4.5, 2.5  # standard errors: against chance, and from block to block
MIN_COMPANIONS = 0.05
MIN_GAIN = 0.02  # the share of further neighbours for which the reach is doubled
MAX_COVERED = 0.02  # clumps that fill more of the time than this touch too often to be counted one by one
MAX_LISTED_SIZES = 6


class Clumping(NamedTuple):
    """The clumps' sizes and width. `companions` is how many others share a request's clump, on average."""

    size: Distribution | float
    spread_s: float
    companions: float


class _Neighbours:
    def __init__(self, arrivals_s: np.ndarray, span_s: float) -> None:
        rng = np.random.default_rng(0)
        self.times_s = np.sort(arrivals_s + RESOLUTION_S * rng.random(len(arrivals_s)))  # undoes the clock's ties
        self.rows = np.flatnonzero(rng.random(len(arrivals_s)) < MAX_SAMPLED / len(arrivals_s))
        self.from_s = self.times_s[self.rows]
        self.block = (self.from_s * (BLOCKS / span_s)).astype(int)

    def within(self, lag_s: float) -> np.ndarray:
        """For each sampled request, how many follow it within this time; negative for those before."""
        return np.searchsorted(self.times_s, self.from_s + lag_s) - self.rows - (lag_s > 0)

    def repeats(self, excess: np.ndarray) -> bool:
        """Whether the excess is found throughout the log."""
        blocks = np.bincount(self.block, excess, BLOCKS)
        return bool(blocks.sum() > Z_BLOCKS * math.sqrt(len(blocks)) * blocks.std())


def find_clumps(arrivals_s: np.ndarray, span_s: float) -> Clumping | None:
    """The clumps among arrivals that count from 0, or None."""
    neighbours = _Neighbours(arrivals_s, span_s)
    lags_s = 2 * RESOLUTION_S * 2.0 ** np.arange(20)
    lags_s = lags_s[lags_s <= min(MAX_SPREAD_S, span_s / BLOCKS)]
    scores, excesses = [], []
    near = neighbours.within(2 * RESOLUTION_S)
    for lag_s in lags_s:
        both = neighbours.within(2 * lag_s)
        excess, near = (2 * near - both).astype(np.int32), both
        excesses.append(excess)
        scores.append(excess.sum() / math.sqrt(both.sum() + 1) if neighbours.repeats(excess) else 0)
    if max(scores, default=0) < Z_OVERALL:
        return None
    best = int(np.argmax(scores))
    while best + 1 < len(lags_s) and scores[best + 1] > Z_OVERALL:
        gain = excesses[best + 1] - excesses[best]
        if gain.sum() < MIN_GAIN * excesses[best].sum() or not neighbours.repeats(gain):
            break
        best += 1
    reach_s, companions = lags_s[best], 2 * excesses[best].mean()
    if companions < MIN_COMPANIONS:
        return None
    spread_s = _spread_s(neighbours, reach_s, companions)
    gap_s = max(spread_s, 2 * RESOLUTION_S)
    firsts = np.flatnonzero(np.diff(arrivals_s, prepend=-np.inf, append=np.inf) > gap_s)
    sizes = np.diff(firsts)
    # Clumps are counted one by one where that agrees with the neighbours: where they seldom touch.
    if len(sizes) * gap_s < MAX_COVERED * span_s and abs(sizes @ (sizes - 1) / sizes.sum() / companions - 1) < 0.2:
        return Clumping(_counted_sizes(sizes), spread_s, companions)
    return clumping_of(companions, spread_s)


def clumping_of(companions: float, spread_s: float = 0.0, size: int = 0) -> Clumping:
    """Clumps of one `size` among single requests, so that a request has so many companions on average.

    By default the size is the smallest that gives them.
    """
    size = max(size, math.ceil(0.95 * (1 + companions)), 2)
    clumped_share = companions / (size - 1)
    if clumped_share > 0.9:
        return Clumping(float(size), spread_s, companions)
    return Clumping(
        _mixture(np.array([1, size]), np.array([1 - clumped_share, clumped_share / size])), spread_s, companions
    )


def _spread_s(neighbours: _Neighbours, reach_s: float, companions: float) -> float:
    """A clump's width. Of the pairs in an evenly spread clump, three quarters are within half of it."""
    background_per_s = (neighbours.within(reach_s).mean() - companions / 2) / reach_s
    low_s, high_s = RESOLUTION_S / 2, reach_s
    while high_s > 1.01 * low_s:
        lag_s = math.sqrt(low_s * high_s)
        enough = neighbours.within(lag_s).mean() - background_per_s * lag_s > 0.75 * companions / 2
        low_s, high_s = (low_s, lag_s) if enough else (lag_s, high_s)
    return rounded(2 * high_s, 2) if high_s > RESOLUTION_S else 0.0


def _counted_sizes(sizes: np.ndarray) -> Distribution | float:
    values, counts = np.unique(sizes, return_counts=True)
    usual = values[counts.argmax()]
    if usual > 1 and counts[values % usual == 0].sum() > 0.97 * len(sizes) and counts.max() > 0.93 * len(sizes):
        return float(usual)  # the rest are two that touched, or one that the log's edge cut
    return _mixture(values, counts) if len(values) <= MAX_LISTED_SIZES else curve_through(1.0 * values.repeat(counts))


def _mixture(sizes: np.ndarray, weights: np.ndarray) -> Empirical:
    above = [rounded_share(share) for share in np.cumsum(weights)[:-1] / weights.sum()]
    return Empirical(values=np.repeat(sizes, 2), quantiles=(0, *np.repeat(above, 2).tolist(), 1))
