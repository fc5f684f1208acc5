"""The binomial distribution's upper tail. SciPy has it too, but the lab has no SciPy."""

import numpy as np


def chance_of_at_least(count: int, trials: int, chance: float) -> float:
    """The chance of `count` or more successes in so many independent trials.

    Examples
    --------
    >>> round(chance_of_at_least(2, trials=3, chance=0.5), 9)
    0.5
    """
    if chance in (0, 1):
        return float(count <= trials * chance)
    successes = np.arange(trials + 1)
    log_factorials = np.cumsum(np.log(np.maximum(successes, 1)))
    log_ways = log_factorials[-1] - log_factorials - log_factorials[::-1]
    log_chances = log_ways + successes * np.log(chance) + (trials - successes) * np.log1p(-chance)
    return float(np.exp(log_chances[successes >= count]).sum())
