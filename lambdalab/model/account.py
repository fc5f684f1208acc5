"""The limits that an account's functions share in one Region."""

from typing import Annotated, Literal

from pydantic import Field

from lambdalab.aws import limits
from lambdalab.model.base import AS_SETTINGS, Model, by_kind
from lambdalab.model.distributions import Seconds

MAX_CONCURRENCY = 1_000_000


def allocated(provisioned: int, reserved: int | None) -> int:
    """The concurrency that a function takes out of the account's shared pool."""
    return provisioned if reserved is None else reserved


def least_concurrency(total_allocated: int) -> int:
    """The smallest account limit under which AWS lets functions set this much aside."""
    return total_allocated + limits.UNRESERVED_FLOOR if total_allocated else 1


class Scaling(Model):
    """How fast new environments can be made."""

    burst: int = Field(
        default=limits.SCALING_BURST, ge=1, le=10**9, description="New environments that can be made at once."
    )
    per_minute: float


class PerFunctionScaling(Scaling):
    """Today's rule: each function has its own allowance of new environments, refilled smoothly.

    Examples
    --------
    >>> PerFunctionScaling().per_minute
    6000
    """

    kind: Literal["per-function"] = "per-function"
    per_minute: float = Field(
        default=limits.SCALING_PER_MINUTE,
        ge=0,
        le=1e12,
        description="New environments that are added to the allowance each minute.",
    )


class RegionalScaling(Scaling):
    """The rule until December 2023: one allowance for all functions of a Region.

    Examples
    --------
    >>> tokyo_in_2023 = Account(concurrency=2000, scaling=RegionalScaling(burst=1000))
    """

    kind: Literal["regional"] = "regional"
    per_minute: float = Field(
        default=limits.REGIONAL_PER_MINUTE,
        ge=0,
        le=1e12,
        description="New environments that are added to the allowance each minute.",
    )
    refill_every_s: Seconds = Field(
        default=60.0, description="Assumed: it refills in steps this far apart, as in AWS's examples. 0: smoothly."
    )


class Account(Model):
    """One AWS account in one Region.

    Examples
    --------
    >>> brand_new = Account(concurrency=10)
    """

    concurrency: int = Field(
        default=limits.ACCOUNT_CONCURRENCY, ge=1, le=MAX_CONCURRENCY, description="Invocations in flight at once."
    )
    reserved_by_others: int = Field(
        default=0, ge=0, le=MAX_CONCURRENCY, description="Concurrency that functions outside the scenario set aside."
    )
    scaling: Annotated[Scaling, by_kind(Scaling), AS_SETTINGS] = Field(
        default_factory=PerFunctionScaling, description="How fast new environments can be made."
    )
    gateway_rate_per_s: float = Field(
        default=limits.GATEWAY_RATE_PER_S, ge=0, le=1e9, description="API Gateway's throttle, shared by all APIs."
    )
    gateway_burst: int = Field(
        default=limits.GATEWAY_BURST, ge=0, le=10**9, description="Calls that API Gateway takes at once."
    )
    transitions_per_s: float | None = Field(
        default=None, ge=1e-3, le=1e9, description="The quota on Standard workflows' transitions. Unset: the Region's."
    )
    execution_starts_per_s: float | None = Field(
        default=None, ge=1e-3, le=1e9, description="The quota on starts of Standard workflows. Unset: the Region's."
    )
    express_starts_per_s: float = Field(
        default=limits.EXPRESS_STARTS_PER_S, ge=1, le=1e9, description="The quota on asynchronous Express starts."
    )
    billing: Literal["today", "2020"] = Field(
        default="today", description="`2020` rounds up to 100 ms, not 1 ms, and leaves on-demand init unbilled."
    )

    def workflow_quotas(self, region: str) -> tuple[float, float, float]:
        """For Standard workflows: transitions a second, starts a second, and starts at once."""
        size = region not in limits.LARGEST_WORKFLOW_REGIONS
        starts_per_s = self.execution_starts_per_s or limits.STANDARD_STARTS_PER_S[size]
        transitions_per_s = self.transitions_per_s or limits.TRANSITIONS_PER_S[size]
        return transitions_per_s, starts_per_s, max(starts_per_s, limits.STANDARD_STARTS_BURST[size])
