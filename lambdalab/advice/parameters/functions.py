"""The parameters of a function: its reservation, its timeout, and what its code does."""

from collections.abc import Iterator

from lambdalab.advice.parameters.parameter import Parameter, is_ever_set, once, share_of, throughout, tightest
from lambdalab.advice.remedies import (
    POLLER_OVERSHOOT,
    Remedy,
    concurrency_needed,
    gentler_workflows,
    ladder,
    more_memory,
    other_batch_sizes,
    provisioning,
    raised,
    schedule_period_s,
    with_cap,
    with_timeout,
)
from lambdalab.advice.sample import Sample
from lambdalab.aws import limits
from lambdalab.model.application import detected_loops, links
from lambdalab.model.distributions import mean_of
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.triggers import SQS
from lambdalab.support.formats import seconds

CHECK_DOWNSTREAM = "Check that what the function calls can take more."

# The handler's own faults: each key, its label, and the kind of finding.
_FAULTS = {
    "poison": ("bad records", "errors"),
    "poison_rate": ("bad records", "errors"),
    "error_rate": ("errors", "errors"),
    "crash_rate": ("crashes", "errors"),
    "record_error_rate": ("failing records", "errors"),
    "memory_leak_mb": ("memory leak", "memory_growth"),
    "tmp_leak_mb": ("leak in /tmp", "errors"),
}


def of_scenario(scenario: Scenario) -> Iterator[Parameter]:
    for name in scenario.functions:
        users = tuple(scenario.sources_of(name))
        yield from _reservation(scenario, name, users)
        yield _timeout(scenario, name, users)
        yield from _faults(scenario, name, users)
        yield from _times(scenario, name, users)
    yield from _loops(scenario)


def _reservation(scenario: Scenario, name: str, users: tuple[str, ...]) -> Iterator[Parameter]:
    path = f"{name}.reserved"
    if (reserved := tightest(scenario, path)) is None:
        return
    queues = [one for one in users if isinstance(scenario.sources()[one].trigger, SQS)]

    def remedies(uncapped: Sample) -> Iterator[Remedy]:
        if reserved == 1 and all(schedule_period_s(scenario.sources()[one]) for one in users):
            return  # it is there to keep a schedule's runs apart
        if queues and reserved:  # the pollers know nothing of a reservation
            counts = [reserved // len(queues), int(reserved / len(queues) / POLLER_OVERSHOOT)]
            caps = [[with_cap(scenario, queue, count) for queue in queues] for count in counts]
            options = [{key: value for cap in together for key, value in cap.items()} for together in caps]
            yield Remedy(options, "That limits the pollers themselves, so nothing is throttled.", overshoots=True)
        yield from gentler_workflows(scenario, users)
        # A reservation far above its need would take the whole account from the other functions.
        yield Remedy(raised(scenario, path, 2 * concurrency_needed(uncapped, name)), CHECK_DOWNSTREAM)
        yield Remedy([throughout(scenario, path, None)], CHECK_DOWNSTREAM)

    label = f"{name}'s reserved concurrency of {reserved:,}"
    if "reserved" in scenario.functions[name].unknown:
        label = f"a concurrency limit of {reserved:,}, which is {name}'s own or the account's"
    throttles = share_of("functions", name, "throttles", "tries")
    yield Parameter(path, label, "capacity", "throttles", users, throughout(scenario, path, None), throttles, remedies)


def _timeout(scenario: Scenario, name: str, users: tuple[str, ...]) -> Parameter:
    path = f"{name}.timeout_s"
    timeout_s = tightest(scenario, path)

    def remedies(_: Sample) -> Iterator[Remedy]:
        for source in users:
            yield from other_batch_sizes(scenario, source, larger=False)
        yield Remedy([with_timeout(scenario, name, one) for one in ladder(timeout_s, limits.MAX_TIMEOUT_S, 1.5)])

    # The visibility timeout goes no further than it must, or a message that failed would be gone for hours.
    longest = dict.fromkeys(with_timeout(scenario, name, limits.MAX_TIMEOUT_S), limits.MAX_TIMEOUT_S)
    label, timeouts = (
        f"{name}'s timeout of {seconds(timeout_s)}",
        share_of("functions", name, "timeouts", "invocations"),
    )
    return Parameter(path, label, "timeout", "timeouts", users, longest, timeouts, remedies)


def _faults(scenario: Scenario, name: str, users: tuple[str, ...]) -> Iterator[Parameter]:
    for key, (label, kind) in _FAULTS.items():
        if is_ever_set(scenario, path := f"{name}.{key}"):
            healthy = throughout(scenario, path, () if key == "poison" else 0)
            yield Parameter(path, f"{name}'s {label}", "work", kind, users, healthy)
    function = scenario.functions[name]
    if (function.memory_used_mb or 0) > function.memory_mb:
        larger = more_memory(scenario, name, limits.MAX_MEMORY_MB)
        label = f"{name}'s memory of {function.memory_mb:,} MB, of which it needs {function.memory_used_mb:,.0f}"
        fits = {f"{name}.memory_used_mb": None}
        yield Parameter(f"{name}.memory_mb", label, "capacity", "errors", users, fits, remedies=lambda _: [larger])


def _times(scenario: Scenario, name: str, users: tuple[str, ...]) -> Iterator[Parameter]:
    function = scenario.functions[name]
    keys = ["init_s", "first_call_s", *(["snapstart.restore_s"] if function.snapstart else [])]
    if any(is_ever_set(scenario, f"{name}.{key}") for key in keys):
        yield Parameter(
            f"{name}.init_s",
            f"{name}'s cold starts",
            "work",
            "cold_starts",
            users,
            {path: 0 for key in keys for path in throughout(scenario, f"{name}.{key}", 0)},
            share_of("functions", name, "cold_starts", "invocations"),
            lambda uncapped: [provisioning(scenario, name, uncapped)],
        )

    def faster(_: Sample) -> Iterator[Remedy]:
        for source in users:
            yield from other_batch_sizes(scenario, source, larger=True)
        if function.cpu_share and "cpu_share" not in function.unknown:
            yield more_memory(scenario, name, min(function.threads * limits.MB_PER_VCPU, limits.MAX_MEMORY_MB))

    for source in users:
        for key, label in (("per_record_s", "time for each record"), ("duration_s", "duration")):
            if is_ever_set(scenario, path := scenario.path_of(source, key)):
                instant = throughout(scenario, path, 0)
                yield Parameter(path, f"{source}'s {label}", "work", "too_slow", users, instant, remedies=faster)


def _loops(scenario: Scenario) -> Iterator[Parameter]:
    """A loop that Lambda stops may be allowed, but only if it dies out by itself."""
    for loop in detected_loops(scenario.nodes):
        within = [link for link in links(scenario.nodes) if link.kind != "uses" and link.target in loop]
        onward = [sum(mean_of(link.step.count) for link in within if link.source == member) for member in loop]
        members = [name for name in dict.fromkeys(map(function_of, loop)) if name in scenario.functions]
        stopped = [name for name in members if scenario.functions[name].recursion == "terminate"]
        if stopped and max(onward) <= 1 and min(onward) < 1:
            allowed = {f"{name}.recursion": "allow" for name in stopped}
            yield Parameter(
                f"{stopped[0]}.recursion",
                f"Lambda's cut-off of the loop through {stopped[0]}",
                "handling",
                "recursion_drops",
                tuple(loop),
                allowed,
                remedies=once(allowed, "Nothing then stops a loop that runs away, so count its rounds in the message."),
            )
