"""One Lambda function: its settings, how its code behaves, and the traffic that it gets."""

import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from lambdalab.aws import limits
from lambdalab.model import replay  # noqa: F401  (so that a table can name its kinds of traffic)
from lambdalab.model.base import FieldError, FrozenDict, Model
from lambdalab.model.distributions import Seconds, Share, Varying, lowest_of
from lambdalab.model.provisioning import AnyProvisioning, Environments, KeepWarm
from lambdalab.model.steps import MAX_STEPS, Step
from lambdalab.model.traffic import AnyTraffic, NoTraffic
from lambdalab.model.triggers import AnyTrigger, Sync
from lambdalab.support import errors

Memory = Annotated[int, Field(ge=limits.MIN_MEMORY_MB, le=limits.MAX_MEMORY_MB)]
Megabytes = Annotated[float, Field(ge=0, le=1e6)]

NAME = r"[^.\x00-\x1f]{1,200}"
MAX_SOURCES = 1_000

_HANDLER_KEYS = ("duration_s", "per_record_s", "steps")


def function_of(source: str) -> str:
    """The function that a source belongs to: "worker", for both "worker" and "worker.orders"."""
    return source.partition(".")[0]


def source_path(source: str) -> str:
    """The dotted path of a source's table: "worker", or "worker.sources.orders"."""
    return source.replace(".", ".sources.", 1)


def check_names(table: str, names: Iterable[str]) -> None:
    """Refuses a name that a dotted path could not hold."""
    for name in names:
        if not re.fullmatch(NAME, name):
            raise FieldError(table, f"{name!r:.60} cannot be a name", "use 1 to 200 characters and no dot")


def overlap(path: str, other: str) -> bool:
    """Whether one dotted path is the other, or lies under it."""
    return f"{path}.".startswith(f"{other}.") or other.startswith(f"{path}.")


def offers_snapstart(runtime: str | None) -> bool | None:
    """Whether a runtime has SnapStart. None if there is none, or it is a language without its version."""
    name = (runtime or "").lower()
    found = re.match(r"(java|python|dotnet)(\d+(?:\.\d+)?)?", name)
    if not found or not found[2]:
        return None if found or not name else False
    return tuple(map(int, found[2].split("."))) >= limits.SNAPSTART_RUNTIMES[found[1]]


class SnapStart(Model):
    """New environments restore a snapshot in place of running init.

    Examples
    --------
    >>> java = SnapStart(restore_s=0.5, charged=False)
    """

    restore_s: Varying = Field(description="How long a restore takes.")
    charged: bool = Field(default=True, description="The cache and each restore are paid for. False for Java.")


class Source(Model):
    """One of several ways into a function. Its sources share its environments and its concurrency.

    Examples
    --------
    >>> import lambdalab as ll
    >>> orders = Source(trigger=ll.SQS(maximum_concurrency=10), traffic=ll.Poisson(rate_per_s=50))
    >>> admin = Source(trigger=ll.Sync(gateway="http"), traffic=ll.Poisson(rate_per_s=1), duration_s=0.02)
    >>> worker = Function(duration_s=0.1, reserved=20, sources={"orders": orders, "admin": admin})
    """

    trigger: AnyTrigger = Field(default_factory=Sync, description="How its requests reach the function.")
    traffic: AnyTraffic = Field(
        default_factory=NoTraffic, description="When requests arrive from outside. Unset: only steps feed it."
    )
    duration_s: Varying | None = Field(default=None, description="This source's own value, in place of the function's.")
    per_record_s: Varying | None = Field(
        default=None, description="This source's own value, in place of the function's."
    )
    steps: Annotated[tuple[Step, ...], Field(max_length=MAX_STEPS)] | None = Field(
        default=None, description="This source's own steps, in place of the function's."
    )

    @model_validator(mode="after")
    def _steps_have_their_own_names(self) -> Self:
        _check_step_names(self.steps or ())
        return self

    def own_keys(self) -> dict[str, Any]:
        """The keys that it does not take from its function."""
        return {key: value for key, value in self if value is not None}


def _check_step_names(steps: Iterable[Step]) -> None:
    names = [step.name for step in steps if step.name]
    if len(set(names)) < len(names):
        raise FieldError("steps", f"two are named {max(names, key=names.count)!r:.60}", "give each its own name")


class Function(Model):
    """A Lambda function and its traffic. Settings default to AWS's own.

    An invocation takes `duration_s`, and then for each of its requests `per_record_s` and the `steps`.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.1, init_s=5, timeout_s=30, traffic=ll.Poisson(rate_per_s=40))
    >>> api.replace({"provisioned": 10, "traffic.rate_per_s": 400}).traffic
    Poisson(rate_per_s=400.0)
    """

    model_config = ConfigDict(json_schema_extra={"anyOf": [{"required": [key]} for key in (*_HANDLER_KEYS, "sources")]})

    traffic: AnyTraffic = Field(
        default_factory=NoTraffic, description="When requests arrive from outside. Unset: only other functions feed it."
    )
    trigger: AnyTrigger = Field(default_factory=Sync, description="How requests reach the function.")
    sources: dict[str, Source] = Field(
        default_factory=FrozenDict,
        max_length=MAX_SOURCES,
        description="Several named triggers, each with its own traffic.",
        json_schema_extra={"propertyNames": {"pattern": f"^{NAME}$"}},
    )

    memory_mb: Memory = Field(default=limits.MIN_MEMORY_MB, description="Memory, which also buys CPU.")
    timeout_s: float = Field(
        default=limits.DEFAULT_TIMEOUT_S,
        ge=1,
        le=limits.MAX_TIMEOUT_S,
        description="Lambda stops an invocation after this long.",
    )
    architecture: Literal["x86_64", "arm64"] = Field(default="x86_64", description="Sets the price, not the speed.")
    edge: bool = Field(default=False, description="It runs on Lambda@Edge, which has its own prices.")
    runtime: str | None = Field(
        default=None,
        max_length=100,
        description="Such as `java21` or `python3.13`. It only tells `recommend` whether SnapStart can be had.",
    )
    tmp_mb: int = Field(
        default=limits.MIN_TMP_MB, ge=limits.MIN_TMP_MB, le=limits.MAX_TMP_MB, description="The size of `/tmp`."
    )
    reserved: Environments | None = Field(
        default=None, description="Reserved concurrency: set aside for this function, and the most that it can use."
    )
    provisioned: AnyProvisioning = Field(
        default=0, description="Environments kept ready: a number, from time 0, or a schedule or target tracking."
    )
    keep_warm: KeepWarm | None = Field(default=None, description="Pings that keep on-demand environments warm.")
    recursion: Literal["terminate", "allow"] = Field(
        default="terminate",
        description="With `terminate`, Lambda stops a loop that reaches this function a 17th time. `allow` does not.",
    )
    snapstart: SnapStart | None = Field(default=None, description="Turns SnapStart on.")
    qualifier: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="The version or alias that is called. Unset: one that is published, where that is needed.",
    )

    duration_s: Varying = Field(default=0.0, description="The handler's time for each invocation.")
    per_record_s: Varying = Field(default=0.0, description="Further time for each request in a batch.")
    steps: tuple[Step, ...] = Field(default=(), max_length=MAX_STEPS, description="Calls made for each request.")
    init_s: Varying = Field(default=0.0, description="The time that a new environment takes to start.")
    first_call_s: Varying = Field(default=0.0, description="Further time in the first call after init: lazy set-up.")
    cpu_share: Share | None = Field(
        default=None,
        description="The share of `duration_s` and `per_record_s` spent computing, which memory speeds up. "
        "Unset: memory changes only the price.",
    )
    measured_at_mb: Memory | None = Field(
        default=None, description="The memory at which the durations and `cpu_share` were measured. Unset: `memory_mb`."
    )
    threads: int = Field(default=1, ge=1, le=limits.MAX_THREADS, description="Threads that can compute at once.")

    error_rate: Share = Field(default=0.0, description="The chance that an invocation raises, at its end.")
    crash_rate: Share = Field(
        default=0.0, description="The chance that the runtime dies at the end of an invocation, and is reset."
    )
    record_error_rate: Share = Field(default=0.0, description="The chance that one request fails, each time it runs.")
    poison_rate: Share = Field(default=0.0, description="The share of requests that fail every time.")
    poison: tuple[Annotated[int, Field(ge=0, le=10**15)], ...] = Field(
        default=(), description="Particular requests that fail every time, numbered from 0 in order of arrival."
    )

    memory_used_mb: Megabytes | None = Field(default=None, description="Memory in use before any leak.")
    memory_leak_mb: Megabytes = Field(default=0.0, description="Memory that each invocation keeps, until a reset.")
    out_of_memory: Literal["crash", "timeout"] = Field(
        default="crash", description="With no memory left the runtime is killed, or stalls until the timeout."
    )
    tmp_leak_mb: Megabytes = Field(
        default=0.0, description="What each invocation leaves in `/tmp`. Once that is full the handler raises."
    )

    log_bytes: float | None = Field(
        default=None,
        ge=0,
        le=1e10,
        description="Bytes that the handler logs in an invocation, on average. "
        "Unset: unknown, so the bill has only the lines that Lambda itself logs.",
    )
    log_class: Literal["standard", "infrequent_access", "off"] = Field(
        default="standard", description="The class of its log group, which sets the price. `off`: it sends no logs."
    )

    warm_at_start: Environments = Field(
        default=0, description="Idle environments at time 0, of mixed ages. A queue starts with as many pollers."
    )
    deploy_at_s: tuple[Seconds, ...] = Field(
        default=(), description="Deployments: new versions, which retire every environment."
    )
    unknown: tuple[str, ...] = Field(
        default=(), description="The keys whose values are guesses. Setting a key with `replace` takes it off the list."
    )

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        if fields.get("traffic", True) is None:
            del fields["traffic"]
        # Pinned now, so that a later change of memory changes the duration.
        if fields.get("cpu_share") is not None and fields.get("measured_at_mb") is None:
            fields["measured_at_mb"] = fields.get("memory_mb", limits.MIN_MEMORY_MB)
        super().__init__(*unnamed, **fields)
        self._check_aws_can_hold_it()

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        takes_no_time = self.states_handler() and settings.keys().isdisjoint(_HANDLER_KEYS)
        return settings | {"duration_s": 0.0} if takes_no_time else settings

    def states_handler(self) -> bool:
        """Whether it says what its handler does. It need not if each of its sources does."""
        return not self.model_fields_set.isdisjoint(_HANDLER_KEYS)

    def short_form(self, source: str = "") -> Self:
        """The function with only one source, given by its own `trigger` and `traffic`: the one named, or its own."""
        if not self.sources:
            return self
        own_keys, prefix = self.sources[source].own_keys() if source else {}, f"sources.{source}."
        unknown = [
            key.removeprefix(prefix)
            for key in self.unknown
            if key.startswith(prefix) or key.partition(".")[0] not in ("sources", *own_keys)
        ]
        return self.model_copy(update=own_keys | {"sources": FrozenDict(), "unknown": tuple(unknown)})

    def _rebuilt(self, fields: dict[str, Any], changed: Collection[str]) -> Self:
        if self.unknown and "unknown" not in changed:
            fields["unknown"] = tuple(key for key in self.unknown if not any(overlap(key, path) for path in changed))
        return type(self)(**fields)

    @field_validator("unknown")
    @classmethod
    def _keys_exist(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        for key in keys:
            if key.partition(".")[0] not in cls.model_fields:
                raise ValueError(errors.unknown("key", key, cls.model_fields))
        return tuple(dict.fromkeys(keys))

    def _check_aws_can_hold_it(self) -> None:
        """This is no validator, since pydantic would run one again for every scenario that holds the function."""
        check_names("sources", self.sources)
        if not all(self.short_form(name).states_handler() for name in self.sources or [""]):
            raise FieldError(
                "duration_s", "is required, unless the handler is given as steps or per_record_s", "add it"
            )
        if self.reserved is not None and self.most_provisioned() > self.reserved:
            raise FieldError(
                "provisioned",
                f"{self.most_provisioned()} is above reserved, {self.reserved}",
                "lower it or raise reserved",
            )
        _check_step_names(self.steps)
        if self.error_rate + self.crash_rate > 1:
            raise FieldError("crash_rate", "together with error_rate it is above 1", "lower one of them")
        if self.edge and (self.provisioned or self.snapstart or self.architecture == "arm64"):
            raise FieldError(
                "edge", "Lambda@Edge has no provisioned concurrency, SnapStart or arm64", "remove that setting"
            )
        if self.snapstart and self.provisioned:
            raise FieldError("snapstart", "AWS does not allow it with provisioned concurrency", "remove one of them")
        if self.snapstart and self.tmp_mb > limits.MIN_TMP_MB:
            raise FieldError(
                "snapstart", f"AWS allows it with no more than {limits.MIN_TMP_MB} MB of /tmp", "lower tmp_mb"
            )
        if self.provisioned or self.snapstart:
            field = "provisioned" if self.provisioned else "snapstart"
            if self.qualifier == "$LATEST":
                raise FieldError(field, "needs a published version or alias, not $LATEST", "change the qualifier")
            cap_s = max(limits.AHEAD_INIT_CAP_S, self.timeout_s)
            if lowest_of(self.init_s) > cap_s:
                raise FieldError("init_s", f"with {field}, init must end within {cap_s:g} s", "shorten it")

    def offers_snapstart(self) -> bool | None:
        """Whether its runtime has SnapStart. None if that is not stated, or is a language without its version."""
        return offers_snapstart(self.runtime)

    def most_provisioned(self) -> int:
        """The most provisioned concurrency that its setting asks for."""
        return self.provisioned if isinstance(self.provisioned, int) else self.provisioned.most()

    def provisioned_at_start(self, start_hour_utc: float = 0) -> int:
        """The provisioned concurrency at time 0, which falls at that hour."""
        return self.provisioned if isinstance(self.provisioned, int) else self.provisioned.at_start(start_hour_utc)

    def slowdown(self) -> float:
        """How much longer the handler takes at `memory_mb` than at `measured_at_mb`."""
        if self.cpu_share is None or self.measured_at_mb is None:
            return 1.0
        useful_mb = self.threads * limits.MB_PER_VCPU
        speed_up = min(self.memory_mb, useful_mb) / min(self.measured_at_mb, useful_mb)
        return 1 - self.cpu_share + self.cpu_share / speed_up
