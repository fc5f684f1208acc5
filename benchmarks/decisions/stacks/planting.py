"""A stack with an incident planted in it, and the run that its owner collects."""

from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import lambdalab as ll
from benchmarks.decisions.stacks.drawing import TRUTH_FILE, Stack, draw_stack
from benchmarks.decisions.truths import between

KINDS = (None, "slow_dependency", "traffic_spike", "deployment", "poison_message")  # taken in turn
# What is planted counts as an incident only if its owner would notice it: by these failures, or by this wait.
NOTICED_FAILURES, NOTICED_SHARE, NOTICED_WAIT_S = 50, 0.05, 600


class Planted(NamedTuple):
    """What happened. `function` moved first, and `settings` make the calm truth go through it."""

    kind: str
    function: str
    at_s: float
    until_s: float
    settings: dict[str, Any]


class Truth(NamedTuple):
    stack: Stack
    calm: ll.Scenario
    incident: Planted | None
    run: ll.Result


def draw_truth(rng: np.random.Generator, kind: str | None, folder: Path) -> Truth:
    """Stacks are drawn until the incident does harm in one. The last one's files are left in the folder."""
    for _ in count():
        stack = draw_stack(rng, folder, needs_order=kind == "poison_message")
        calm = ll.load_scenario(folder / TRUTH_FILE)
        incident = _plant(rng, kind, stack, calm) if kind else None
        scenario = calm.replace(incident.settings) if incident else calm
        run = ll.simulate(scenario, int(rng.integers(2**31)), record=True, progress=False)
        if not incident or _is_noticed(incident, run):
            break
    if incident and kind == "poison_message":  # its number says only roughly when it comes
        (number,) = scenario.changes[0].set[f"{incident.function}.poison"]
        arrived_s = run.requests().query(f"function == '{incident.function}' and request == {number}")["arrived_s"]
        incident = incident._replace(at_s=arrived_s.item())
    return Truth(stack, calm, incident, run)


def _plant(rng: np.random.Generator, kind: str, stack: Stack, calm: ll.Scenario) -> Planted:
    at_s = round(rng.uniform(0.3, 0.55) * calm.horizon_s)
    until_s = at_s + round(between(rng, 900, 2_100))
    service = stack.services[rng.integers(len(stack.services))]
    name = service.functions[rng.integers(len(service.functions))]
    slow = ll.LogNormal(median=(median_s := between(rng, 8, 20)), p99=median_s * between(rng, 1.2, 2))
    change: dict[str, Any] = {f"{name}.steps.outside.latency_s": slow}
    from_s, others = at_s, {}
    if kind == "traffic_spike":
        service = min(stack.services, key=lambda one: one.spare)
        name = service.functions[0]
        change = {f"{name}.traffic": min(service.spare * between(rng, 1.5, 3), 40)}
    elif kind == "deployment":  # which is then rolled back
        others = {f"{name}.deploy_at_s": [at_s, until_s]}
        change = change if rng.random() < 0.5 else {f"{name}.error_rate": between(rng, 0.1, 0.9)}
    elif kind == "poison_message":  # until the code is mended to take it
        front, name = stack.services[0].functions
        from_s, change = 0, {f"{name}.poison": [round(calm.functions[front].traffic.expected_requests(at_s))]}
    changes = [ll.Change(at_s=from_s, until_s=until_s, set=change)]
    return Planted(kind, name, at_s, until_s, {"changes": changes, **others})


def _is_noticed(incident: Planted, run: ll.Result) -> bool:
    """A slow call always is."""
    if any(path.endswith("latency_s") for path in incident.settings["changes"][0].set):
        return True
    requests = run.requests()
    during = requests[requests["arrived_s"].between(incident.at_s, incident.until_s)]
    is_troubled = (during["outcome"] != "succeeded") | (during["receives"] > 1)
    troubled = is_troubled.groupby(during["function"], observed=True).agg(["sum", "mean"])
    are_many = ((troubled["sum"] > NOTICED_FAILURES) & (troubled["mean"] > NOTICED_SHARE)).any()
    waits = (during["ended_s"] - during["arrived_s"] > NOTICED_WAIT_S).sum()
    return bool(are_many or waits > NOTICED_FAILURES / 5)
