"""Which functions send to or call each source and workflow, and how often for each request."""

import math
from collections import defaultdict

from lambdalab.fitting.application.attribution import attribute
from lambdalab.fitting.application.graph import Graph
from lambdalab.fitting.application.steps import count_setting, mean_s, tidy
from lambdalab.model.function import function_of
from lambdalab.model.steps import Step
from lambdalab.model.triggers import Sync
from lambdalab.scenario_file.template_links import DeclaredSource
from lambdalab.templates.description import InferredLink

WAIT_TOLERANCE = 1.1  # a callee may seem this much slower than its caller, as the means are of different calls


def connect_senders(graph: Graph) -> None:
    """A step for each of the template's links that the counts bear out."""
    possible: dict[str, dict[str, InferredLink]] = defaultdict(dict)  # by receiver and sender
    for name, function in graph.template.functions.items():
        for link in function.links if name in graph.functions else ():
            possible[graph.receiver_of(link)][name] = link
    for node, senders in possible.items():
        is_scheduled = node in graph.sources and graph.sources[node].has_traffic()
        if node in graph.fed or is_scheduled or function_of(node) not in (*graph.functions, *graph.workflows):
            continue
        if node not in graph.counts.received:
            graph.notes.append(f"{' or '.join(senders)} may send to {node}, but no metric counts its requests.")
            continue
        usable = [name for name in senders if graph.can_take_steps(name) and not graph.leads_to(node, name)]
        received = graph.counts.calm(graph.counts.received[node])
        found = attribute(received, {name: graph.counts.handled[name] for name in usable})
        steps = {name: _step(graph, name, node, count) for name, count in found.per_request.items()}
        if None in steps.values():
            steps = {}
        for name, step in steps.items():
            graph.steps[name].append(step)  # type: ignore[arg-type]
            graph.unconfirmed |= set() if found.confirmed else {name}
        if steps:
            graph.feed(node, steps, found.outside_share)
        for name in (name for name in usable if name not in steps):
            graph.notes.append(f"Dropped: {senders[name].evidence}, but the counts show no link to {node}.")


def _step(graph: Graph, sender: str, node: str, count: float) -> Step | None:
    """None if the sender ends too soon to have waited for the function that it would call."""
    source = graph.sources.get(node)
    if not source or not isinstance(_trigger_of(graph, source), Sync):
        return Step(sends=node, **count_setting(count))
    wait_s, own_s = mean_s(graph, source.function.name), mean_s(graph, sender)
    if min(count, 1) * wait_s > WAIT_TOLERANCE * own_s:
        return None
    rounds = max(math.floor(WAIT_TOLERANCE * own_s / max(wait_s, 1e-9)), 1)  # that its time has room for
    parallel = math.ceil(tidy(count) / rounds)
    return Step(calls=node, **count_setting(count), **({"parallel": parallel} if parallel > 1 else {}))


def _trigger_of(graph: Graph, source: DeclaredSource) -> object:
    return graph.nodes[source.node].trigger if source.name else graph.functions[source.function.name].trigger
