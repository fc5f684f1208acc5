"""When requests arrive."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from lambdalab.model import arrivals
from lambdalab.model.arrivals import Chunks
from lambdalab.model.base import AS_SETTINGS, FieldError, Model, by_kind
from lambdalab.model.distributions import (
    Distribution,
    Empirical,
    Floats,
    PositiveSeconds,
    Seconds,
    Share,
    Varying,
    sampler_of,
)

HOUR_S, DAY_S = 3_600.0, 86_400.0
MAX_CLUMP = 1_000_000

Rate = Annotated[float, Field(ge=0, le=1e9)]
DaysPerMonth = Annotated[float, Field(ge=0, le=31)]
DAYS_PER_MONTH = "For a month's bill: the first day's requests come on this many days of a month, as on a schedule."


def _count_below(end: float) -> int:
    """How many of 0, 1, 2... come before `end`. In binary 0.07 * 100 is just above 7, yet the count is 7."""
    return math.ceil(min(end, 1e18) * (1 - 1e-14))


class Traffic(Model):
    """A source of requests."""

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        """Arrival times in order. They may run past the horizon, where the engine cuts them."""
        raise NotImplementedError

    def gaps(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        """The time from each arrival to the next, starting from 0: what the engine reads."""
        return arrivals.gaps_between(self.arrivals(rng, horizon_s), horizon_s)

    def expected_requests(self, horizon_s: float) -> float:
        """About how many requests arrive before the horizon."""
        raise NotImplementedError

    def scaled(self, factor: float) -> "Traffic":
        """The same pattern with `factor` times the requests."""
        return self.replace({"rate_per_s": np.multiply(dict(self)["rate_per_s"], factor)})

    def starting_at(self, hour_utc: float) -> "Traffic":
        """The same traffic in a run whose time 0 falls at this hour. Only a daily cycle depends on it."""
        return self

    def span_s(self) -> float:
        """How long a run must be to cover the whole pattern: one cycle, a recording or a ramp. 0 if there is none."""
        return 0.0

    def requests_after(self, horizon_s: float) -> int:
        """How many listed requests the horizon cuts off."""
        return 0

    def largest_burst(self) -> int:
        """How many requests are certain to come at one instant."""
        return 0


AnyTraffic = Annotated[Traffic, by_kind(Traffic), AS_SETTINGS]


class NoTraffic(Traffic):
    """The traffic of a function that only other functions feed."""

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        return iter(())

    def expected_requests(self, horizon_s: float) -> float:
        return 0

    def scaled(self, factor: float) -> Traffic:
        return self


class AtRate(Traffic):
    """Traffic whose rate is the same at all times."""

    rate_per_s: Rate = Field(description="Requests a second, on average.")

    def expected_requests(self, horizon_s: float) -> float:
        return self.rate_per_s * horizon_s


class Steady(AtRate):
    """Evenly spaced requests, the first at time 0, as a load generator sends them.

    Examples
    --------
    >>> Steady(rate_per_s=2).expected_requests(horizon_s=60)
    120.0
    """

    kind: Literal["steady"] = "steady"

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        count = _count_below(self.expected_requests(horizon_s))
        return (numbers / self.rate_per_s for numbers in arrivals.counting(count))


class Poisson(AtRate):
    """Requests from many independent callers.

    Examples
    --------
    >>> Poisson(rate_per_s=40).scaled(10)
    Poisson(rate_per_s=400.0)
    """

    kind: Literal["poisson"] = "poisson"

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        return arrivals.poisson(rng, self.rate_per_s)

    def gaps(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        return arrivals.poisson_gaps(rng, self.rate_per_s)


def _mean_size(size: Distribution | float, field: str) -> float:
    if isinstance(size, Empirical) and size.quantiles is None:
        sizes = np.rint(size.values)
    else:
        sizes = np.rint(size.sample(100_000) if isinstance(size, Distribution) else size)
    if not (sizes.mean() >= 1 and sizes.max() <= MAX_CLUMP) or (isinstance(size, float) and size % 1):
        raise FieldError(field, f"clumps must hold a whole number of requests, from 1 to {MAX_CLUMP:,}")
    return float(sizes.mean())


def _in_clumps(starts: Chunks, size: Distribution | float, spread_s: float, rng: np.random.Generator) -> Chunks:
    if size == 1:
        return starts
    for_sizes, for_spread = rng.spawn(2)
    return arrivals.clumped(starts, sampler_of(size, for_sizes), spread_s, for_spread)


class Clumps(AtRate):
    """Requests that come together, as when a page asks for its files. The clumps arrive at random.

    Examples
    --------
    >>> page_loads = Clumps(rate_per_s=0.6, size=6)  # a page every ten seconds
    """

    kind: Literal["clumps"] = "clumps"
    size: Varying = Field(description="Requests in a clump. Draws are rounded.")
    spread_s: Seconds = Field(default=0.0, description="A clump's requests fall within this time of its start.")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        _mean_size(self.size, "size")
        return self

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        starts = arrivals.poisson(rng, self.rate_per_s / _mean_size(self.size, "size"))
        return _in_clumps(arrivals.until(starts, horizon_s), self.size, self.spread_s, rng)


class _Shaped(Traffic):
    clump_size: Varying = Field(default=1.0, description="Requests that come together. The rate stays the same.")
    clump_spread_s: Seconds = Field(default=0.0, description="A clump's requests fall within this time.")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        _mean_size(self.clump_size, "clump_size")
        return self

    def _along(self, rng: np.random.Generator, horizon_s: float, curve: tuple[Floats, Floats], repeat: bool) -> Chunks:
        knots_s, rates = curve
        starts = arrivals.poisson_along(rng, knots_s, rates / _mean_size(self.clump_size, "clump_size"), repeat)
        return _in_clumps(arrivals.until(starts, horizon_s), self.clump_size, self.clump_spread_s, rng)


def _area(knots_s: Floats, rates: Floats, end_s: float) -> float:
    before = knots_s < end_s
    last = np.interp(np.nextafter(end_s, 0), knots_s, rates)
    return float(np.trapezoid(np.append(rates[before], last), np.append(knots_s[before], end_s)))


class Ramp(_Shaped):
    """Random arrivals at a rate that runs straight from one point to the next, and then holds.

    Examples
    --------
    >>> Ramp(at_s=[0, 60], rate_per_s=[0, 100]).expected_requests(horizon_s=120)
    9000.0
    >>> spike = Ramp(at_s=[60, 60, 90, 90], rate_per_s=[10, 500, 500, 10])  # a time given twice is a step
    """

    kind: Literal["ramp"] = "ramp"
    at_s: tuple[Seconds, ...] = Field(min_length=1, description="The times of the points, in order.")
    rate_per_s: tuple[Rate, ...] = Field(description="The rate at each point.")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.rate_per_s) != len(self.at_s):
            raise FieldError("rate_per_s", f"give one rate for each of the {len(self.at_s)} times in at_s")
        if list(self.at_s) != sorted(self.at_s):
            raise FieldError("at_s", "times must not go back", "sort them")
        return self

    def _curve(self, horizon_s: float) -> tuple[Floats, Floats]:
        rates = self.rate_per_s
        return np.array([0, *self.at_s, max(horizon_s, self.at_s[-1])]), np.array([rates[0], *rates, rates[-1]])

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        return self._along(rng, horizon_s, self._curve(horizon_s), repeat=False)

    def expected_requests(self, horizon_s: float) -> float:
        return _area(*self._curve(horizon_s), horizon_s)

    def span_s(self) -> float:
        # A last step up would never be seen in a run that ended at it.
        steps_up = self.at_s[-2:-1] == self.at_s[-1:] and self.rate_per_s[-1] > self.rate_per_s[-2]
        return self.at_s[-1] + HOUR_S * (steps_up and self.at_s[-1] >= HOUR_S)


class Daily(_Shaped):
    """Random arrivals on a daily cycle: a smooth wave, or a level for each hour of the day in UTC.

    Examples
    --------
    >>> round(Daily(rate_per_s=10, swing=0.8, peak_hour=14).expected_requests(horizon_s=86_400))
    864000
    """

    kind: Literal["daily"] = "daily"
    rate_per_s: Rate = Field(description="Requests a second, on average over a day.")
    swing: Share = Field(default=0.5, description="The peak is this share above the mean, and the trough as far below.")
    peak_hour: float = Field(default=12.0, ge=0, le=24, description="When the wave peaks.")
    hourly: tuple[Rate, ...] | None = Field(
        default=None, min_length=24, max_length=24, description="Relative levels for the 24 hours, in place of a wave."
    )
    _start_s: float = PrivateAttr(0.0)  # the time of day at time 0

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if self.hourly and (not any(self.hourly) or {"swing", "peak_hour"} & self.model_fields_set):
            raise FieldError(
                "hourly", "needs a level above 0, and takes the place of swing and peak_hour", "remove them"
            )
        return self

    def starting_at(self, hour_utc: float) -> Traffic:
        shifted = self.model_copy()
        shifted._start_s = hour_utc * HOUR_S
        return shifted

    def _curve(self) -> tuple[Floats, Floats]:
        """The rate over a day, from time 0."""
        knots_s, rates = self._curve_from_midnight()
        if not self._start_s:
            return knots_s, rates
        later, rate = knots_s > self._start_s, np.interp(self._start_s, knots_s, rates)
        shifted_s = knots_s - self._start_s
        knots_s = np.r_[0, shifted_s[later], shifted_s[~later] + DAY_S, DAY_S]
        return knots_s, np.r_[rate, rates[later], rates[~later], rate]

    def _curve_from_midnight(self) -> tuple[Floats, Floats]:
        if self.hourly:
            levels = np.repeat(self.hourly, 2)
            return np.repeat(np.linspace(0, DAY_S, 25), 2)[1:-1], self.rate_per_s * levels / levels.mean()
        days = np.linspace(0, 1, 289)
        return days * DAY_S, self.rate_per_s * (1 + self.swing * np.cos(2 * np.pi * (days - self.peak_hour / 24)))

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        return self._along(rng, horizon_s, self._curve(), repeat=True)

    def expected_requests(self, horizon_s: float) -> float:
        days, rest_s = divmod(horizon_s, DAY_S)
        return days * DAY_S * self.rate_per_s + _area(*self._curve(), rest_s)

    def span_s(self) -> float:
        return DAY_S


class Burst(Traffic):
    """Many requests at the same instant, once or on a schedule: a fan-out, a redrive, a backlog.

    Examples
    --------
    >>> Burst(size=500, every_s=60).expected_requests(horizon_s=600)
    5000
    """

    kind: Literal["burst"] = "burst"
    size: int = Field(ge=0, le=10**11, description="Requests in the burst.")
    at_s: Seconds = Field(default=0.0, description="When the first burst comes.")
    every_s: PositiveSeconds | None = Field(default=None, description="Time between bursts. Unset: only one.")
    days_per_month: DaysPerMonth | None = Field(default=None, description=DAYS_PER_MONTH)

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        numbers = arrivals.counting(self.expected_requests(horizon_s))
        return (self.at_s + np.floor(chunk / self.size) * (self.every_s or 0) for chunk in numbers)

    def expected_requests(self, horizon_s: float) -> float:
        if self.at_s >= horizon_s:
            return 0
        return self.size * (_count_below((horizon_s - self.at_s) / self.every_s) if self.every_s else 1)

    def scaled(self, factor: float) -> Traffic:
        return self.replace({"size": round(self.size * factor)})

    def span_s(self) -> float:
        cycle_s = self.every_s or HOUR_S
        return (self.at_s // cycle_s + 1) * cycle_s

    def requests_after(self, horizon_s: float) -> int:
        return self.size if self.at_s >= horizon_s else 0

    def largest_burst(self) -> int:
        return self.size


class Mix(Traffic):
    """Several kinds of traffic at once.

    Examples
    --------
    >>> Mix(of=[Poisson(rate_per_s=10), Burst(size=400, at_s=30)]).expected_requests(horizon_s=60)
    1000.0
    """

    kind: Literal["mix"] = "mix"
    of: tuple[AnyTraffic, ...] = Field(
        min_length=1, max_length=200, description="The kinds of traffic to add together."
    )

    def arrivals(self, rng: np.random.Generator, horizon_s: float) -> Chunks:
        streams = zip(self.of, rng.spawn(len(self.of)), strict=True)
        return arrivals.merged([part.arrivals(own, horizon_s) for part, own in streams])

    def expected_requests(self, horizon_s: float) -> float:
        return sum(part.expected_requests(horizon_s) for part in self.of)

    def scaled(self, factor: float) -> Traffic:
        return Mix(of=tuple(part.scaled(factor) for part in self.of))

    def starting_at(self, hour_utc: float) -> Traffic:
        return Mix(of=tuple(part.starting_at(hour_utc) for part in self.of))

    def span_s(self) -> float:
        return max(part.span_s() for part in self.of)

    def requests_after(self, horizon_s: float) -> int:
        return sum(part.requests_after(horizon_s) for part in self.of)

    def largest_burst(self) -> int:
        return max(part.largest_burst() for part in self.of)
