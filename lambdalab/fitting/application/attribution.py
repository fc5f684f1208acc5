"""How much of a count each possible sender explains.

Totals cannot tell, since unrelated traffic shares the daily cycle. But a sender's chance ups and downs from one period
to the next recur in what it sends to, and nowhere else. So the counts' second differences, which leave
slow changes out, are regressed on each other.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

Z = 3.5  # standard errors
OVERLAP = 1.4  # neighbouring second differences share counts, which widens a standard error by this factor
FEWEST_CHANGES = 5  # beyond one for each sender
OUTSIDE_SHARE = 0.1  # a smaller remainder is put down to retries and to the edges of the export


class Attribution(NamedTuple):
    """`per_request` has the senders that are kept. They are `confirmed` unless the counts could not tell either way."""

    per_request: dict[str, float]
    outside_share: float
    confirmed: bool = True


def attribute(received: np.ndarray, handled: Mapping[str, np.ndarray]) -> Attribution:
    """What was `received` in each period, explained by the requests that each sender `handled`. NaN is unknown."""
    known = ~np.isnan(sum(handled.values(), received))
    handled = {name: counts[known] for name, counts in handled.items() if counts[known].any()}
    received = received[known]
    if not handled or not received.any():
        return Attribution({}, 1.0)
    totals = np.array([counts.sum() for counts in handled.values()])
    slopes, errors = _regression(np.diff(received, 2), np.diff(list(handled.values()), 2).T)
    kept = slopes > Z * errors
    if not kept.any() and len(handled) > 1:
        # Senders that rise and fall together cannot be told apart. One that alone explains it all stands for them.
        alone = (attribute(received, {name: counts}) for name, counts in handled.items())
        whole = next((one for one in alone if one.confirmed and not one.outside_share), Attribution({}, 1.0))
        return whole._replace(confirmed=False)
    if not kept.any():
        # A lone sender that could account for it all is believed, as the template allows it.
        ratio = received.sum() / totals[0]
        is_possible = not abs(ratio - slopes[0]) > Z * errors[0]
        return Attribution(dict.fromkeys(handled, ratio), 0.0, confirmed=False) if is_possible else Attribution({}, 1.0)
    explained_share = slopes[kept] @ totals[kept] / received.sum()
    if 1 - explained_share < max(OUTSIDE_SHARE, Z * np.linalg.norm((errors * totals)[kept]) / received.sum()):
        slopes, explained_share = slopes / explained_share, 1.0
    per_request = {name: float(slope) for name, slope, keep in zip(handled, slopes, kept, strict=True) if keep}
    return Attribution(per_request, float(1 - explained_share))


def _regression(target: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares coefficients, and their standard errors, which are infinite if the data cannot tell."""
    rows, count = columns.shape
    if rows < count + FEWEST_CHANGES:
        return np.zeros(count), np.full(count, np.inf)
    # The small ridge gives a column that never changes, or that repeats another, a vast error.
    inverse = np.linalg.inv(columns.T @ columns + 1e-6 * np.eye(count))
    slopes = inverse @ columns.T @ target
    # White's estimate, since busy periods scatter more. A count is whole, so no fit is quite exact.
    squares = np.maximum((target - columns @ slopes) ** 2 * rows / (rows - count), 0.1)
    covariance = inverse @ (columns.T @ (columns * squares[:, None]) + 1e-6 * np.eye(count)) @ inverse
    return slopes, OVERLAP * np.sqrt(np.abs(np.diag(covariance)))
