"""Ways to change a setting: the values to try, each with the keys that AWS requires to move with it."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from lambdalab.advice.experiment import Changes
from lambdalab.advice.paths import values_of
from lambdalab.advice.sample import Sample
from lambdalab.aws import limits
from lambdalab.model.account import allocated, least_concurrency
from lambdalab.model.base import plain
from lambdalab.model.function import Function, function_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.steps import Step
from lambdalab.model.traffic import Burst, Mix
from lambdalab.model.triggers import SQS, Async, Batched
from lambdalab.model.workflow_language import TABLE_THROTTLES, THROTTLE, matches
from lambdalab.support.formats import rounded

RUNG = 1.1  # from one value of a ladder to the next
FEW_CHOICES = 3
MOST_GROWTH = 1_000  # times today's value
VISIBILITY_TIMEOUTS = 6  # AWS advises a visibility timeout of so many function timeouts, plus the batch window
ADVISED_RECEIVES = 5  # AWS advises at least so many before the dead-letter queue
ADVISED_STREAM_RETRIES = 3
POLLER_OVERSHOOT = 1.2  # at a deployment, pollers pass their maximum concurrency by about this much
SIZE_STEP_MB = 64  # AWS takes any size, but finer steps save next to nothing
# About ten minutes of tries. Jitter spreads out the items of a Map, which would otherwise all come back together.
THROTTLE_BACK_OFF = {"IntervalSeconds": 2, "MaxAttempts": 15, "MaxDelaySeconds": 120, "JitterStrategy": "FULL"}


class Remedy(NamedTuple):
    """One kind of change. `options` are its sizes, the mildest first. `caution` is what the user should know of it.

    If it `overshoots`, its strongest options do harm of their own, as a very low cap does. So they are tried in turn.
    """

    options: Sequence[Changes]
    caution: str = ""
    overshoots: bool = False

    def up_from(self, index: int, spare: float) -> Sequence[Changes]:
        """The options from one on, until their value is about `spare` times greater or smaller.

        A few separate choices have no steps between them, so nothing is spare there.
        """
        firsts = (next(iter(option.values()), None) for option in self.options[index:])
        # The last option may lift the limit altogether, which is no step of it.
        values: list[Any] = list(takewhile(lambda value: isinstance(value, int | float), firsts))
        if len(self.options) <= FEW_CHOICES or not values:
            return self.options[index : index + 1]
        ratios = (max(value / values[0], values[0] / value) for value in values)
        short_of_it = sum(ratio < 0.97 * spare for ratio in ratios)  # values are rounded, so nearly is enough
        return self.options[index : index + min(short_of_it + 1, len(values))]


def ladder(above: float, most: float, rung: float = RUNG) -> list[int]:
    """Round numbers that rise by about a `rung` each, from just above one value to another."""
    values, value = [], above
    while (value := max(math.floor(value) + 1, int(rounded(value * rung, 2)))) < most:
        values.append(int(value))
    return [*values, int(most)] if most > above else []


def raised(scenario: Scenario, path: str, most: float = math.inf, rung: float = RUNG) -> list[dict[str, Any]]:
    """Ever higher values for a limit, wherever the run sets it lower."""
    values = {place: value for place, value in values_of(scenario, path).items() if value is not None}
    least = min(values.values())
    return [
        {place: new for place, old in values.items() if old < new}
        for new in ladder(least, min(most, MOST_GROWTH * max(least, 1)), rung)
    ]


def visibility_for(timeout_s: float, window_s: float) -> float:
    """The visibility timeout that AWS advises."""
    return min(VISIBILITY_TIMEOUTS * timeout_s + window_s, limits.SQS_MAX_VISIBILITY_S)


def schedule_period_s(source: Function) -> float | None:
    """The mean time between the runs of a source that is a schedule: single events, at times that repeat."""
    parts = source.traffic.of if isinstance(source.traffic, Mix) else [source.traffic]
    periods_s = [one.every_s for one in parts if isinstance(one, Burst) and one.size == 1 and one.every_s]
    is_schedule = isinstance(source.trigger, Async) and len(periods_s) == len(parts)
    return 1 / sum(1 / one for one in periods_s) if is_schedule else None


def with_timeout(scenario: Scenario, function: str, timeout_s: float) -> dict[str, Any]:
    """A longer timeout. The visibility timeout of each of the function's queues must follow it."""
    changes = dict.fromkeys(values_of(scenario, f"{function}.timeout_s"), timeout_s)
    for name in scenario.sources_of(function):
        if isinstance(queue := scenario.sources()[name].trigger, SQS) and queue.visibility_timeout_s < timeout_s:
            visibility_s = visibility_for(timeout_s, queue.batch_window_s)
            changes[scenario.path_of(name, "trigger.visibility_timeout_s")] = visibility_s
    return changes


def with_batch_size(scenario: Scenario, name: str, size: int) -> dict[str, Any]:
    """A source's batch size. A queue's large batches must have a window."""
    trigger, changes = scenario.sources()[name].trigger, {scenario.path_of(name, "trigger.batch_size"): size}
    if isinstance(trigger, SQS) and size > limits.SQS_BATCH_SIZE and trigger.batch_window_s < 1:
        changes[scenario.path_of(name, "trigger.batch_window_s")] = 1
    return changes


def with_cap(scenario: Scenario, name: str, count: int) -> dict[str, Any]:
    """Holds a source to so many invocations at once. A queue's own cap does that with no throttles."""
    source, function = scenario.sources()[name], function_of(name)
    if not isinstance(source.trigger, SQS):
        return {f"{function}.reserved": max(count, source.most_provisioned(), 1)}
    least, most = limits.SQS_MAXIMUM_CONCURRENCY
    count = min(max(count, least), most)
    changes = dict.fromkeys(values_of(scenario, scenario.path_of(name, "trigger.maximum_concurrency")), count)
    if source.reserved is not None and source.reserved < count:
        changes[f"{function}.reserved"] = math.ceil(POLLER_OVERSHOOT * count)
    return changes


def with_provisioned(scenario: Scenario, name: str, count: int) -> dict[str, Any]:
    """Provisioned concurrency. It needs an alias, must fit in a reservation, and rules out SnapStart."""
    function = scenario.functions[name]
    changes: dict[str, Any] = {"provisioned": count}
    if count and function.reserved is not None and function.reserved < count:
        changes["reserved"] = count
    if count and function.qualifier == "$LATEST":
        changes["qualifier"] = None
    if count and function.snapstart:
        changes["snapstart"] = None
    return {f"{name}.{key}": value for key, value in changes.items()}


def with_account_limit(scenario: Scenario, changes: Changes) -> dict[str, Any]:
    """The changes, and a higher account limit if AWS would not let the functions set so much aside."""
    total = scenario.account.reserved_by_others
    for name, function in scenario.functions.items():
        provisioned = changes.get(f"{name}.provisioned")
        provisioned = provisioned if isinstance(provisioned, int) else function.most_provisioned()
        total += allocated(provisioned, changes.get(f"{name}.reserved", function.reserved))
    fits = least_concurrency(total) <= changes.get("account.concurrency", scenario.account.concurrency)
    return dict(changes) if fits else {**changes, "account.concurrency": least_concurrency(total)}


def states_cost_of_a_record(source: Function) -> bool:
    """Whether the scenario says how a batch's size changes its duration. If not, larger ones would seem free."""
    return bool(source.per_record_s or source.steps) and "per_record_s" not in source.unknown


def other_batch_sizes(scenario: Scenario, name: str, larger: bool) -> Iterator[Remedy]:
    """Larger batches pay for an invocation less often. Smaller ones end sooner."""
    source = scenario.sources()[name]
    if not isinstance(source.trigger, Batched) or not states_cost_of_a_record(source):
        return
    size = source.trigger.batch_size
    if larger:
        options = [with_batch_size(scenario, name, one) for one in (10, 100, 1_000) if one > size]
        yield Remedy(options, "Check that a larger batch fits in memory, and in the 6 MB of a request.", True)
    else:
        yield Remedy([with_batch_size(scenario, name, one) for one in ladder(0, size, 1.25)[-2::-1]], overshoots=True)


def caps_on_queues(scenario: Scenario, names: Collection[str], uncapped: Sample) -> Iterator[Remedy]:
    """Make requests wait in their queues, which costs nothing: in the busiest, or else in all of these.

    A workflow's items can wait in their Map instead.
    `uncapped` shows the concurrency that each function would reach with nothing in its way.
    """
    sources = scenario.sources()
    peaks = {
        name: uncapped.most("functions", function_of(name), "peak_concurrency")
        for name in names
        if name in sources and isinstance(sources[name].trigger, SQS | Async)
    }
    busiest = sorted(peaks, key=peaks.__getitem__, reverse=True)
    for capped in (busiest[:1], busiest)[: min(len(busiest), 2)]:
        first = capped[0]
        mean = uncapped.mean("functions", function_of(first), "mean_concurrency")
        least = mean / getattr(sources[first].trigger, "batch_size", 1)  # fuller batches need fewer
        options = [
            {
                path: value
                for name in capped
                for path, value in with_cap(scenario, name, math.ceil(peaks[name] * count / peaks[first])).items()
            }
            for count in ladder(least, peaks[first], 1.15)[-2::-1]
        ]
        yield Remedy(options, overshoots=True)
    yield from gentler_workflows(scenario, names)


def with_throttles_retried(scenario: Scenario, name: str, task: Step) -> dict[str, Any]:
    """A retrier for the throttles that a workflow's Task can meet. Empty if it has one, or can meet none."""
    uses_table = task.uses and scenario.dependencies[task.uses].table
    errors = [THROTTLE] if task.calls in scenario.sources() else [TABLE_THROTTLES[0]] if uses_table else []
    state = scenario.workflows[name].machine.states[task.name]
    if not errors or any(one.retries and matches(one.errors, errors[0]) for one in state.retriers):
        return {}
    retriers = [{"ErrorEquals": errors, **THROTTLE_BACK_OFF}, *plain(state.fields.get("Retry", ()))]
    return {f"{name}.states.{task.name}.Retry": retriers}


def gentler_workflows(scenario: Scenario, users: Collection[str]) -> Iterator[Remedy]:
    """For a limit that these sources and workflows meet: retry the throttles, and cap a Map that leads there."""
    for name, workflow in scenario.workflows.items():
        states = workflow.machine.states
        tasks = [step for step in scenario.nodes[name].steps if step.calls in users or (step.uses and name in users)]
        retries = {path: one for task in tasks for path, one in with_throttles_retried(scenario, name, task).items()}
        room = [scenario.nodes[task.calls].reserved or scenario.unreserved() for task in tasks if task.calls]
        maps = [key for task in tasks for key in states[task.name].within if states[key].type == "Map"]
        for key in dict.fromkeys(maps):
            caps = ladder(0, min([states[key].concurrency, *room]), 1.5)[::-1]
            lower = [
                {f"{name}.states.{key}.MaxConcurrency": cap} if cap < states[key].concurrency else {} for cap in caps
            ]
            yield Remedy([cap | retries for cap in lower], "An execution can then take longer.", overshoots=True)
        if retries and not maps:
            yield Remedy([retries], "An execution that is throttled then takes longer.")


def provisioning(scenario: Scenario, name: str, uncapped: Sample) -> Remedy:
    """More provisioned concurrency, up to twice what the function's busiest moment needs."""
    function = scenario.functions[name]
    counts = ladder(function.most_provisioned(), 2 * concurrency_needed(uncapped, name))
    options = [with_provisioned(scenario, name, count) for count in counts if not function.edge]
    return Remedy(options, "A schedule that holds it only for the busy hours costs less.")


def concurrency_needed(uncapped: Sample, name: str) -> float:
    """What a function needs at its busiest: for its calls in flight, or for their rate."""
    per_s = uncapped.most("functions", name, "peak_invocations_per_s")
    return max(uncapped.most("functions", name, "peak_concurrency"), per_s / limits.REQUESTS_PER_UNIT_S)


def more_memory(scenario: Scenario, name: str, most_mb: float) -> Remedy:
    """Larger sizes, each about a quarter above the last."""
    steps = ladder(scenario.functions[name].memory_mb / SIZE_STEP_MB, math.ceil(most_mb / SIZE_STEP_MB), 1.25)
    return Remedy([{f"{name}.memory_mb": min(step * SIZE_STEP_MB, limits.MAX_MEMORY_MB)} for step in steps])
