"""State machines. A definition is cut down to what decides an execution's course, so no payload reaches an output."""

import re
from dataclasses import replace
from typing import Any

from lambdalab.aws import cfn
from lambdalab.model.base import FieldError
from lambdalab.model.workflow import Workflow
from lambdalab.model.workflow_language import key
from lambdalab.support.errors import InputError
from lambdalab.templates.description import DeclaredTrigger, DeclaredWorkflow
from lambdalab.templates.properties import unread_limit
from lambdalab.templates.pushed import Found, named_targets, trigger_by
from lambdalab.templates.resources import Resource
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Unknown, as_flag, as_mapping, as_number, doubt_in, text_of
from lambdalab.templates.yaml_file import document_in

_WORDS = {"StartAt", "Type", "Next", "Default", "ErrorEquals", "JitterStrategy", "Mode", "ExecutionType", "Error"}
_NUMBERS = {"TimeoutSeconds", "Seconds", "MaxConcurrency", "ToleratedFailureCount", "ToleratedFailurePercentage"}
_NUMBERS |= {"IntervalSeconds", "MaxAttempts", "BackoffRate", "MaxDelaySeconds", "MaxItems", "MaxItemsPerBatch"}
_NESTED = {"ItemProcessor", "Iterator", "ProcessorConfig", "Branches", "Choices", "Retry", "Catch"}
_NESTED |= {"ItemReader", "ReaderConfig", "ItemBatcher"}
_FROM_PAYLOAD = "{% unknown %}"
_OUTSIDE = "${outside}"
_INTEGRATION = re.compile(r"arn:.*?:states:::((?:aws-sdk:)?([\w-]+):[\w.:]+)")
_ADDRESSED = {"sqs": ("QueueUrl", cfn.QUEUE), "dynamodb": ("TableName", cfn.TABLE)}
_ADDRESSED |= dict.fromkeys(("states", "sfn"), ("StateMachineArn", cfn.WORKFLOW))


class Workflows:
    """The workflows whose definitions could be read, and the `triggers` that all of them make."""

    def __init__(self, stack: Stack, readers: dict[Resource | None, DeclaredTrigger]) -> None:
        """`readers` has the trigger that reads each queue."""
        self._stack, self._readers = stack, readers
        self.read: dict[Resource, DeclaredWorkflow] = {}
        self._triggers: list[DeclaredTrigger] = []
        functions = {function.label for function in stack.of(cfn.FUNCTION)}
        for resource in stack.of(cfn.WORKFLOW):  # in Terraform the two can have one name, and in a scenario they cannot
            resource.name = f"{resource.label}-workflow" if resource.label in functions else resource.label
        for resource in stack.of(cfn.WORKFLOW):
            self._read(resource)

    def triggers(self) -> Found:
        return (("states", trigger) for trigger in self._triggers)

    def _read(self, resource: Resource) -> None:
        type_ = resource.get("StateMachineType").read(text_of, "STANDARD")
        workflow = DeclaredWorkflow(resource.label, resource, text_of(type_.value).lower(), {})
        written = resource.get("Definition" if resource.has("Definition") else "DefinitionString")
        self._substitutions = as_mapping(resource["DefinitionSubstitutions"])
        definition = document_in(self._filled(written.value), written.place)
        try:
            if doubt := doubt_in(type_.value, definition if written.stated else Unknown("it is not here")):
                raise InputError(doubt.reason)
            workflow.definition = self._kept(definition, workflow)
            Workflow(definition=workflow.definition, type=workflow.type)
        except InputError as error:
            triggers = [one for one in workflow.tasks.values() if one.by is resource]
            triggers = triggers or [
                trigger_by(resource, None, workflow.name, to) for to in named_targets(self._stack, resource)
            ]
            reason = error.cause if isinstance(error, FieldError) else error
            what = f"The workflow's definition cannot be read: {reason}"
            for trigger in triggers:
                trigger.limits.append(unread_limit(workflow.name, what, written.place))
            self._triggers += triggers
        else:
            top = _as_written(resource, f"the definition of {resource.label}", definition)
            workflow.settings = {"type": type_.holding(workflow.type), "timeout_s": top.get("TimeoutSeconds")}
            self.read[resource] = workflow
            self._triggers += [one for one in workflow.tasks.values() if one.by is resource]

    def _filled(self, value: Any) -> Any:
        """A text with the state machine's substitutions made."""
        if not isinstance(value, str):
            return value
        return re.sub(r"\$\{(\w+)\}", lambda name: text_of(self._substitutions.get(name[1], name[0])), value)

    def _kept(self, fields: Any, workflow: DeclaredWorkflow) -> Any:
        """Those fields of a definition, or of any part of one, that a simulation reads."""
        if isinstance(fields, list):
            return [self._kept(one, workflow) for one in fields]
        kept: dict[str, Any] = {}
        for name, value in as_mapping(fields).items():
            value = self._filled(value)
            if name in _WORDS:
                kept[name] = [*map(_word, value)] if isinstance(value, list) else _word(value)
            elif name in _NUMBERS:
                kept[name] = _FROM_PAYLOAD if isinstance(number := as_number(value), Unknown) else number
            elif name.removesuffix("Path") in {*_NUMBERS, "Timestamp"} or name == "MaxInputBytesPerBatch":
                kept[name] = "$"
            elif name in _NESTED:
                kept[name] = self._kept(value, workflow)
            elif name == "States":
                kept[name] = {state: self._state(state, one, workflow) for state, one in as_mapping(value).items()}
            elif name == "End" and as_flag(value) is True:
                kept[name] = True
            elif name == "Items" and isinstance(value, list):
                kept[name] = list(range(len(value)))
        return kept

    def _state(self, name: str, fields: Any, workflow: DeclaredWorkflow) -> dict[str, Any]:
        workflow.states[key(name)] = _as_written(workflow.resource, f"state {name} of {workflow.name}", fields)
        kept = self._kept(as_mapping(fields), workflow)
        return kept | self._task(name, fields, workflow) if kept.get("Type") == "Task" else kept

    def _task(self, name: str, fields: dict[str, Any], workflow: DeclaredWorkflow) -> dict[str, Any]:
        """A Task's Resource, and the parameter that names its target, under the scenario's name for that."""
        address = self._filled(fields.get("Resource"))
        given = as_mapping(fields.get("Parameters", fields.get("Arguments")))
        if not (found := _INTEGRATION.fullmatch(text_of(address))):
            return {"Resource": self._function(name, address, "sync", workflow)}
        parameters: dict[str, Any] = {}
        if re.match(r"(aws-sdk:)?lambda:invoke", found[1]):
            is_event = given.get("InvocationType") == "Event"
            function = self._function(
                name, self._filled(given.get("FunctionName")), "async" if is_event else "sync", workflow
            )
            parameters = {"FunctionName": function} | ({"InvocationType": "Event"} if is_event else {})
        elif found[2] in _ADDRESSED:
            field, type_ = _ADDRESSED[found[2]]
            if (target := self._stack.find(self._filled(given.get(field)), type_)) and type_ != cfn.QUEUE:
                parameters = {field: target.label}
                if as_flag(given.get("ConsistentRead")) is True:  # which takes twice the read units
                    parameters["ConsistentRead"] = True
                if type_ == cfn.TABLE and found[1].endswith(("putItem", "updateItem", "deleteItem")):
                    workflow.written_tables.add(target.label)
            elif target in self._readers and target:
                workflow.tasks[key(name)] = self._readers[target]
        return {"Resource": f"arn:aws:states:::{found[1]}", "Parameters": parameters}

    def _function(self, state: str, address: Any, kind: str, workflow: DeclaredWorkflow) -> str:
        if not (target := self._stack.target(address)):
            return _OUTSIDE
        workflow.tasks[key(state)] = trigger_by(workflow.resource, kind, f"the workflow {workflow.name}", target)
        return target.function.label


def _as_written(machine: Resource, name: str, fields: Any) -> Resource:
    """A part of a definition, whose names are the same in every kind of template."""
    part = machine.part(name, "StepFunctions::State", fields, getattr(fields, "place", machine.place))
    return replace(part, terraform=False, construct=part.label if machine.construct else "")


def _word(value: Any) -> str:
    return _FROM_PAYLOAD if doubt_in(value) or text_of(value).startswith("{%") else text_of(value)
