"""How a client tries again: a caller of the function, or the handler's own call to a dependency."""

import math
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lambdalab.aws.sdk import SDK_DEFAULTS
from lambdalab.model.base import MAX_TIME_S, FieldError, Model
from lambdalab.model.distributions import PositiveSeconds, Seconds
from lambdalab.support.errors import unknown

# TOML has no None, so a file lifts a preset's limits with these.
_NONE_IN_FILES = {"timeout_s": math.inf, "cap_s": math.inf, "quota": False}


def _or_inf(**lowest: float) -> dict[str, Any]:
    """The JSON Schema of a time or `inf`, which JSON cannot spell."""
    return {"anyOf": [{"type": "number", **lowest, "maximum": MAX_TIME_S}, {"type": "number", "minimum": 1e308}]}


class RetryQuota(Model):
    """Tokens that retries spend and successes earn back, so that a client stops retrying when most calls fail.

    A first-try success earns one token; a later success refunds the last retry. First tries are never blocked.

    Examples
    --------
    >>> Retry(attempts=3, quota=RetryQuota(tokens=100, cost=10)).quota.cost
    10
    """

    tokens: int = Field(
        default=500,
        ge=0,
        le=10**9,
        description="The tokens that the client starts with, and the most that it can hold.",
    )
    cost: int = Field(default=5, ge=0, le=10**9, description="Tokens spent on a retry after an error.")
    throttle_cost: int | None = Field(
        default=None, ge=0, le=10**9, description="Tokens spent on a retry after a throttle. Unset: `cost`."
    )
    timeout_cost: int | None = Field(
        default=None, ge=0, le=10**9, description="Tokens spent on a retry after a timeout. Unset: `cost`."
    )


class Retry(Model):
    """Attempts, a timeout for each, and the waits between them.

    Before retry k, counted from 0, the ceiling is `min(base_s * factor**k, cap_s)`. The wait is the ceiling itself
    with no jitter, uniform below it with full jitter, and uniform in its upper half with equal jitter. With
    decorrelated jitter it is uniform between `base_s` and three times the last wait, up to `cap_s`.

    Examples
    --------
    >>> Retry(attempts=4, base_s=1, jitter="none").longest_wait_s(2)
    4.0
    >>> Retry.sdk("boto3-legacy").attempts
    5
    """

    preset: str | None = Field(
        default=None,
        description="An SDK's defaults as starting values for the other keys.",
        json_schema_extra={"enum": [*SDK_DEFAULTS]},
    )
    attempts: int = Field(default=1, ge=1, le=1_000, description="All tries, the first included.")
    timeout_s: PositiveSeconds | None = Field(
        default=None,
        description="The client gives up on a try after this long. The work itself goes on. `inf`: never.",
        json_schema_extra=_or_inf(exclusiveMinimum=0),
    )
    base_s: Seconds = Field(default=0.1, description="The first ceiling on the wait.")
    throttle_base_s: Seconds | None = Field(
        default=None, description="The first ceiling on the wait after a throttle. Unset: `base_s`."
    )
    factor: float = Field(default=2.0, ge=1, le=100, description="Growth of the ceiling with each retry.")
    cap_s: Seconds | None = Field(
        default=20.0, description="The highest ceiling. `inf`: none.", json_schema_extra=_or_inf(minimum=0)
    )
    jitter: Literal["none", "full", "equal", "decorrelated"] = Field(default="full", description="How waits vary.")
    throttle_jitter: Literal["none", "full", "equal"] | None = Field(
        default=None, description="How waits vary after a throttle. Unset: `jitter`."
    )
    quota: RetryQuota | None = Field(
        default=None,
        description="A budget for retries. Unset or `false`: none.",
        json_schema_extra={"anyOf": [{"$ref": "#/definitions/RetryQuota"}, {"const": False}]},
    )
    function_errors: bool = Field(
        default=True,
        description="A caller also retries when the function fails. False in the presets, since that is HTTP 200.",
    )

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        for name, none in _NONE_IN_FILES.items():
            if isinstance(fields.get(name), type(none)) and fields[name] == none:
                fields[name] = None
        preset = _preset(fields.get("preset"))
        if "jitter" in fields:  # one that is asked for holds after throttles too
            preset.pop("throttle_jitter", None)
        super().__init__(*unnamed, **preset | fields)
        self.model_fields_set.intersection_update(fields)  # so that `replace` can change the preset

    @model_validator(mode="after")
    def _one_kind_of_ceiling(self) -> Self:
        if self.jitter == "decorrelated" and self.throttle_jitter:
            raise FieldError("throttle_jitter", "cannot be mixed with decorrelated jitter", "remove one of them")
        return self

    @classmethod
    def sdk(cls, preset: str, **changes: Any) -> Self:
        """An SDK's defaults: see `lambdalab.aws.sdk.SDK_DEFAULTS`."""
        return cls(preset=preset, **changes)

    def settings(self) -> dict[str, Any]:
        start = Retry(preset=self.preset)
        changed = {name: value for name, value in self if value != getattr(start, name)}
        if {"jitter", "throttle_jitter"} & changed.keys():  # naming the first lifts a preset's second
            changed.pop("throttle_jitter", None)
            changed |= {name: value for name, value in self if name.endswith("jitter") and value}
        none = _NONE_IN_FILES | {"throttle_base_s": self.base_s}
        settings = {name: none[name] if value is None else value for name, value in changed.items()}
        if changed.get("quota"):
            settings["quota"] = changed["quota"].settings()
        return {"preset": self.preset, **settings} if self.preset else settings

    def first_wait_s(self, throttled: bool = False) -> float:
        """The ceiling before the first retry, were there no cap."""
        return self.throttle_base_s if throttled and self.throttle_base_s is not None else self.base_s

    def jitter_after(self, throttled: bool) -> str:
        """How the wait varies after a throttle, or after any other failure."""
        return self.throttle_jitter if throttled and self.throttle_jitter else self.jitter

    def longest_wait_s(self, retry: int, throttled: bool = False) -> float:
        """The longest wait before a retry, counted from 0."""
        factor, power = (3.0, retry + 1) if self.jitter == "decorrelated" else (self.factor, retry)
        ceiling_s = self.first_wait_s(throttled) * math.prod([factor] * power)  # unlike **, this cannot overflow
        return min(MAX_TIME_S if self.cap_s is None else self.cap_s, ceiling_s) if self.first_wait_s(throttled) else 0.0

    def mean_wait_s(self, retry: int, throttled: bool = False) -> float:
        """The mean wait before a retry. For decorrelated jitter it is exact until the cap binds, and then too high."""
        if self.jitter != "decorrelated":
            share = {"none": 1, "full": 0.5, "equal": 0.75}[self.jitter_after(throttled)]
            return self.longest_wait_s(retry, throttled) * share
        base_s = self.first_wait_s(throttled)
        return min(base_s * (2 * 1.5 ** (retry + 1) - 1), self.longest_wait_s(retry, throttled))


def _preset(name: object) -> dict[str, Any]:
    if name is None:
        return {}
    if not isinstance(name, str) or name not in SDK_DEFAULTS:
        raise FieldError("preset", unknown("preset", name, SDK_DEFAULTS))
    return {"function_errors": False, **SDK_DEFAULTS[name].settings}
