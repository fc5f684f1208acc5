"""How long Lambda keeps an idle environment, from what happened after each pause in a function's calls.

Lambda routes a call to the environment that finished last. So the call that ends a pause shows whether that
environment outlived it. These are current-status data, and the limit is the threshold that explains most of them.
"""

from collections.abc import Iterable

import numpy as np

from lambdalab.aws.invocations import FIRST_KINDS
from lambdalab.fitting.estimates import Estimates
from lambdalab.model.distributions import Uniform, mean_of
from lambdalab.model.platform import Platform
from lambdalab.observations.calls import Calls
from lambdalab.support.formats import rounded, seconds

SHORTEST_PAUSE_S = 30.0  # no limit is looked for below this
LEAST_GAIN = 5  # pauses that a limit must explain and the preset cannot. Fewer may be deployments or old age


def fit_idle_limit(logs: Iterable[Calls]) -> Estimates:
    """One limit for all functions. The preset stands unless the logs rule it out. No log may be a sample."""
    estimates, preset = Estimates(), Platform().lifecycle()
    assert isinstance(preset.idle_s, Uniform)
    pauses_s, kept = np.concatenate([np.empty((2, 0)), *map(_pauses, logs)], axis=1)
    order = np.argsort(pauses_s)
    pauses_s, kept = pauses_s[order], kept[order].astype(bool)

    # For a limit just below each pause, and one above them all: the pauses that it fails to explain.
    lost_before = np.append(0, np.cumsum(~kept))
    kept_after = np.append(np.cumsum(kept[::-1])[::-1], 0)
    unexplained = lost_before + kept_after
    low, high = np.searchsorted(pauses_s, [preset.idle_s.low, preset.idle_s.high])
    best = int(unexplained.argmin())
    if unexplained[best] + LEAST_GAIN > lost_before[low] + kept_after[high]:
        usual = f"Lambda keeps an idle environment for about {mean_of(preset.idle_s) / 60:.0f} minutes"
        estimates.assumed("idle_s", None, f"{usual}, and nothing in the logs contradicts that")
        return estimates
    if best == len(pauses_s):
        estimates.assumed(
            "idle_s", rounded(1.01 * pauses_s[-1], 3), "at least this: no pause was long enough to end it"
        )
    else:
        shorter_s = pauses_s[best - 1] if best else SHORTEST_PAUSE_S
        evidence = f"environments outlived pauses of up to {seconds(shorter_s)}, but not {seconds(pauses_s[best])}"
        estimates.fitted("idle_s", rounded((shorter_s + pauses_s[best]) / 2, 3), evidence)
    estimates.assumed("spare_kept", preset.spare_kept, "as in the preset")
    return estimates


def _pauses(calls: Calls) -> np.ndarray:
    """Two rows: the length of each pause, and whether the environment that finished last outlived it."""
    if len(calls) < 2 or calls.provisioned.any() or (calls.start_kind < 0).any():
        return np.empty((2, 0))
    latest_end_s = np.maximum.accumulate(calls.end_s)
    finished_last = np.maximum.accumulate(np.where(calls.end_s == latest_end_s, np.arange(len(calls)), 0))
    pauses_s = calls.start_s[1:] - latest_end_s[:-1]
    after = np.flatnonzero(pauses_s > SHORTEST_PAUSE_S) + 1
    kept = ~calls.started(*FIRST_KINDS)[after]
    if (calls.environment >= 0).all():  # then a spare that took the call is not mistaken for it
        last_served = np.zeros(calls.environment.max() + 1, int)
        np.maximum.at(last_served, calls.environment, np.arange(len(calls)))
        kept = last_served[calls.environment[finished_last[after - 1]]] >= after
    telling = ~calls.started("preinitialised")[after]  # a replacement for one that Lambda retired
    return np.array([pauses_s[after - 1], kept])[:, telling]
