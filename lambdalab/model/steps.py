"""A handler as ordered calls: to its dependencies, and to other functions."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lambdalab.model.base import FieldError, Model
from lambdalab.model.distributions import Seconds, Share, Varying, lowest_of
from lambdalab.model.retries import Retry

MAX_STEPS = 30
MAX_COUNT = 1_000_000


class Outage(Model):
    """A time during which every call to a dependency fails.

    Examples
    --------
    >>> no_route = Outage(start_s=60, end_s=600, hangs=True)
    """

    start_s: Seconds = Field(description="When it starts.")
    end_s: Seconds = Field(description="When it ends.")
    hangs: bool = Field(default=False, description="If true, calls hang until they time out. If false, they fail.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.end_s < self.start_s:
            raise FieldError("end_s", f"{self.end_s:g} is before start_s, {self.start_s:g}", "swap them")
        return self


class Endpoint(Model):
    """How something that a handler calls answers, and how it fails."""

    latency_s: Varying = Field(default=0.0, description="How long one try takes.")
    failure_rate: Share = Field(default=0.0, description="The chance that a try fails.")
    outages: tuple[Outage, ...] = Field(default=(), max_length=1_000, description="When the dependency is down.")
    rate_limit_per_s: float | None = Field(
        default=None, ge=1e-6, description="Tries a second that the dependency takes, from all environments together."
    )
    over_limit: Literal["throttle", "queue"] = Field(
        default="throttle",
        description="Whether a try above the rate limit is refused or waits. It waits even if its client has left.",
    )


class Step(Endpoint):
    """One call that the handler makes for each request. If its last try fails, so does the request.

    A failed try commits nothing. A try that is merely too slow still commits, after its client has given up.
    With `calls`, `sends` or `uses`, the step's own latency and failures come first, as the way there.

    Examples
    --------
    >>> insert = Step(name="insert", latency_s=0.01, failure_rate=2e-5, commits=True)
    >>> read = Step(name="read", latency_s=0.02, rate_limit_per_s=40, retry=Retry.sdk("boto3-2026"))
    >>> ten_queries_two_at_a_time = Step(uses="db", count=10, parallel=2)
    """

    name: str = Field(default="", description="Names the step in a sweep, as in `worker.steps.read.failure_rate`.")
    repeat_failure_rate: Share | None = Field(
        default=None, description="The chance that the try after a failed one fails too. Unset: independent."
    )
    retry: Retry = Field(default_factory=Retry, description="Tries, timeout and waits. Each environment has a quota.")
    commits: bool = Field(default=False, description="The step has a side effect, such as a write.")
    idempotency_key: bool = Field(default=False, description="A repeat of the side effect does nothing.")
    calls: str | None = Field(default=None, description="A function to invoke and wait for. Both are billed meanwhile.")
    sends: tuple[str, ...] = Field(
        default=(),
        max_length=10_000,
        description="A function to send a message to, by its own trigger; or several, as through a topic.",
        json_schema_extra={"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]},
    )
    uses: str | None = Field(default=None, description="A shared dependency to call and wait for.")
    write_units: float | None = Field(
        default=None,
        ge=0,
        le=1e6,
        description="Write units that each call takes of the table that it `uses`: one for each KB written.",
    )
    read_units: float | None = Field(
        default=None,
        ge=0,
        le=1e6,
        description="Read units that each call takes: 1 for 4 KB, or 0.5 if eventually consistent. "
        "If neither kind is stated, the step's load on the table is unknown.",
    )
    count: Varying = Field(default=1.0, description="Calls for each request. 0.1 means one time in ten.")
    parallel: int = Field(
        default=1, ge=1, le=10_000, description="How many of the step's calls run at once, as in a thread pool."
    )

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        if isinstance(fields.get("sends"), str):
            fields["sends"] = [fields["sends"]]
        super().__init__(*unnamed, **fields)

    @model_validator(mode="after")
    def _meaningful(self) -> Self:
        if self.idempotency_key and not self.commits:
            raise FieldError("idempotency_key", "only guards a side effect", "set commits = true as well")
        if len(given := [key for key in ("calls", "sends", "uses") if getattr(self, key)]) > 1:
            raise FieldError(given[1], f"a step does one thing, and this one {given[0]}", "make it two steps")
        if lowest_of(self.count) > MAX_COUNT:
            raise FieldError("count", f"a fan-out may be at most {MAX_COUNT:,}", "lower it")
        return self

    def states_units(self) -> bool:
        """Whether it says what a call takes of a table. A step that states one kind of unit takes none of the other."""
        return self.write_units is not None or self.read_units is not None

    def may_write(self) -> bool:
        """Whether it writes to the table that it uses, or does not say."""
        return bool(self.write_units) or not self.states_units()
