"""How a time varies. Wherever one is accepted, a plain number is a constant."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from statistics import NormalDist
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainValidator, model_validator

from lambdalab.model.base import AS_SETTINGS, MAX_TIME_S, FieldError, Model, kinds_of, of_kind

Floats = NDArray[np.float64]
Sampler = Callable[[int], Floats]
Seconds = Annotated[float, Field(ge=0, le=MAX_TIME_S)]
PositiveSeconds = Annotated[float, Field(gt=0, le=MAX_TIME_S)]
Share = Annotated[float, Field(ge=0, le=1)]

_Z99 = NormalDist().inv_cdf(0.99)


class Distribution(Model):
    """A quantity that varies by chance and is never negative."""

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """Draws the next `n` values. The sequence does not depend on how it is cut into calls."""
        raise NotImplementedError

    def lowest(self) -> float:
        """No draw is below this."""
        return 0.0

    def _expectation(self) -> float:
        raise NotImplementedError

    def sample(self, n: int, seed: int = 0) -> Floats:
        """`n` independent draws."""
        return self.sampler(np.random.default_rng(seed))(n)


def _number_or_distribution(value: Any) -> Distribution | float:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Mapping | Distribution):
        return of_kind(Distribution, value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        kinds = ", ".join(member.model_fields["kind"].default for member in kinds_of(Distribution))
        raise ValueError(f"must be a number with no quotes or unit, or a distribution ({kinds}), not {value!r:.60}")
    if value < 0 or value != value:
        raise ValueError(f"must be a number of at least 0, not {value}")
    return float(value) if value <= 2 * MAX_TIME_S else math.inf  # longer than any run


def _finite(value: Any) -> Distribution | float:
    checked = _number_or_distribution(value)
    if isinstance(checked, float) and checked > MAX_TIME_S:
        raise ValueError(f"must be a finite number of at most {MAX_TIME_S:,.0f}, not {value!r:.60}")
    return checked


Varying = Annotated[Distribution | Seconds, PlainValidator(_finite), AS_SETTINGS]
_Limit = Annotated[float, Field(ge=0)]  # may be inf
VaryingLimit = Annotated[Distribution | _Limit, PlainValidator(_number_or_distribution), AS_SETTINGS]


def sampler_of(value: Distribution | float, rng: np.random.Generator) -> Sampler:
    """A sampler for a distribution or a constant."""
    return value.sampler(rng) if isinstance(value, Distribution) else lambda n: np.full(n, value)


def lowest_of(value: Distribution | float) -> float:
    """The least value of a distribution or a constant."""
    return value.lowest() if isinstance(value, Distribution) else value


def mean_of(value: Distribution | float) -> float:
    """The mean of a distribution or a constant. It is exact, but for that of `Earliest`."""
    return value._expectation() if isinstance(value, Distribution) else value


class Exponential(Distribution):
    """Memoryless: most values are short, and the 99th percentile is 4.6 times the mean.

    Examples
    --------
    >>> round(float(Exponential(mean=0.2).sample(100_000).mean()), 2)
    0.2
    """

    kind: Literal["exponential"] = "exponential"
    mean: PositiveSeconds = Field(description="The mean.")

    def sampler(self, rng: np.random.Generator) -> Sampler:
        def draw(n: int) -> Floats:
            values = rng.standard_exponential(n)
            values *= self.mean
            return values

        return draw

    def _expectation(self) -> float:
        return self.mean


class LogNormal(Distribution):
    """The usual shape of a latency, set by two figures from a dashboard.

    Examples
    --------
    >>> round(float(np.median(LogNormal(median=0.1, p99=0.4).sample(100_000))), 2)
    0.1
    """

    kind: Literal["lognormal"] = "lognormal"
    median: PositiveSeconds = Field(description="Half of the values are below this.")
    p99: PositiveSeconds = Field(description="99% of the values are below this.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.p99 < self.median:
            raise FieldError("p99", f"{self.p99:g} is below the median, {self.median:g}", "raise it or swap them")
        return self

    @property
    def sigma(self) -> float:
        """The standard deviation of the logarithm."""
        return math.log(self.p99 / self.median) / _Z99

    def sampler(self, rng: np.random.Generator) -> Sampler:
        mu, sigma = math.log(self.median), self.sigma

        def draw(n: int) -> Floats:  # as `rng.lognormal` does, in two thirds of its time
            values = rng.standard_normal(n)
            values *= sigma
            values += mu
            return np.exp(np.minimum(values, 700, out=values), out=values)

        return draw

    def _expectation(self) -> float:
        return math.exp(min(math.log(self.median) + self.sigma**2 / 2, math.log(MAX_TIME_S)))


class Uniform(Distribution):
    """Any value in a range, all equally likely.

    Examples
    --------
    >>> bool(Uniform(low=12, high=14).sample(1000).min() >= 12)
    True
    """

    kind: Literal["uniform"] = "uniform"
    low: Seconds = Field(description="The least value.")
    high: Seconds = Field(description="The greatest value.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.high < self.low:
            raise FieldError("high", f"{self.high:g} is below low, {self.low:g}", "raise it or swap them")
        return self

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return lambda n: rng.uniform(self.low, self.high, n)

    def lowest(self) -> float:
        return self.low

    def _expectation(self) -> float:
        return (self.low + self.high) / 2


class Empirical(Distribution):
    """Measured values, drawn again at random; or, with `quantiles`, a curve through them.

    Examples
    --------
    >>> sorted(set(Empirical(values=[0.1, 0.3]).sample(50).tolist()))
    [0.1, 0.3]
    >>> curve = Empirical(values=[0.05, 0.1, 0.9], quantiles=[0, 0.5, 1])
    >>> round(float(np.median(curve.sample(100_000))), 2)
    0.1
    """

    kind: Literal["empirical"] = "empirical"
    values: tuple[Seconds, ...] = Field(min_length=1, description="The measured values.")
    quantiles: tuple[Share, ...] | None = Field(
        default=None, description="The share of draws below each value, rising from 0 to 1. Draws fall between them."
    )

    @model_validator(mode="after")
    def _rising(self) -> Self:
        shares = self.quantiles
        if shares is None:
            return self
        if len(shares) != len(self.values) or (shares[0], shares[-1]) != (0, 1) or list(shares) != sorted(shares):
            raise FieldError("quantiles", "give one for each value, rising from 0 to 1")
        if list(self.values) != sorted(self.values):
            raise FieldError("values", "must rise with their quantiles", "sort them")
        return self

    def sampler(self, rng: np.random.Generator) -> Sampler:
        values = np.array(self.values)
        if self.quantiles is None:
            return lambda n: values[(rng.random(n) * len(values)).astype(np.intp)]
        curve = _Curve(np.array(self.quantiles), values)
        return lambda n: curve.at(rng.random(n))

    def lowest(self) -> float:
        return min(self.values)

    def _expectation(self) -> float:
        values = np.array(self.values)
        if self.quantiles is None:
            return float(values.mean())
        return float(np.diff(self.quantiles) @ (values[:-1] + values[1:]) / 2)


class _Curve:
    """Linear interpolation on [0, 1). For many random points a guide table (Chen and Asau, 1974) beats `np.interp`."""

    CELLS = 4_096

    def __init__(self, shares: Floats, values: Floats) -> None:
        self.shares, self.values = shares, values
        self.slopes = np.diff(values) / np.maximum(np.diff(shares), 1e-200)

    @cached_property
    def _guide(self) -> NDArray[np.intp]:
        """The piece that holds each cell, or -1 if no one piece does."""
        pieces = self._search(np.arange(self.CELLS + 1) / self.CELLS)
        return np.where(pieces[:-1] == pieces[1:], pieces[:-1], -1)

    def _search(self, points: Floats) -> NDArray[np.intp]:
        return self.shares.searchsorted(points, side="right") - 1

    def at(self, points: Floats) -> Floats:
        if len(points) < self.CELLS:
            pieces = self._search(points)
        else:
            pieces = self._guide.take((points * self.CELLS).astype(np.intp))
            unsure = np.flatnonzero(pieces < 0)
            pieces[unsure] = self._search(points[unsure])
        return self.slopes.take(pieces) * (points - self.shares.take(pieces)) + self.values.take(pieces)


class Earliest(Distribution):
    """Whichever of several independent times comes first, such as old age or an accident.

    Examples
    --------
    >>> float(Earliest(of=[7200, Exponential(mean=60_000)]).sample(1000).max())
    7200.0
    """

    kind: Literal["earliest"] = "earliest"
    of: tuple[Varying, ...] = Field(min_length=1, description="The distributions, of which the smallest draw is taken.")

    def sampler(self, rng: np.random.Generator) -> Sampler:
        rivals = [sampler_of(rival, own) for rival, own in zip(self.of, rng.spawn(len(self.of)), strict=True)]
        return lambda n: np.minimum.reduce([draw(n) for draw in rivals])

    def lowest(self) -> float:
        return min(map(lowest_of, self.of))

    def _expectation(self) -> float:
        return float(self.sample(100_000).mean())  # it has no closed form
