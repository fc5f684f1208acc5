"""Inverse transform sampling: the time that a key stands for.

Downstream of other functions, requests come in another order under another setting, so a stream of draws would give
them other times. A time that is worked out from the request's own key is the same under both.
"""

from __future__ import annotations

from functools import cache, lru_cache
from statistics import NormalDist

import numpy as np

from lambdalab.engine.rules.random_numbers import mixed, uniform
from lambdalab.engine.runtime.primitives import bits_of, count_up_to, hot, kernel
from lambdalab.engine.runtime.structs import Floats, Struct, struct
from lambdalab.model.distributions import Distribution, Earliest, Empirical, Exponential, LogNormal, Uniform

CONSTANT, SMOOTH, CURVE, LISTED = range(4)

# A smooth distribution is a table with 32 points for each halving of the chance left in either tail, down to 2**-33.
_RAREST = 2.0**-33
_RAREST_BITS, _SHIFT, _SIDE = bits_of(_RAREST), 52 - 5, 32 * 32 + 2
_TAILS = (_RAREST_BITS + (np.arange(_SIDE, dtype=np.int64) << _SHIFT)).view(np.float64)


@struct
class Quantiles(Struct):
    """A distribution's quantile function."""

    form: int
    scale: float
    values: Floats
    shares: Floats  # of a curve
    size: int
    rival: Quantiles  # the earlier of the two is taken


@hot
def sample(quantiles: Quantiles, key: int) -> float:
    if quantiles.form > SMOOTH or quantiles.rival:
        return _sample(quantiles, key)
    return quantiles.scale * (_smooth(quantiles.values, uniform(key)) if quantiles.form == SMOOTH else 1.0)


@hot
def sample_count(quantiles: Quantiles, key: int, most: float) -> int:
    """A whole number with the same mean: 2.3 is 3 three times in ten."""
    count = min(sample(quantiles, key), most)
    return int(count) + (count != int(count) and uniform(mixed(key, 1)) < count - int(count))


@hot
def _smooth(values: Floats, share: float) -> float:
    place = bits_of(max(min(share, 1 - share), _RAREST)) - _RAREST_BITS
    index = (place >> _SHIFT) + _SIDE * (share > 0.5)
    return values[index] + (place & ((1 << _SHIFT) - 1)) * 2.0**-_SHIFT * (values[index + 1] - values[index])


@kernel
def _sample(quantiles: Quantiles, key: int) -> float:
    earliest = np.inf
    while True:
        share, values, value = uniform(key), quantiles.values, 1.0
        if quantiles.form == SMOOTH:
            value = _smooth(values, share)
        elif quantiles.form == CURVE:
            shares = quantiles.shares
            index = count_up_to(shares, quantiles.size, share) - 1
            into = (share - shares[index]) / (shares[index + 1] - shares[index])
            value = values[index] + into * (values[index + 1] - values[index])
        elif quantiles.form == LISTED:
            value = values[int(share * quantiles.size)]
        earliest = min(earliest, value * quantiles.scale)
        if not quantiles.rival:
            return earliest
        quantiles, key = quantiles.rival, mixed(key, 0)


@lru_cache(maxsize=1_024)
def quantiles_of(value: Distribution | float, scale: float = 1.0) -> Quantiles:
    """A distribution or a constant, times `scale`. Nothing changes one, so all who ask for the same share it."""
    return _quantiles(value, scale, None)


def _quantiles(value: Distribution | float, scale: float, rival: Quantiles | None) -> Quantiles:
    match value:
        case Earliest(of=(first, *others)):
            for other in others:
                rival = _quantiles(other, scale, rival)
            return _quantiles(first, scale, rival)
        case Exponential():
            return Quantiles(form=SMOOTH, scale=scale * value.mean, values=_exponential(), rival=rival)
        case LogNormal():
            return Quantiles(form=SMOOTH, scale=scale * value.median, values=_log_normal(value.sigma), rival=rival)
        case Uniform():
            return _quantiles(Empirical(values=(value.low, value.high), quantiles=(0, 1)), scale, rival)
        case Empirical():
            form, shares = (CURVE, np.array(value.quantiles)) if value.quantiles else (LISTED, None)
            values = np.sort(value.values)
            return Quantiles(form=form, scale=scale, values=values, shares=shares, size=len(values), rival=rival)
        case Distribution():
            raise TypeError(f"the engine has no quantiles for {value!r}")
    return Quantiles(form=CONSTANT, scale=scale * value, rival=rival)


@cache
def _exponential() -> Floats:
    return -np.concatenate([np.log1p(-_TAILS), np.log(_TAILS)])


@cache
def _normal() -> Floats:
    lower = np.array([NormalDist().inv_cdf(tail) for tail in _TAILS])
    return np.concatenate([lower, -lower])


@lru_cache(maxsize=256)
def _log_normal(sigma: float) -> Floats:
    return np.exp(np.minimum(sigma * _normal(), 200))
