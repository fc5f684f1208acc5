"""What AWS does not document: named assumptions, with presets that follow published measurements."""

from typing import Literal, NamedTuple

from pydantic import Field

from lambdalab.aws import limits
from lambdalab.model.base import Model
from lambdalab.model.distributions import (
    Distribution,
    Earliest,
    Exponential,
    LogNormal,
    PositiveSeconds,
    Seconds,
    Share,
    Uniform,
    Varying,
    VaryingLimit,
)
from lambdalab.model.triggers import SQS, Async, Stream, Sync, Trigger

LEAST_LIFE_S = 1.0  # so that replacing an idle environment over and over takes time


class Lifecycle(NamedTuple):
    """When Lambda removes environments. `Platform` describes each value."""

    idle_s: Distribution | float
    spare_idle_s: Distribution | float | None
    lifetime_s: Distribution | float
    replaced_ahead: float
    wait_for_free_s: float
    spare_kept: float


PRESETS = {
    # The idle limit is that of Lin, Ma and Shahrad (2025); Copik and others (2020) saw half of the spares outlast each.
    # Lifetimes were last measured in 2020, when early losses were rarest in the last runs: this takes few of those,
    # and replaces every environment.
    "today": Lifecycle(
        idle_s=Uniform(low=295, high=348),
        spare_idle_s=None,
        lifetime_s=Earliest(of=(Uniform(low=6_500, high=7_500), Exponential(mean=60_000))),
        replaced_ahead=1.0,
        wait_for_free_s=0.0,
        spare_kept=0.5,
    ),
    # What the seven runs of Mahmoudi and Khazaei (2020) show, rounded. A life ends in old age, or earlier at random.
    "2020": Lifecycle(
        idle_s=645.0,
        spare_idle_s=1_500.0,
        lifetime_s=Earliest(of=(Uniform(low=6_800, high=7_400), Exponential(mean=25_000))),
        replaced_ahead=0.85,
        wait_for_free_s=0.29,
        spare_kept=0.0,
    ),
}

# From a send until the request reaches its trigger. Each is fitted to a measured median and 99th percentile, from Bite-
# Sized Serverless (2022 and 2023) or, for S3 and the gateway, TriggerBench (2022). A stream's wait for a poll is extra.
DELIVERY_S = {
    "gateway": LogNormal(median=0.041, p99=0.151),
    "lambda": LogNormal(median=0.042, p99=0.06),  # how much later than a synchronous Task an asynchronous one started
    "sns": LogNormal(median=0.073, p99=0.225),
    "s3": LogNormal(median=1.345, p99=2.216),
    "eventbridge": LogNormal(median=0.148, p99=0.387),
    "sqs": LogNormal(median=0.016, p99=0.105),
    "sqs-fifo": LogNormal(median=0.028, p99=0.645),
    "kinesis": LogNormal(median=0.13, p99=0.8),
    "dynamodb": LogNormal(median=0.09, p99=0.37),
}
_NOT_MEASURED = {"eventbridge-v2": "eventbridge", "other": "lambda"}  # and what stands in for each


class Waits(Model):
    """Lambda's own waits between tries. They grow from the first to the longest.

    Examples
    --------
    >>> impatient = Platform(stream_waits=Waits(first_s=0.1, longest_s=1))
    """

    first_s: float = Field(ge=0.001, le=86_400, description="The first wait.")
    longest_s: float = Field(ge=0.001, le=86_400, description="The longest wait.")
    factor: float = Field(default=2.0, ge=1, le=100, description="Growth with each try.")
    spread: float = Field(default=0.0, ge=0, lt=1, description="Each wait is cut short at random, by up to this share.")


class Platform(Model):
    """The assumptions behind a simulation. Change one to see how much an answer rests on it.

    Examples
    --------
    >>> Platform(preset="2020").lifecycle().spare_idle_s
    1500.0
    >>> one_fixed_limit = Platform(idle_s=600, lifetime_s=float("inf"))
    """

    preset: Literal["today", "2020"] = Field(default="today", description="Starting values for the next six keys.")
    idle_s: VaryingLimit | None = Field(
        default=None, description="An environment that is idle this long is removed. Drawn anew each time."
    )
    spare_idle_s: VaryingLimit | None = Field(
        default=None,
        description="A separate idle limit for spares. If set, a function idle for `idle_s` loses all environments.",
    )
    lifetime_s: VaryingLimit | None = Field(
        default=None, description="An environment is retired at this age (1 s at least), once idle. `inf`: never."
    )
    replaced_ahead: Share | None = Field(
        default=None, description="The share of retired environments that get a replacement, ready before any call."
    )
    wait_for_free_s: float | None = Field(
        default=None,
        ge=0,
        le=60,
        description="A synchronous call that finds every environment busy waits this long before a new one is made.",
    )
    spare_kept: float | None = Field(
        default=None,
        ge=0,
        le=0.99,
        description="The chance that a spare at its idle limit is kept for as long again. 0 if you set either limit.",
    )
    scaling_limits_rate: bool = Field(
        default=True, description="Scaling also limits the growth in requests a second: 10 for each environment."
    )
    scaled_rate_kept_s: PositiveSeconds = Field(
        default=300.0, description="A rate that a function has scaled to is kept, unused, for once to twice this long."
    )
    rate_burst_s: float = Field(
        default=1.0, ge=0.1, le=3_600, description="The cap on requests a second can be saved up for this long."
    )
    shared_rate_cap: Literal["unreserved", "account"] = Field(
        default="unreserved", description="The concurrency from which the rate cap of unreserved functions follows."
    )
    second_init_share: Share = Field(
        default=1.0, description="An init that was cut off at the cap takes this share of its time when it runs again."
    )
    reset_restores: bool = Field(
        default=True, description="Whether a reset under SnapStart restores the snapshot. If false, it runs init."
    )
    capped_init_billed: bool = Field(default=True, description="An init that is cut off at the cap is billed.")
    old_snapshot_kept_s: Seconds = Field(
        default=0.0,
        description="Under SnapStart, a replaced version is deleted after this long. Until then it is billed.",
    )
    async_throttle_waits: Waits = Field(
        default=Waits(
            first_s=1.1 * limits.ASYNC_THROTTLE_WAITS_S[0], longest_s=limits.ASYNC_THROTTLE_WAITS_S[1], spread=0.1
        ),
        description="Waits of a throttled event. AWS gives 1 s to 5 minutes; measured waits ran up to a tenth over.",
    )
    sqs_throttled_batch: Literal["released", "held"] = Field(
        default="released",
        description="`released`: a throttled batch comes back when its visibility ends, as users report. "
        "`held`: the poller keeps retrying it until then, as AWS describes.",
    )
    sqs_throttle_waits: Waits = Field(
        default=Waits(first_s=1, longest_s=20),
        description="A throttled poller's waits. With `released` it pauses for the first and then polls again.",
    )
    sqs_returns_to: Literal["front", "back"] = Field(
        default="front", description="Where a standard queue puts a message that comes back, before its third receive."
    )
    sqs_least_hidden_s: float = Field(
        default=0.02,
        ge=0.001,
        le=60,
        description="A received message stays away this long, even with no visibility timeout.",
    )
    sqs_pollers_per_minute: float = Field(
        default=limits.SQS_BATCHES_PER_MINUTE,
        ge=0.01,
        le=1e6,
        description="How fast pollers grow while messages wait. Until November 2023 it was 60.",
    )
    sqs_poller_overhead_s: float = Field(
        default=0.1, ge=0, le=60, description="A poller's own time after each batch, in which it holds no environment."
    )
    sqs_backs_off: bool = Field(
        default=True, description="A throttle removes a poller, and failed batches rest and shrink the pollers."
    )
    sqs_error_rest_s: Varying = Field(
        default=Exponential(mean=7.5), description="A failed batch takes a poller out of work for this long."
    )
    sqs_error_made_up: float = Field(
        default=0.2,
        ge=0,
        le=1_000,
        description="Lambda replaces pollers that rest after a failed batch, up to this share of all pollers.",
    )
    sqs_error_pollers: int = Field(
        default=30,
        ge=0,
        le=limits.SQS_MAX_BATCHES,
        description="Under back-off, pollers are held to what the traffic needs, or to this many if that is more.",
    )
    sqs_deploy_overshoot: Share = Field(
        default=0.2, description="At a deployment, the pollers pass their limit by this share."
    )
    sqs_deploy_overlap_s: Seconds = Field(
        default=10.0, description="How long the pollers pass their limit at a deployment."
    )
    sqs_long_poll_s: float = Field(
        default=limits.SQS_LONG_POLL_S,
        ge=0,
        le=limits.MAX_BATCH_WINDOW_S,
        description="A shorter batch window lasts this long, unless a message arrives after its end.",
    )
    sqs_quiet_pollers: int = Field(
        default=limits.SQS_QUIET_BATCHES,
        ge=1,
        le=limits.SQS_MAX_BATCHES,
        description="The pollers that a quiet queue keeps, if it has no maximum concurrency.",
    )
    sqs_poller_idle_s: PositiveSeconds = Field(default=60.0, description="Pollers unused for this long are removed.")
    sqs_late_delete: bool = Field(
        default=True, description="A handler that outlasts the visibility timeout can still delete its messages."
    )
    gateway_burst_at_start: Share = Field(
        default=1.0,
        description="The share of its burst which a stage's or a route's throttle has at time 0. "
        "1 is an API that has been quiet. With 0, a load that it cannot sustain is throttled at once.",
    )
    table_burst_s: float = Field(
        default=limits.TABLE_BURST_S,
        ge=1,
        le=limits.TABLE_BURST_S,
        description="A provisioned DynamoDB table keeps so many seconds of unused capacity. AWS does not guarantee it.",
    )
    table_burst_at_start: Share = Field(
        default=1.0,
        description="The share of that burst capacity which a table has at time 0. "
        "1 is a table that has been quiet. With 0, a load that it cannot sustain is throttled at once.",
    )
    table_growth_s: Seconds = Field(
        default=limits.TABLE_GROWTH_S,
        description="An on-demand table takes twice a new peak after this long. AWS may be faster.",
    )
    delivery_s: Varying | None = Field(
        default=None,
        description="The time from a send until the request reaches its trigger, for every trigger but a direct call. "
        "Unset: the time that was measured for each.",
    )
    execution_start_s: Varying = Field(
        default=LogNormal(median=0.099, p99=0.25),
        description="From the start of a workflow's execution to its first state. Measured for Standard, in 2022.",
    )
    transition_s: Varying = Field(
        default=LogNormal(median=0.158, p99=0.3),
        description="From the end of a Task to the next state, in a Standard workflow. An upper bound, from 2024.",
    )
    express_transition_s: Varying = Field(
        default=0.02,
        description="From the end of a Task to the next state, in an Express workflow. Assumed, not measured.",
    )
    provisioning_delay_s: Seconds = Field(
        default=sum(limits.PROVISIONING_DELAYS_S) / 2,
        description="A rise in provisioned concurrency begins after this long. AWS gives 1 to 2 minutes.",
    )
    tracking_scale_in_minutes: int = Field(
        default=15, ge=1, le=1_440, description="Target tracking scales in after this many low minutes in a row."
    )
    stream_progress_resets_retries: bool = Field(
        default=True, description="A partial response that gets further starts the batch's count of retries afresh."
    )
    stream_waits: Waits = Field(
        default=Waits(first_s=1, longest_s=60), description="Waits before a failed or throttled batch is tried again."
    )

    def delivery_to(self, trigger: Trigger) -> Distribution | float:
        """The time from a send until the request reaches this trigger."""
        match trigger:
            case Async() if not trigger.delay_s:
                way = _NOT_MEASURED.get(trigger.service, trigger.service)
            case SQS():
                way = "sqs-fifo" if trigger.fifo_groups else "sqs"
            case Stream():
                way = "dynamodb" if trigger.table or trigger.poll_s == limits.TABLE_STREAM_POLL_S else "kinesis"
            case Sync() if trigger.gateway:
                way = "gateway"
            case _:
                return 0.0
        return DELIVERY_S[way] if self.delivery_s is None else self.delivery_s

    def lifecycle(self) -> Lifecycle:
        """The preset with this platform's own values over it. A `spare_idle_s` of None follows `idle_s`."""
        given = {name: value for name in Lifecycle._fields if (value := getattr(self, name)) is not None}
        if given.keys() & {"idle_s", "spare_idle_s"}:
            given.setdefault("spare_kept", 0.0)
        if "idle_s" in given:
            given.setdefault("spare_idle_s", None)
        return PRESETS[self.preset]._replace(**given)
