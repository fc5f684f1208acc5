"""How a workflow's Tasks reach the other parts of a scenario.

To the graph of an application a workflow is a node like a function, whose steps are its Tasks.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lambdalab.model.base import FieldError
from lambdalab.model.dependencies import Dependency
from lambdalab.model.function import Function
from lambdalab.model.steps import Step
from lambdalab.model.triggers import Async
from lambdalab.model.workflow import Workflow
from lambdalab.model.workflow_language import Integration
from lambdalab.support.errors import unknown

# The least that one item takes: up to 1 KB written, or 4 KB read with eventual consistency.
_UNITS_BY_ACTION = {
    "putItem": {"write_units": 1.0},
    "updateItem": {"write_units": 1.0},
    "deleteItem": {"write_units": 1.0},
    "getItem": {"read_units": 0.5},
}
_SENDING = ("sendMessage", "sendMessageBatch")
_STARTING = ("startExecution", "startSyncExecution")


class Wiring:
    """The parts of a scenario, among which each Task finds its target."""

    def __init__(
        self,
        functions: Mapping[str, Function],
        dependencies: Mapping[str, Dependency],
        workflows: Mapping[str, Workflow],
    ) -> None:
        self.functions, self.dependencies, self.workflows = functions, dependencies, workflows
        for name in workflows.keys() & functions.keys():
            raise FieldError(f"workflows.{name}", "a function has this name too", "rename one of them")
        self.tasks = {name: dict(self._tasks(name)) for name in workflows}

    def as_function(self, name: str, workflow: Workflow) -> Function:
        """A workflow's node in the graph. Each step has the name of its Task state."""
        steps = tuple(step or Step(name=state) for state, step in self.tasks[name].items())
        trigger = Async(service="other")  # so Lambda stops no loop that passes through it
        return Function.model_construct(trigger=trigger, traffic=workflow.traffic, steps=steps)

    def missing(self) -> Iterator[tuple[str, str]]:
        """The dotted path of each unknown of a workflow, and what to put there."""
        for name, workflow in self.workflows.items():
            yield from ((f"workflows.{name}.{path}", what) for path, what in workflow.missing())
            for state in (state for state, step in self.tasks[name].items() if step is None):
                yield (
                    f"workflows.{name}.tasks.{state}",
                    f"what the Task state {state!r} does, since it names no part of the scenario: the latency_s of an "
                    "outside call, or what it calls, sends to or uses",
                )

    def in_workflow_terms(self, text: str) -> str:
        """Turns the paths of a node's steps into those of its workflow's Tasks."""

        def path_of_task(found: re.Match[str]) -> str:
            tasks = list(self.tasks[found[1]])
            return f"workflows.{found[1]}.tasks.{tasks[int(found[2])]}"

        names = "|".join(map(re.escape, self.workflows))
        return re.sub(rf"(?<![\w.-])(?:functions\.)?({names})\.steps\.(\d+)", path_of_task, text) if names else text

    def _tasks(self, name: str) -> Iterator[tuple[str, Step | None]]:
        """Each Task as a step: what its definition says, under what `tasks` says. None if neither does."""
        workflow = self.workflows[name]
        for key, state in workflow.machine.states.items():
            if state.integration is None:
                continue
            given = workflow.tasks[key].settings() if key in workflow.tasks else None
            link = self._link(state.integration)
            if given is None and not link:
                self._check_function_name(state.integration, f"workflows.{name}.definition: state {state.name!r:.100}")
                yield key, None
                continue
            given = given or {}
            if given.keys() & {"calls", "sends", "uses"} and given.get("uses", "") != link.get("uses"):
                link = {}
            elif given.keys() & {"write_units", "read_units"}:
                link = {verb: target for verb, target in link.items() if not verb.endswith("_units")}
            yield key, Step(**link | given | {"name": key})

    def _link(self, integration: Integration) -> dict[str, Any]:
        """The fields of a step that reaches the Task's target. Empty if that is no part of the scenario."""
        service, action = integration.service, integration.action
        target = integration.target.removeprefix("${").removesuffix("}")
        verb = "calls" if integration.waits_for_end else "sends"
        if (service, action) == ("lambda", "invoke") and target in self.functions:
            return {verb: target}
        if service == "states" and action in _STARTING and target in self.workflows:
            return {verb: target}
        if service == "sqs" and action in _SENDING and target.partition(".")[0] in self.functions:
            return {"sends": target}
        if service == "dynamodb" and target in self.dependencies:
            units = _UNITS_BY_ACTION.get(action, {}) if self.dependencies[target].table else {}
            return {"uses": target} | ({"read_units": 1.0} if units and integration.is_consistent_read else units)
        return {}

    def _check_function_name(self, integration: Integration, place: str) -> None:
        """A name that is spelt out must be a function's. A placeholder such as ${Arn} is merely unknown."""
        if integration.service == "lambda" and integration.target and "${" not in integration.target:
            raise FieldError(place, unknown("function", integration.target, self.functions))
