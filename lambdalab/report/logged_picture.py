"""The picture of an application from its template, with what its logs and metrics show of each function."""

from collections.abc import Mapping
from typing import Any

from lambdalab.advice.findings.data import ReportData
from lambdalab.simulation.picture import Box, Mark, drawing, in_order
from lambdalab.support.finding import Finding
from lambdalab.support.formats import counted, milliseconds, percent
from lambdalab.templates.description import DeclaredFunction, Template

_TRIGGERS = {"sync": "synchronous", "async": "asynchronous", "sqs": "SQS queue", "stream": "stream"}


def logged_picture(
    data: ReportData, figures: Mapping[str, Mapping[str, Any]], findings: list[Finding], most_parts: int
) -> str:
    """An `<svg>`, or nothing if there is no template to give the wiring. `figures` are each function's."""
    if not (template := data.template):
        return ""
    boxes = {name: _function(name, template.functions.get(name), own) for name, own in figures.items()}
    boxes |= {name: Box(name, name, "function", "no exports", [], "") for name in template.functions.keys() - boxes}
    for name, workflow in template.workflows.items():
        boxes[name] = Box(name, name, "workflow", f"{counted(len(workflow.tasks), 'Task')} with a function", [], "")
    arrows = {ends: waits for ends, waits in _arrows(template).items() if boxes.keys() >= set(ends)}
    parts = sorted(boxes, key=lambda name: (name not in figures, name))
    targets = {target for _, target in arrows}
    order = in_order([name for name in parts if name not in targets], parts, list(arrows))
    mark = _weak_point(findings)
    said = f"{mark.part} is marked: {mark.words}." if mark else ""
    return drawing({name: boxes[name] for name in order}, arrows, mark, said, most_parts)


def _function(name: str, declared: DeclaredFunction | None, figures: Mapping[str, Any]) -> Box:
    kinds = {_TRIGGERS.get(str(trigger.kind), "function") for trigger in declared.triggers} if declared else set()
    kind = kinds.pop() if len(kinds) == 1 else "function"
    invocations, errors, throttles = figures["invocations"], figures["errors"], figures["throttles"]
    load = [] if invocations is None else [counted(invocations, "invocation")]
    if figures["duration_p99_ms"] >= 0:
        load.append(f"p99 {milliseconds(figures['duration_p99_ms'])}")
    troubles = []
    if errors and figures["errors_among"]:
        troubles.append(f"{percent(errors / figures['errors_among'])} failed")
    if throttles:
        troubles.append(counted(throttles, "throttle"))
    return Box(name, name, kind, " · ".join(load), [], " · ".join(troubles))


def _arrows(template: Template) -> dict[tuple[str, str], bool]:
    """Who invokes whom, and whether it waits for the answer."""
    arrows = {}
    for name, function in template.functions.items():
        for link in function.links:
            arrows[name, link.to] = link.verb != "sends"
        for workflow in template.workflows.values():
            if any(trigger in function.triggers for trigger in workflow.tasks.values()):
                arrows[workflow.name, name] = True
    return arrows


def _weak_point(findings: list[Finding]) -> Mark | None:
    """The function with the gravest finding. For an incident, that is the one whose figures moved first."""
    for finding in findings:
        if finding.level in ("problem", "warning"):
            return Mark(finding.function, "The incident began here" if finding.kind == "incident" else finding.title)
    return None
