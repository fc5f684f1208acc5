"""A workflow's items and branches, from how often each of its Tasks' functions ran for each execution."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from scipy.optimize import least_squares

from lambdalab.fitting.application.graph import Graph
from lambdalab.fitting.estimates import Estimates
from lambdalab.model.function import function_of
from lambdalab.model.workflow import Workflow
from lambdalab.support.formats import rounded
from lambdalab.templates.description import DeclaredWorkflow

TOLERANCE = 0.15  # of a function's count; retries add a little


def connect_workflow(graph: Graph, declared: DeclaredWorkflow) -> None:
    """Its functions then get their requests from it, if the counts show its course."""
    executions = graph.counts.of_resource(declared.resource, "ExecutionsStarted")
    if executions is None or not executions.any():
        return
    workflow = Workflow(definition=declared.definition, type=declared.type)
    tasks = [state for state, one in workflow.machine.states.items() if one.integration]
    nodes = {state: graph.node_of.get(declared.tasks.get(state), "") for state in tasks}  # type: ignore[arg-type]
    estimates = None
    if nodes and all(node in graph.counts.received and node not in graph.fed for node in nodes.values()):
        started = max(np.nansum(graph.counts.calm(executions)), 1)
        calls = {node: np.nansum(graph.counts.calm(graph.counts.received[node])) / started for node in nodes.values()}
        estimates = _fit_course(workflow, nodes, calls)
    if estimates is None:
        graph.notes.append(f"The counts do not show the course of {declared.name}, so its functions stand alone.")
        return
    graph.workflows[declared.name] = estimates
    if not isinstance(declared.traffic, dict):  # else a schedule starts it
        estimates.fitted(
            "traffic",
            *graph.traffic_of(executions, all(function_of(node) in graph.idle for node in nodes.values())),
        )
        graph.counts.received[declared.name] = executions
    for node in nodes.values():
        graph.feed(node, [declared.name])
        graph.fed.add(node)


def _fit_course(workflow: Workflow, nodes: Mapping[str, str], per_execution: Mapping[str, float]) -> Estimates | None:
    """The values under which the workflow gives these calls for each execution. `nodes` has each Task's source.

    None if the counts do not settle every value, or if no values give them.
    """
    missing = [path.split(".")[:2] for path, _ in workflow.missing()]
    maps, choices = ([state for table, state in missing if table == kind] for kind in ("items", "branches"))
    if len(maps) + len(choices) < len(missing):  # no count shows a wait
        return None
    wanted = np.array(list(per_execution.values()))

    def settings(values: np.ndarray) -> dict[str, dict]:
        """Each Choice gives a share of what is left to each next state in turn."""
        rest = iter(values.tolist())
        items, branches = {state: next(rest) for state in maps}, {}
        for state in choices:
            *firsts, last = workflow.machine.states[state].choices
            shares: dict[str, float] = {}
            for following in firsts:
                shares[following] = next(rest) * (1 - sum(shares.values()))
            branches[state] = shares | {last: 1 - sum(shares.values())}
        return {"items": items, "branches": branches}

    def errors(values: np.ndarray) -> np.ndarray:
        calls, visits = Counter[str](), workflow.model_copy(update=settings(values)).visits()
        for state, node in nodes.items():
            calls[node] += visits[state]  # type: ignore[assignment]
        return (np.array([calls[node] for node in per_execution]) - wanted) / np.maximum(wanted, 0.1)

    shares = sum(len(workflow.machine.states[state].choices) - 1 for state in choices)
    values = np.array([1.0] * len(maps) + [0.5] * shares)
    if len(values):
        found = least_squares(errors, values, bounds=(0, [np.inf] * len(maps) + [1] * shares), x_scale="jac")
        if np.linalg.matrix_rank(found.jac * np.maximum(found.x, 1), tol=1e-3) < len(values):
            return None
        values = np.array([rounded(round(value, 4), 3) for value in found.x])
    if np.abs(errors(values)).max() > TOLERANCE:
        return None
    estimates, fitted = Estimates(), settings(values)
    fitted["branches"] = {
        state: {key: round(s, 6) for key, s in own.items()} for state, own in fitted["branches"].items()
    }
    for key in (key for key in fitted if fitted[key]):
        estimates.fitted(key, fitted[key], "from the calls of its functions")
    return estimates
