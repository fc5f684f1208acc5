"""The parameters that all of a scenario shares: the account's quotas, and the changes during its run."""

from collections.abc import Iterator

from lambdalab.advice.parameters.parameter import PLENTY, Parameter, Pressure, throughout, tightest
from lambdalab.advice.remedies import Remedy, caps_on_queues, gentler_workflows, provisioning, raised
from lambdalab.advice.sample import Metric, Sample
from lambdalab.model.account import MAX_CONCURRENCY
from lambdalab.model.changes import Change
from lambdalab.model.scenario import Scenario
from lambdalab.support.formats import seconds


def of_scenario(scenario: Scenario) -> Iterator[Parameter]:
    yield _concurrency(scenario)
    yield _scaling(scenario)
    if any(scenario.platform.delivery_to(source.trigger) for source in scenario.sources().values()):
        path, users = "platform.delivery_s", tuple(scenario.sources())
        yield Parameter(path, "the time that AWS takes to deliver a request", "work", "too_slow", users, {path: 0})
    for index, change in enumerate(scenario.changes):
        label, never = _label_of(scenario, change), {f"changes.{index}.until_s": change.at_s}
        yield Parameter(f"changes.{index}", label, "event", "errors", tuple(scenario.sources()), never)


def _label_of(scenario: Scenario, change: Change) -> str:
    """An outage or a slowdown of one function or dependency is called that. Any other change lists what it sets."""
    when = f"at {seconds(change.at_s)}"
    if len(change.set) == 1 and "traffic" not in change.set:
        [(path, value)] = change.set.items()
        match scenario.full_path(path).split("."):
            case [_, name, "error_rate" | "failure_rate"] if value == 1:
                return f"the outage of {name} {when}"
            case [_, name, "duration_s" | "latency_s"]:
                return f"the slowdown of {name} {when}"
    return f"the change {when} ({', '.join(change.set) or f'the redrive of {change.redrive}'})"


def _worst_share(scenario: Scenario, *columns: str) -> Pressure:
    metrics = [Metric("functions", name, column) for name in scenario.functions for column in columns]
    return lambda sample: max(sample.estimate(metric).mean for metric in metrics)


def _concurrency(scenario: Scenario) -> Parameter:
    path = "account.concurrency"
    sharing = [name for name, source in scenario.sources().items() if source.reserved is None]

    def remedies(uncapped: Sample) -> Iterator[Remedy]:
        yield from caps_on_queues(scenario, sharing, uncapped)
        yield Remedy(raised(scenario, path, MAX_CONCURRENCY), "Ask AWS for that account limit.")

    return Parameter(
        path,
        f"the account's concurrency of {tightest(scenario, path):,}",
        "capacity",
        "throttles",
        (*sharing, *(name for name in scenario.sources() if name not in sharing)),
        throughout(scenario, path, MAX_CONCURRENCY),
        _worst_share(scenario, "throttles_account", "throttles_rate"),
        remedies,
    )


def _scaling(scenario: Scenario) -> Parameter:
    def remedies(uncapped: Sample) -> Iterator[Remedy]:
        yield from gentler_workflows(scenario, scenario.sources())
        busiest = max(scenario.functions, key=lambda name: uncapped.most("functions", name, "peak_concurrency"))
        yield provisioning(scenario, busiest, uncapped)

    return Parameter(
        "account.scaling",
        "the rate at which Lambda adds environments",
        "capacity",
        "throttles",
        tuple(scenario.sources()),
        {"account.scaling.burst": PLENTY},
        _worst_share(scenario, "throttles_scaling"),
        remedies,
    )
