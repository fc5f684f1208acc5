"""The parameters of what handlers call: shared dependencies, and steps with limits of their own."""

from collections.abc import Iterator

from lambdalab.advice.parameters.parameter import (
    Parameter,
    Pressure,
    always,
    is_ever_set,
    once,
    share_of,
    throughout,
    tightest,
)
from lambdalab.advice.parameters.tables import of_table
from lambdalab.advice.remedies import Remedy, caps_on_queues, raised
from lambdalab.advice.sample import Sample
from lambdalab.model.application import links
from lambdalab.model.scenario import Scenario
from lambdalab.support.formats import counted, number, seconds


def of_scenario(scenario: Scenario) -> Iterator[Parameter]:
    callers: dict[str, list[str]] = {}
    for link in links(scenario.nodes):
        if link.kind in ("uses", "calls"):
            callers.setdefault(f"{link.kind} {link.target}", []).append(link.source)

    def with_callers(names: list[str]) -> tuple[str, ...]:
        """These sources, and those that wait for them."""
        found = list(dict.fromkeys(names))
        for name in found:  # which grows
            found += [one for one in dict.fromkeys(callers.get(f"calls {name}", ())) if one not in found]
        return tuple(found)

    for name in scenario.dependencies:
        if users := callers.get(f"uses {name}"):
            yield from _of_dependency(scenario, name, with_callers(users))
    for name, source in scenario.sources().items():
        for index, step in enumerate(source.steps):
            what = f"call to {step.uses}" if step.uses and not step.name else f"step {step.name or index}"
            path, label = scenario.path_of(name, f"steps.{index}"), f"{name}'s {what}"
            yield from _of_endpoint(scenario, path, label, "saturated_step", with_callers([name]))
            yield from _of_step(scenario, path, label, name)


def limit_of(
    scenario: Scenario, path: str, label: str, whose: str, kind: str, users: tuple[str, ...], pressure: Pressure
) -> Parameter:
    """A limit of something outside Lambda. Making its users wait is free, so that is tried before raising it."""

    def remedies(uncapped: Sample) -> Iterator[Remedy]:
        yield from caps_on_queues(scenario, users, uncapped)
        if kind == "connections":
            caution = "The simulation leaves out the proxy's price and the latency that it adds."
            yield Remedy([{f"dependencies.{whose}.proxy": {}}], caution)
        yield Remedy(raised(scenario, path), f"That takes more capacity at {whose}, whose price is not in the bill.")

    return Parameter(path, label, "capacity", kind, users, throughout(scenario, path, None), pressure, remedies)


def _of_dependency(scenario: Scenario, name: str, users: tuple[str, ...]) -> Iterator[Parameter]:
    path, kind = f"dependencies.{name}", "saturated_dependency"
    waits = share_of("dependencies", name, "waited", "calls")
    if workers := tightest(scenario, f"{path}.workers"):
        yield limit_of(
            scenario, f"{path}.workers", f"the {counted(workers, 'worker')} of {name}", name, kind, users, waits
        )
    if table := scenario.dependencies[name].table:
        yield from of_table(scenario, name, table, users)
    yield from _of_endpoint(scenario, path, name, kind, users)
    if (count := tightest(scenario, f"{path}.connections")) is not None:
        label = f"the {counted(count, 'connection')} of {name}"
        if scenario.dependencies[name].proxy:
            yield limit_of(scenario, f"{path}.connections", label, name, kind, users, always)
        else:
            refusals = share_of("dependencies", name, "refused", "calls")
            yield limit_of(scenario, f"{path}.connections", label, name, "connections", users, refusals)


def _of_endpoint(scenario: Scenario, path: str, whose: str, kind: str, users: tuple[str, ...]) -> Iterator[Parameter]:
    if rate := tightest(scenario, f"{path}.rate_limit_per_s"):
        label = f"the {number(rate)} calls a second that {whose} takes"
        yield limit_of(scenario, f"{path}.rate_limit_per_s", label, whose, kind, users, always)
    if is_ever_set(scenario, key := f"{path}.outages"):
        yield Parameter(key, f"the outage of {whose}", "event", "errors", users, throughout(scenario, key, ()))
    if is_ever_set(scenario, key := f"{path}.failure_rate"):
        yield Parameter(key, f"the failures of {whose}", "work", "errors", users, throughout(scenario, key, 0))
    if is_ever_set(scenario, key := f"{path}.latency_s"):
        yield Parameter(key, f"the latency of {whose}", "work", "too_slow", users, throughout(scenario, key, 0))


def _failed_tries(source: str) -> Pressure:
    """With partial responses a record that fails is no error of its invocation, so such records count too."""
    shares = share_of("sources", source, "errors", "invocations"), share_of("sources", source, "repeated_or_given_up")
    return lambda sample: max(share(sample) for share in shares)


def _of_step(scenario: Scenario, path: str, whose: str, name: str) -> Iterator[Parameter]:
    if timeout_s := tightest(scenario, key := f"{path}.retry.timeout_s"):
        yield Parameter(
            key,
            f"the timeout of {seconds(timeout_s)} on {whose}",
            "timeout",
            "errors",
            (name,),
            throughout(scenario, key, None),
            _failed_tries(name),
            lambda _: [Remedy(raised(scenario, f"{path}.retry.timeout_s", rung=1.5))],
        )
    if is_ever_set(scenario, f"{path}.commits") and not is_ever_set(scenario, key := f"{path}.idempotency_key"):
        guarded = {key: True}
        caution = "The write must then be conditional on a key from the request."
        twice = share_of("sources", name, "double_writes")
        label = f"the lack of an idempotency key on {whose}"
        yield Parameter(key, label, "handling", "double_writes", (name,), guarded, twice, once(guarded, caution))
