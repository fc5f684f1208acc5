"""The parameters of a source's trigger."""

import math
from collections.abc import Iterator
from typing import Any

from lambdalab.advice.parameters.functions import CHECK_DOWNSTREAM
from lambdalab.advice.parameters.parameter import (
    Parameter,
    Pressure,
    Remedies,
    Role,
    always,
    is_ever_set,
    once,
    share_of,
    throughout,
    tightest,
)
from lambdalab.advice.remedies import (
    ADVISED_RECEIVES,
    ADVISED_STREAM_RETRIES,
    Remedy,
    ladder,
    other_batch_sizes,
    raised,
    visibility_for,
    with_cap,
)
from lambdalab.advice.sample import Sample
from lambdalab.aws import limits
from lambdalab.model.application import links
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.triggers import MAX_LANES, SQS, Async, Batched, Stream, Sync
from lambdalab.support.formats import counted, seconds

MORE_SHARDS = 16  # times today's, to take them out of the way
MANY_KEYS = 1_000


class TriggerKeys:
    """The keys of one source's trigger, and a short way to make a parameter of one."""

    def __init__(self, scenario: Scenario, name: str) -> None:
        self.scenario, self.name = scenario, name

    def path(self, key: str) -> str:
        return self.scenario.path_of(self.name, f"trigger.{key}")

    def tightest(self, key: str) -> Any:
        return tightest(self.scenario, self.path(key))

    def set(self, **values: Any) -> dict[str, Any]:
        """The changes that give these keys their values for the whole run."""
        return {
            place: value
            for key, value in values.items()
            for place in throughout(self.scenario, self.path(key.replace("__", ".")), value)
        }

    def share(self, column: str) -> Pressure:
        return share_of("sources", self.name, column)

    def parameter(
        self,
        key: str,
        label: str,
        role: Role,
        kind: str,
        unlimited: dict[str, Any],
        pressure: Pressure = always,
        remedies: Remedies | None = None,
    ) -> Parameter:
        """With no `remedies`, a setting's only remedy is its `unlimited` value."""
        remedies = remedies or (once(unlimited) if role != "work" else lambda _: ())
        return Parameter(self.path(key), label, role, kind, (self.name,), unlimited, pressure, remedies)


def of_batches(scenario: Scenario) -> Iterator[Parameter]:
    """Fuller batches spread one bad record's failure further, which must not be blamed on what fills them."""
    for name, source in scenario.sources().items():
        trigger, keys = source.trigger, TriggerKeys(scenario, name)
        if isinstance(trigger, Batched) and trigger.batch_size > 1 and not trigger.partial_responses:
            bad_records = source.poison or source.poison_rate or source.record_error_rate
            if bad_records or any(step.failure_rate or step.outages for step in source.steps):
                partial = keys.set(partial_responses=True) | (
                    keys.set(bisect=True) if isinstance(trigger, Stream) else {}
                )
                label = f"the lack of partial batch responses on {name}"
                remedies = once(partial, "The handler must then name the records that failed.")
                yield keys.parameter(
                    "partial_responses", label, "spreading", "errors", partial, keys.share("errors"), remedies
                )


def without_bad_records(scenario: Scenario, name: str) -> dict[str, Any]:
    """The changes that take away the records of a source that fail every time. Empty if it has none."""
    healthy = {f"{function_of(name)}.poison": (), f"{function_of(name)}.poison_rate": 0}
    return {
        place: value
        for path, value in healthy.items()
        if is_ever_set(scenario, path)
        for place in throughout(scenario, path, value)
    }


def of_scenario(scenario: Scenario) -> Iterator[Parameter]:
    for name, source in scenario.sources().items():
        keys = TriggerKeys(scenario, name)
        match source.trigger:
            case Sync() as trigger:
                yield from _of_callers(keys, trigger)
            case Async() as trigger:
                yield from _of_events(keys, trigger)
            case SQS() as trigger:
                yield from _of_queue(keys, trigger)
            case Stream() as trigger:
                yield from _of_stream(keys, trigger)
        yield from _of_waits(keys)


def _of_callers(keys: TriggerKeys, trigger: Sync) -> Iterator[Parameter]:
    name = keys.name
    if trigger.gateway:
        waits_s = keys.tightest("gateway_timeout_s") or trigger.front_timeout_s()

        def longer(timeout_s: float) -> dict[str, Any]:
            outgrown = trigger.gateway == "http" and timeout_s > limits.HTTP_TIMEOUT_S
            return keys.set(gateway_timeout_s=timeout_s) | (keys.set(gateway="rest") if outgrown else {})

        caution = "Only a Regional or private REST API can wait over 30 s, and AWS must raise its quota first."
        yield keys.parameter(
            "gateway_timeout_s",
            f"the gateway's timeout of {seconds(waits_s)} on {name}",
            "timeout",
            "gateway_timeouts",
            longer(limits.MAX_TIMEOUT_S),
            keys.share("gateway_timeouts"),
            lambda _: [Remedy([longer(one) for one in ladder(waits_s, limits.MAX_TIMEOUT_S, 1.25)], caution)],
        )
    if timeout_s := keys.tightest("retry.timeout_s"):
        yield keys.parameter(
            "retry.timeout_s",
            f"the timeout of {seconds(timeout_s)} of {name}'s callers",
            "timeout",
            "callers_gave_up",
            keys.set(retry__timeout_s=None),
            keys.share("failed"),
            lambda _: [Remedy(raised(keys.scenario, keys.path("retry.timeout_s"), rung=1.5))],
        )


def _of_events(keys: TriggerKeys, trigger: Async) -> Iterator[Parameter]:
    yield from _age_limit(keys, "max_age_s", limits.ASYNC_MAX_AGE_S)
    if trigger.max_retries < limits.ASYNC_MAX_RETRIES:
        label, most = f"the few retries of {keys.name}'s events", keys.set(max_retries=limits.ASYNC_MAX_RETRIES)
        yield keys.parameter("max_retries", label, "handling", "given_up", most, keys.share("failed"))
    yield from _destination(keys, trigger)


def _of_queue(keys: TriggerKeys, trigger: SQS) -> Iterator[Parameter]:
    scenario, name = keys.scenario, keys.name
    if cap := keys.tightest("maximum_concurrency"):

        def remedies(_: Sample) -> Iterator[Remedy]:
            caps = [with_cap(scenario, name, count) for count in ladder(cap, limits.SQS_MAXIMUM_CONCURRENCY[1])]
            yield Remedy([*caps, keys.set(maximum_concurrency=None)], CHECK_DOWNSTREAM)

        yield keys.parameter(
            "maximum_concurrency",
            f"{name}'s maximum concurrency of {cap:,}",
            "capacity",
            "backlog",
            keys.set(maximum_concurrency=None),
            lambda sample: sample.most("functions", function_of(name), "peak_concurrency") >= cap,
            remedies,
        )
    if trigger.fifo_groups and not keys.tightest("high_throughput"):
        yield _fifo_throughput(keys)
    if trigger.fifo_groups:
        yield _few_keys(keys, "fifo_groups", trigger.fifo_groups, "FIFO group", MAX_LANES)
    yield from _age_limit(keys, "retention_s", limits.SQS_MAX_RETENTION_S)
    if trigger.max_receive_count and trigger.dead_letter_retention_s < limits.SQS_MAX_RETENTION_S:
        label = f"the {seconds(trigger.dead_letter_retention_s)} for which {name}'s dead-letter queue keeps a message"
        longest = keys.set(dead_letter_retention_s=limits.SQS_MAX_RETENTION_S)
        yield keys.parameter("dead_letter_retention_s", label, "handling", "given_up", longest, keys.share("expired"))
    advised_s = visibility_for(scenario.sources()[name].timeout_s, trigger.batch_window_s)
    if trigger.visibility_timeout_s < advised_s:
        label = f"{name}'s visibility timeout of {seconds(trigger.visibility_timeout_s)}"
        advised = keys.set(visibility_timeout_s=advised_s)
        yield keys.parameter("visibility_timeout_s", label, "handling", "duplicates", advised, keys.share("repeated"))
    yield from _receives(keys, trigger)


def _receives(keys: TriggerKeys, trigger: SQS) -> Iterator[Parameter]:
    """On a FIFO queue, a bad message holds up its whole group for as long as it is tried."""
    name, most, advised = keys.name, trigger.max_receive_count, keys.set(max_receive_count=ADVISED_RECEIVES)
    label = f"the lack of a dead-letter queue on {name}"
    label = f"{name}'s limit of {counted(most, 'receive')} for a message" if most else label
    if trigger.fifo_groups and (most or math.inf) > ADVISED_RECEIVES and without_bad_records(keys.scenario, name):
        yield keys.parameter("max_receive_count", label, "spreading", "backlog", advised, keys.share("repeated"))
    elif most is None:
        yield keys.parameter("max_receive_count", label, "handling", "backlog", advised, keys.share("unfinished"))
    elif most < ADVISED_RECEIVES:
        yield keys.parameter("max_receive_count", label, "handling", "dead_letters", advised, keys.share("failed"))


def _fifo_throughput(keys: TriggerKeys) -> Parameter:
    """It limits the queue's senders as well as its pollers."""
    scenario, name, lifted = keys.scenario, keys.name, keys.set(high_throughput=True)
    senders = [link.source for link in links(scenario.nodes) if link.target == name and link.step.sends == (name,)]
    return Parameter(
        keys.path("high_throughput"),
        f"the {limits.SQS_FIFO_CALLS_PER_S:g} calls a second that {name}'s FIFO queue takes",
        "capacity",
        "backlog",
        tuple(dict.fromkeys([name, *senders])),
        lifted,
        remedies=once(lifted, "SQS then finds duplicates only within a message group."),
    )


def _of_stream(keys: TriggerKeys, trigger: Stream) -> Iterator[Parameter]:
    scenario, name, most_factor = keys.scenario, keys.name, limits.STREAM_MAX_PARALLELIZATION
    if trigger.keys:
        yield _few_keys(keys, "keys", trigger.keys, "partition key", None)

    def remedies(_: Sample) -> Iterator[Remedy]:
        caution = f"{CHECK_DOWNSTREAM} This does not help if one partition key has most of the records."
        yield Remedy(raised(scenario, keys.path("parallelization_factor"), most_factor), caution)
        yield from other_batch_sizes(scenario, name, larger=True)
        shards = raised(scenario, keys.path("shards"), MAX_LANES // most_factor)
        yield Remedy([one | keys.set(parallelization_factor=most_factor) for one in shards], "Shards are paid for.")

    lanes = trigger.shards * keys.tightest("parallelization_factor")
    shards = max(min(MORE_SHARDS * trigger.shards, MAX_LANES // most_factor), trigger.shards)
    yield keys.parameter(
        "shards",
        f"{name}'s {counted(trigger.shards, 'shard')}, with {counted(lanes, 'invocation')} at once",
        "capacity",
        "backlog",
        keys.set(shards=shards, parallelization_factor=min(most_factor, MAX_LANES // shards)),
        remedies=remedies,
    )
    yield from _age_limit(keys, "max_age_s", limits.STREAM_MAX_RECORD_AGE_S)
    if trigger.max_retries is None:
        skipping = keys.set(max_retries=ADVISED_STREAM_RETRIES, bisect=True, on_failure="destination")
        label = f"{name}'s endless retries of a bad batch"
        role: Role = "spreading" if without_bad_records(scenario, name) else "handling"
        # With partial batch responses, a record is tried again though no invocation fails.
        yield keys.parameter("max_retries", label, role, "backlog", skipping, keys.share("repeated"))
    yield from _destination(keys, trigger)
    label = f"the time between polls of {name}'s shards"
    yield keys.parameter("poll_s", label, "work", "too_slow", keys.set(poll_s=0.01))


def _few_keys(
    keys: TriggerKeys, key: str, value: int | tuple[float, ...], noun: str, unlimited: int | None
) -> Parameter:
    count = value if isinstance(value, int) else len(value)
    label = f"the {'' if isinstance(value, int) else 'busiest of the '}{counted(count, noun)} of {keys.name}"
    options = [keys.set(**{key: more}) for more in (MANY_KEYS, MAX_LANES) if more >= count]
    remedy = Remedy(options, f"Order is kept only within each {noun}, so check that your requests allow more.", True)
    return keys.parameter(key, label, "capacity", "hot_keys", keys.set(**{key: unlimited}), remedies=lambda _: [remedy])


def _age_limit(keys: TriggerKeys, key: str, most_s: float) -> Iterator[Parameter]:
    if (age_s := keys.tightest(key) or math.inf) < most_s:
        yield keys.parameter(
            key,
            f"the {seconds(age_s)} for which {keys.name}'s requests may wait",
            "timeout",
            "given_up",
            keys.set(**{key: most_s}),
            keys.share("expired"),
            lambda _: [Remedy(raised(keys.scenario, keys.path(key), most_s, rung=2))],
        )


def _destination(keys: TriggerKeys, trigger: Async | Stream) -> Iterator[Parameter]:
    if trigger.on_failure == "drop":
        label, kept = f"the lack of an on-failure destination on {keys.name}", keys.set(on_failure="destination")
        yield keys.parameter("on_failure", label, "handling", "given_up", kept, keys.share("failed"))


def _of_waits(keys: TriggerKeys) -> Iterator[Parameter]:
    """Waits that were asked for, and so are no fault of a setting."""
    scenario, name = keys.scenario, keys.name
    trigger = scenario.sources()[name].trigger
    if isinstance(trigger, Batched) and keys.tightest("enabled") is False:
        enabled = keys.set(enabled=True)
        if is_ever_set(scenario, keys.path("enabled")):
            paused = f"the pause of {name}'s trigger"
            yield keys.parameter("enabled", paused, "event", "backlog", enabled, remedies=lambda _: ())
        else:
            yield keys.parameter("enabled", f"{name}'s disabled trigger", "event", "backlog", enabled)
    if is_ever_set(scenario, keys.path("batch_window_s")):
        needs_one = isinstance(trigger, SQS) and trigger.batch_size > limits.SQS_BATCH_SIZE
        shortest = keys.set(batch_window_s=int(needs_one))
        yield keys.parameter("batch_window_s", f"{name}'s batch window", "work", "too_slow", shortest)
    if is_ever_set(scenario, keys.path("delay_s")):
        yield keys.parameter("delay_s", f"{name}'s delivery delay", "work", "too_slow", keys.set(delay_s=0))
