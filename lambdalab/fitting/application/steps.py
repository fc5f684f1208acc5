"""The steps that were found, as a function's settings. Its own time and errors then leave out those of its calls."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from lambdalab.fitting.application.graph import Graph
from lambdalab.fitting.durations import stretched
from lambdalab.fitting.estimates import Estimates, column
from lambdalab.model.distributions import mean_of
from lambdalab.model.function import function_of
from lambdalab.model.steps import Step
from lambdalab.model.triggers import Batched
from lambdalab.support.formats import rounded, seconds
from lambdalab.templates.description import InferredLink

WHOLE_TOLERANCE = 0.02  # a count for each request that is this close to a whole number is that number


def write_steps(graph: Graph) -> None:
    error_rates = {name: one.estimates.settings()["error_rate"] for name, one in graph.functions.items()}
    for name in graph.functions:
        # With no steps in the file, the template's links would be used, even those that were dropped.
        links = [
            link for link in graph.template.functions[name].links if link.to in (*graph.functions, *graph.workflows)
        ]
        if name in graph.steps or any(_is_fed(graph, link) for link in links):
            _write_steps(graph, name, error_rates)


def _is_fed(graph: Graph, link: InferredLink) -> bool:
    """Whether the link's receiver is left with no traffic of its own."""
    node = graph.receiver_of(link)
    return node in (*graph.sources, *graph.workflows) and not graph.has_own_traffic(node)


def _write_steps(graph: Graph, name: str, error_rates: Mapping[str, float]) -> None:
    estimates, steps = graph.functions[name].estimates, graph.steps[name]
    # The file's steps take the place of the template's, so those to functions with no exports are repeated.
    unlogged = [link for link in graph.links.used[name] if link.by and link.to not in graph.functions]
    steps += [Step(sends=graph.receiver_of(link)) for link in unlogged if link.verb == "sends"]
    steps = _joined_sends(steps)
    if name in graph.unconfirmed or any(link.verb == "sends" for link in unlogged):
        estimates.guessed("steps", steps, "the template allows these, but no count confirms them all")
    else:
        estimates.fitted("steps", steps, "from the counts")
    wait_s = sum(
        mean_s(graph, function_of(step.calls)) * mean_of(step.count) / step.parallel for step in steps if step.calls
    )
    if wait_s:
        _take_out_wait(estimates, wait_s, _batch_size(graph, name))
    if passed_on := sum(error_rates[function_of(one.calls)] * mean_of(one.count) for one in steps if one.calls):
        own_rate = max(error_rates[name] - passed_on, 0) / max(1 - passed_on, 1e-9)
        estimates.revise("error_rate", rounded(own_rate, 3), "less those of the functions that it calls")


def mean_s(graph: Graph, name: str) -> float:
    """A function's time for one request, as it was logged."""
    function = graph.functions[name]
    return function.mean_s / _batch_size(graph, name)


def _batch_size(graph: Graph, name: str) -> float:
    function = graph.functions[name]
    invocations = column(function.observed.metrics, "Invocations").sum()
    is_batched = isinstance(function.trigger, Batched) and invocations and name in graph.counts.handled
    return max(np.nansum(graph.counts.handled[name]) / invocations, 1) if is_batched else 1.0


def _take_out_wait(estimates: Estimates, wait_s: float, batch_size: float) -> None:
    """A caller's logged time holds its wait for each request's calls, which the steps now take."""
    settings = estimates.settings()
    per_record_s, duration_s = mean_of(settings.get("per_record_s", 0.0)), mean_of(settings["duration_s"])
    from_records_s = min(wait_s, per_record_s)
    from_duration_s = min((wait_s - from_records_s) * batch_size, duration_s)
    for key, whole_s, less_s in (
        ("per_record_s", per_record_s, from_records_s),
        ("duration_s", duration_s, from_duration_s),
    ):
        if less_s:
            estimates.revise(key, stretched(settings[key], 1 - less_s / whole_s), f"less {seconds(less_s)} of calls")
    if settings.get("cpu_share"):  # the computing is the same, and is now a share of less
        whole_s = duration_s + per_record_s * batch_size
        rest_s = max(whole_s - from_duration_s - from_records_s * batch_size, 1e-9)
        estimates.revise("cpu_share", min(rounded(settings["cpu_share"] * whole_s / rest_s, 3), 1))


def _joined_sends(steps: list[Step]) -> list[Step]:
    """Sends with the same count become one step, as through a topic."""
    by_count: dict[float, list[str]] = defaultdict(list)
    for step in steps:
        by_count[mean_of(step.count)] += step.sends
    sends = [Step(sends=nodes, **count_setting(count)) for count, nodes in by_count.items() if nodes]
    return [step for step in steps if not step.sends] + sends


def tidy(count: float) -> float:
    """A count for each request, rounded."""
    return round(count) if abs(round(count) - count) < WHOLE_TOLERANCE * count else rounded(count, 3)


def count_setting(count: float) -> dict[str, float]:
    """A step's `count`, unless it is the default."""
    return {} if tidy(count) == 1 else {"count": tidy(count)}
