"""How requests reach a function, and what happens to them after a failure."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from lambdalab.aws import limits
from lambdalab.model.base import AS_SETTINGS, FieldError, Model, by_kind
from lambdalab.model.distributions import Share, Varying
from lambdalab.model.gateway import Authorizer, Throttle
from lambdalab.model.retries import Retry

MAX_LANES = 100_000


def _count_or_weights(value: Any) -> int | tuple[float, ...] | None:
    if isinstance(value, list | tuple):
        valid = all(isinstance(one, int | float) and not isinstance(one, bool) and 0 <= one < 1e100 for one in value)
        if not (valid and any(value) and len(value) <= MAX_LANES):
            raise ValueError(f"weights must be 1 to {MAX_LANES:,} numbers of at least 0, and not all 0")
        return tuple(map(float, value))
    if value is not None and not (isinstance(value, int | float) and 1 <= value <= MAX_LANES and value % 1 == 0):
        raise ValueError(f"must be a whole number from 1 to {MAX_LANES:,}, or a list of weights, not {value!r:.60}")
    return None if value is None else int(value)


_Count = Annotated[int, Field(ge=1, le=MAX_LANES)]
_Weight = Annotated[float, Field(ge=0)]
Keys = Annotated[_Count | tuple[_Weight, ...] | None, PlainValidator(_count_or_weights), AS_SETTINGS]


class Trigger(Model):
    """A way of invoking a function."""

    def stops_loops(self) -> bool:
        """Whether Lambda's count of a chain's invocations passes this way, so that it can stop a loop."""
        return True


AnyTrigger = Annotated[Trigger, by_kind(Trigger), AS_SETTINGS]


class Sync(Trigger):
    """A caller waits for the answer. Lambda neither queues nor retries; the caller may.

    Examples
    --------
    >>> Sync(retry=Retry.sdk("boto3-2026")).retry.attempts
    3
    """

    kind: Literal["sync"] = "sync"
    retry: Retry = Field(default_factory=Retry, description="The caller's tries, timeout and waits.")
    callers: int = Field(
        default=1, ge=1, le=MAX_LANES, description="Clients that share the traffic, each with its own retry quota."
    )
    gateway: Literal["rest", "http"] | None = Field(
        default=None, description="API Gateway in front, `rest` or `http`, with its timeout, throttle and price."
    )
    gateway_timeout_s: float | None = Field(
        default=None, ge=0.05, le=limits.MAX_TIMEOUT_S, description="The gateway's own timeout. Unset: 29 s or 30 s."
    )
    api: str | None = Field(default=None, description="The entry of the scenario's `apis` whose throttle applies.")
    throttle: Throttle | None = Field(
        default=None, description="This route's own throttle, which takes the place of its API's."
    )
    routes: float = Field(
        default=1, ge=1, le=10_000, description="Routes that share its traffic evenly. Each has the whole throttle."
    )
    authorizer: Authorizer | None = Field(default=None, description="A function that the gateway asks first.")

    @model_validator(mode="after")
    def _allowed(self) -> Self:
        for key in ("gateway_timeout_s", "api", "throttle", "authorizer"):
            if getattr(self, key) and not self.gateway:
                raise FieldError(key, "there is no gateway", "set gateway to 'rest' or 'http'")
        if self.gateway == "http" and self.front_timeout_s() > limits.HTTP_TIMEOUT_S:
            raise FieldError("gateway_timeout_s", f"an HTTP API allows at most {limits.HTTP_TIMEOUT_S:g}", "lower it")
        return self

    def stops_loops(self) -> bool:
        return self.gateway is None

    def front_timeout_s(self) -> float:
        """When the gateway gives up on a call. Infinite if there is none."""
        usual = {"rest": limits.REST_TIMEOUT_S, "http": limits.HTTP_TIMEOUT_S, None: float("inf")}
        return self.gateway_timeout_s or usual[self.gateway]


class Filtered(Trigger):
    """A trigger that can pass over some events."""

    filter_share: Share = Field(
        default=1.0, description="The share of events that passes its filter. The others never become requests."
    )


class _KeepsFailures(Filtered):
    on_failure: Literal["drop", "dead-letter-queue", "destination"] = Field(
        default="drop", description="Where a request goes when Lambda gives up on it."
    )
    delivery_failure_rate: Share = Field(
        default=0.0, description="The chance that a request cannot be delivered to `on_failure`."
    )

    @model_validator(mode="after")
    def _delivered_somewhere(self) -> Self:
        if self.delivery_failure_rate and self.on_failure == "drop":
            raise FieldError(
                "delivery_failure_rate", "nothing is delivered when on_failure is 'drop'", "set on_failure"
            )
        return self


class Async(_KeepsFailures):
    """Lambda queues the event and retries it, as for S3, SNS and EventBridge.

    Examples
    --------
    >>> no_repeats = Async(max_retries=0, on_failure="destination")
    """

    kind: Literal["async"] = "async"
    max_retries: int = Field(
        default=limits.ASYNC_MAX_RETRIES, ge=0, le=limits.ASYNC_MAX_RETRIES, description="Retries after an error."
    )
    max_age_s: float = Field(
        default=limits.ASYNC_MAX_AGE_S,
        ge=limits.ASYNC_MIN_AGE_S,
        le=limits.ASYNC_MAX_AGE_S,
        description="An event still waiting at this age is given up.",
    )
    service: Literal["lambda", "sns", "s3", "eventbridge", "eventbridge-v2", "other"] = Field(
        default="lambda",
        description="What hands the event to Lambda, which sets the delivery time. `lambda` is a direct invocation.",
    )
    delay_s: Varying = Field(
        default=0.0, description="A wait before each event reaches Lambda. It takes the place of the delivery time."
    )

    def stops_loops(self) -> bool:
        return self.service not in ("eventbridge", "other")


class Batched(Filtered):
    """A trigger whose poller hands over several requests at once."""

    batch_size: int
    batch_window_s: float = Field(
        default=0.0, ge=0, le=limits.MAX_BATCH_WINDOW_S, description="How long to wait for a batch to fill."
    )
    partial_responses: bool = Field(
        default=False,
        description="`ReportBatchItemFailures`: the handler names failed records. Otherwise it raises at the first.",
    )
    enabled: bool = Field(default=True, description="False pauses the pollers, so requests wait.")


class SQS(Batched):
    """Lambda's pollers read an SQS queue. A message that is not deleted comes back when its visibility ends.

    Examples
    --------
    >>> orders = SQS(batch_size=10, visibility_timeout_s=180, max_receive_count=5, maximum_concurrency=20)
    """

    kind: Literal["sqs"] = "sqs"
    batch_size: int = Field(
        default=limits.SQS_BATCH_SIZE, ge=1, le=limits.MAX_BATCH_SIZE, description="The most messages in a batch."
    )
    visibility_timeout_s: float = Field(
        default=limits.SQS_VISIBILITY_S,
        ge=0,
        le=limits.SQS_MAX_VISIBILITY_S,
        description="How long a received message stays hidden.",
    )
    max_receive_count: int | None = Field(
        default=None,
        ge=1,
        le=1_000,
        description="Receives after which a message goes to the dead-letter queue. Unset: there is no such queue.",
    )
    maximum_concurrency: int | None = Field(
        default=None,
        ge=limits.SQS_MAXIMUM_CONCURRENCY[0],
        le=limits.SQS_MAXIMUM_CONCURRENCY[1],
        description="The most batches at once. It limits the pollers, so it causes no throttles. "
        "A deployment can pass it.",
    )
    fifo_groups: Keys = Field(
        default=None, description="Makes the queue FIFO: a number of equally busy groups, or a weight for each."
    )
    delay_s: float = Field(
        default=0.0, ge=0, le=limits.SQS_MAX_DELAY_S, description="A new message stays hidden this long."
    )
    retention_s: float = Field(
        default=limits.SQS_RETENTION_S,
        ge=limits.SQS_MIN_RETENTION_S,
        le=limits.SQS_MAX_RETENTION_S,
        description="SQS deletes a message that is older than this.",
    )
    dead_letter_retention_s: float = Field(
        default=limits.SQS_RETENTION_S,
        ge=limits.SQS_MIN_RETENTION_S,
        le=limits.SQS_MAX_RETENTION_S,
        description="The dead-letter queue's retention. It counts from when a message was sent; for FIFO, moved.",
    )
    high_throughput: bool = Field(
        default=False, description="Lifts a FIFO queue's limit of 300 sends and 300 receives a second to the Region's."
    )

    @model_validator(mode="after")
    def _allowed(self) -> Self:
        most = limits.SQS_BATCH_SIZE
        if self.fifo_groups and self.batch_size > most:
            raise FieldError("batch_size", f"a FIFO queue allows at most {most}", "lower it")
        if self.fifo_groups and self.batch_window_s:
            raise FieldError("batch_window_s", "a FIFO queue allows no window", "remove it")
        if self.batch_size > most and self.batch_window_s < 1:
            raise FieldError("batch_size", f"above {most}, AWS needs a window", "set batch_window_s to 1 or more")
        if self.high_throughput and not self.fifo_groups:
            raise FieldError("high_throughput", "is for a FIFO queue, and a standard one has no limit", "remove it")
        return self

    def calls_per_s(self, region: str) -> float | None:
        """The limit on its sends, and on its receives. None for a standard queue."""
        if self.high_throughput:
            return limits.SQS_HIGH_THROUGHPUT_REGIONS.get(region, limits.SQS_HIGH_THROUGHPUT_CALLS_PER_S)
        return limits.SQS_FIFO_CALLS_PER_S if self.fifo_groups else None


class Stream(Batched, _KeepsFailures):
    """Lambda reads the shards of a Kinesis or DynamoDB stream in order. Nothing passes a failing batch.

    Examples
    --------
    >>> clicks = Stream(shards=4, max_retries=3, bisect=True, on_failure="destination")
    """

    kind: Literal["stream"] = "stream"
    table: str | None = Field(
        default=None, description="The DynamoDB table whose stream this is. Each write to it adds a record."
    )
    shards: int = Field(default=1, ge=1, le=MAX_LANES, description="The number of shards in the stream.")
    keys: Keys = Field(
        default=None,
        description="Partition keys: a number of equally busy ones, or a weight for each. Each is hashed to one shard, "
        "so two can meet. Unset: those of its `table`, or so many that all shards are equally busy.",
    )
    batch_size: int = Field(
        default=limits.STREAM_BATCH_SIZE, ge=1, le=limits.MAX_BATCH_SIZE, description="The most records in a batch."
    )
    parallelization_factor: int = Field(
        default=1, ge=1, le=limits.STREAM_MAX_PARALLELIZATION, description="Batches at once for each shard."
    )
    max_retries: int | None = Field(
        default=None,
        ge=0,
        le=limits.STREAM_MAX_RETRIES,
        description="Retries of a batch. A throttle uses none. Unset: until it expires.",
    )
    max_age_s: float | None = Field(
        default=None,
        ge=limits.STREAM_MIN_RECORD_AGE_S,
        le=limits.STREAM_MAX_RECORD_AGE_S,
        description="Lambda gives up on a record that is older than this.",
    )
    bisect: bool = Field(default=False, description="A failed batch is halved. That uses no retry.")
    retention_s: float = Field(
        default=limits.STREAM_RETENTION_S,
        ge=limits.STREAM_RETENTION_S,
        le=limits.STREAM_MAX_RETENTION_S,
        description="How long the stream keeps a record.",
    )
    poll_s: float = Field(
        default=limits.STREAM_POLL_S,
        ge=0.01,
        le=60,
        description="Time between polls of a quiet shard. With `table`, the default is 0.25.",
    )

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        if fields.get("table"):
            fields.setdefault("poll_s", limits.TABLE_STREAM_POLL_S)
        super().__init__(*unnamed, **fields)

    def settings(self) -> dict[str, Any]:
        return super().settings() | ({"poll_s": self.poll_s} if self.table else {})

    @model_validator(mode="after")
    def _allowed(self) -> Self:
        if self.on_failure == "dead-letter-queue":
            raise FieldError(
                "on_failure", "a function's dead-letter queue does not apply to streams", "use 'destination'"
            )
        return self

    def stops_loops(self) -> bool:
        return False
