"""Ways to keep environments ready: provisioned concurrency that follows a schedule or the load, and pings."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from lambdalab.aws import limits, prices
from lambdalab.model.account import MAX_CONCURRENCY
from lambdalab.model.base import AS_SETTINGS, FieldError, Model, of_kind
from lambdalab.model.distributions import Seconds
from lambdalab.model.traffic import DAY_S

Environments = Annotated[int, Field(ge=0, le=MAX_CONCURRENCY)]


class AutoScaling(Model):
    """Provisioned concurrency that changes during a run. A rise takes minutes to be ready; a fall is at once."""

    def at_start(self, start_hour_utc: float = 0) -> int:
        """The environments that are ready at time 0, which falls at that hour."""
        raise NotImplementedError

    def most(self) -> int:
        """The most that it ever asks for."""
        raise NotImplementedError


class Schedule(AutoScaling):
    """The same amounts at the same hours of each day, in UTC. Time 0 is the scenario's `start_hour_utc`.

    Examples
    --------
    >>> Schedule(at_hour=[8, 20], count=[50, 0]).at_start()
    0
    """

    kind: Literal["schedule"] = "schedule"
    at_hour: tuple[Annotated[float, Field(ge=0, lt=24)], ...] = Field(
        min_length=1, max_length=1_440, description="When each amount is asked for. 7.5 is half past seven."
    )
    count: tuple[Environments, ...] = Field(
        description="The provisioned concurrency from each `at_hour` until the next."
    )
    days_per_month: float | None = Field(
        default=None,
        gt=0,
        le=31,
        description="The days in a month on which the schedule runs. The other days are billed at its lowest count.",
    )

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.count) != len(self.at_hour):
            raise FieldError("count", f"give one for each of the {len(self.at_hour)} hours in at_hour")
        if len(set(self.at_hour)) < len(self.at_hour):
            raise FieldError("at_hour", "an hour is given twice", "remove one")
        return self

    def actions(self, start_hour_utc: float = 0) -> list[tuple[float, int]]:
        """A day's amounts in order, each with the hours from time 0 to it."""
        return sorted(((hour - start_hour_utc) % 24, n) for hour, n in zip(self.at_hour, self.count, strict=True))

    def at_start(self, start_hour_utc: float = 0) -> int:
        actions = self.actions(start_hour_utc)
        return actions[0 if actions[0][0] == 0 else -1][1]

    def most(self) -> int:
        return max(self.count)

    def mean_count(self) -> float:
        """The amount that it holds on average, over a month."""
        hours, counts = zip(*self.actions(), strict=True)
        lasts_hours = (later - earlier for earlier, later in pairwise([*hours, hours[0] + 24]))
        of_a_day = sum(count * length / 24 for count, length in zip(counts, lasts_hours, strict=True))
        share_of_days = min((self.days_per_month or 31) * DAY_S / prices.MONTH_S, 1)
        return min(counts) + share_of_days * (of_a_day - min(counts))


class Tracking(AutoScaling):
    """Target tracking: Application Auto Scaling follows the mean utilisation of each minute.

    Examples
    --------
    >>> Tracking(target=0.7, min=5, max=100).at_start()
    5
    """

    kind: Literal["tracking"] = "tracking"
    target: float = Field(
        default=0.7,
        ge=limits.TRACKING_TARGETS[0],
        le=limits.TRACKING_TARGETS[1],
        description="The share of the environments that should be busy.",
    )
    min: Environments = Field(
        default=1,
        description="The least provisioned concurrency, which is also the amount at time 0. Tracking needs at least 1.",
    )
    max: Environments = Field(description="The most provisioned concurrency.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.at_start():
            raise FieldError("max", f"{self.max} is below {self.at_start()}, the least", "raise it")
        return self

    def at_start(self, start_hour_utc: float = 0) -> int:
        return self.min or 1

    def most(self) -> int:
        return self.max


def _number_or_kind(value: Any, number: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, Mapping | AutoScaling):
        return of_kind(AutoScaling, value)
    if isinstance(value, int | float) and not (0 <= value <= MAX_CONCURRENCY and value % 1 == 0):
        rule = "at least 0" if value < 0 else f"at most {MAX_CONCURRENCY:,}" if value % 1 == 0 else "a whole number"
        raise ValueError(f"must be {rule}, not {value}")
    try:
        return number(value)
    except ValueError:
        raise ValueError(f"must be a whole number, a schedule or tracking, not {value!r:.60}") from None


AnyProvisioning = Annotated[Environments | AutoScaling, WrapValidator(_number_or_kind), AS_SETTINGS]


class KeepWarm(Model):
    """Pings that keep environments from going idle. They are invoked and billed, but are no one's requests.

    Examples
    --------
    >>> five_warm = KeepWarm(every_s=240, count=5)
    """

    every_s: float = Field(default=240.0, ge=1, le=86_400, description="Time between rounds. The first is at time 0.")
    count: int = Field(default=1, ge=1, le=10_000, description="Pings sent at once. Each keeps one environment warm.")
    duration_s: Seconds = Field(default=0.05, description="How long a ping holds its environment, after any init.")
