"""The parameters of a DynamoDB table: its capacity for writes and for reads, and its keys."""

from collections.abc import Iterator

from lambdalab.advice.parameters.parameter import PLENTY, Parameter, share_of, throughout, tightest
from lambdalab.advice.paths import values_of
from lambdalab.advice.remedies import Remedy, caps_on_queues, ladder, raised
from lambdalab.advice.sample import Sample
from lambdalab.model.application import links
from lambdalab.model.dependencies import Table
from lambdalab.model.scenario import Scenario
from lambdalab.model.tables import UNITS
from lambdalab.model.triggers import MAX_LANES
from lambdalab.support.formats import counted, number

_KIND = "saturated_dependency"


def of_table(scenario: Scenario, name: str, table: Table, users: tuple[str, ...]) -> Iterator[Parameter]:
    """`users` are the sources that wait for it."""
    steps = [link.step for link in links(scenario.nodes) if link.kind == "uses" and link.target == name]
    for units in UNITS:
        if any(getattr(step, units) for step in steps):
            keys = [units] if table.is_provisioned() else [f"max_{units}", f"warm_{units}"]
            yield from (_capacity(scenario, name, key, users) for key in keys)
    if table.keys:
        yield _keys(scenario, name, table.keys, users)


def _capacity(scenario: Scenario, name: str, key: str, users: tuple[str, ...]) -> Parameter:
    path = f"dependencies.{name}.table.{key}"
    least, unit = tightest(scenario, path), "write unit" if "write" in key else "read unit"
    if key.startswith("max_"):
        label = f"the maximum of {number(least)} {unit}s a second on {name}"
        caution = "That is the table's OnDemandThroughput. Above the account's quota, ask AWS to raise that too."
    elif key.startswith("warm_"):
        label = f"the {number(least)} {unit}s a second that {name} takes until it has grown"
        caution = "That is the table's WarmThroughput, which may be higher already. Raising it has a one-time charge."
    else:
        label, caution = f"the {counted(least, unit)} of {name}", ""
    refused, by_key = (share_of("dependencies", name, column, "calls") for column in ("refused", "refused_by_key"))

    def remedies(uncapped: Sample) -> Iterator[Remedy]:
        yield from caps_on_queues(scenario, users, uncapped)
        yield Remedy(raised(scenario, path), caution)
        if key in UNITS and len(values_of(scenario, path)) == 1:
            on_demand = {f"dependencies.{name}.table.{units}": None for units in UNITS}
            yield Remedy([on_demand], "That makes the table on demand.")

    unlimited = throughout(scenario, path, PLENTY)
    return Parameter(path, label, "capacity", _KIND, users, unlimited, lambda one: refused(one) - by_key(one), remedies)


def _keys(scenario: Scenario, name: str, keys: int | tuple[float, ...], users: tuple[str, ...]) -> Parameter:
    path = f"dependencies.{name}.table.keys"
    as_if_equal = keys if isinstance(keys, int) else sum(keys) / max(keys)

    def remedies(uncapped: Sample) -> Iterator[Remedy]:
        yield from caps_on_queues(scenario, users, uncapped)
        caution = "That takes a change of code: spread the calls evenly over so many keys, as with a random suffix."
        yield Remedy([{path: count} for count in ladder(as_if_equal, MAX_LANES, 1.5)], caution)

    refusals = share_of("dependencies", name, "refused_by_key", "calls")
    return Parameter(path, f"the busiest key of {name}", "capacity", _KIND, users, {path: None}, refusals, remedies)
