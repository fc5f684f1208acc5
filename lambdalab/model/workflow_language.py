"""Amazon States Language: a definition, checked and read into states.

Only what decides the course and the timing of an execution is kept. No payload is evaluated.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from lambdalab.aws import limits
from lambdalab.io.opening import whole_text
from lambdalab.model.base import MAX_TIME_S
from lambdalab.support.errors import InputError, unknown

MAX_DEFINITION_MB = 4  # AWS takes 1 MB, with no spaces or comments
MAX_STATES = 3_000
MAX_NESTING = 50
MAX_RETRIERS = 50

THROTTLE = "Lambda.TooManyRequestsException"
TABLE_THROTTLES = tuple(
    f"{service}.{error}Exception"
    for service in ("DynamoDB", "DynamoDb")  # the second is its spelling in an SDK integration
    for error in ("ProvisionedThroughputExceeded", "Throttling", "RequestLimitExceeded")
)

Fields = Mapping[str, Any]

_PAYLOAD_FIELDS = (
    *("Comment", "QueryLanguage", "Assign", "Output", "InputPath", "OutputPath"),
    *("Parameters", "Arguments", "ResultPath", "ResultSelector"),
)
_FALLIBLE = ("Next", "End", "Retry", "Catch")
_FIELDS = {
    "Task": (
        *_FALLIBLE,
        *("Resource", "Credentials", "TimeoutSeconds", "TimeoutSecondsPath"),
        *("HeartbeatSeconds", "HeartbeatSecondsPath"),
    ),
    "Map": (
        *_FALLIBLE,
        *("ItemProcessor", "Iterator", "Items", "ItemsPath", "ItemSelector", "ItemReader", "ItemBatcher"),
        *("MaxConcurrency", "MaxConcurrencyPath", "ResultWriter", "Label"),
        "ProcessorConfig",  # which AWS has within the ItemProcessor. Here a dotted path can set it alone
        *("ToleratedFailureCount", "ToleratedFailureCountPath"),
        *("ToleratedFailurePercentage", "ToleratedFailurePercentagePath"),
    ),
    "Parallel": (*_FALLIBLE, "Branches"),
    "Choice": ("Choices", "Default"),
    "Wait": ("Next", "End", "Seconds", "SecondsPath", "Timestamp", "TimestampPath"),
    "Pass": ("Next", "End", "Result"),
    "Succeed": (),
    "Fail": ("Error", "ErrorPath", "Cause", "CausePath"),
}
_RETRIER_FIELDS = (
    *("ErrorEquals", "IntervalSeconds", "MaxAttempts", "BackoffRate"),
    *("MaxDelaySeconds", "JitterStrategy", "Comment"),
)
_TARGET_FIELDS = {"lambda": "FunctionName", "sqs": "QueueUrl", "dynamodb": "TableName", "states": "StateMachineArn"}
_SERVICE_ARN = r"arn:(?:\$\{[^}]*\}|[^:]*):states:::"  # the partition may be ${AWS::Partition}
_INTEGRATION = re.compile(_SERVICE_ARN + r"(?:aws-sdk:)?([\w-]+):(\w+)(?:\.(sync|waitForTaskToken)(?::2)?)?")


def matches(patterns: Sequence[str], error: str) -> bool:
    """Whether the `ErrorEquals` of a retrier or a catcher takes an error."""
    return (
        error in patterns or "States.ALL" in patterns or ("States.TaskFailed" in patterns and error != "States.Timeout")
    )


class Retrier(NamedTuple):
    """One entry of a state's `Retry`."""

    errors: tuple[str, ...]
    retries: int
    interval_s: float
    backoff_rate: float
    max_delay_s: float
    jitter: bool


class Catcher(NamedTuple):
    """One entry of a state's `Catch`."""

    errors: tuple[str, ...]
    next: str


class Integration(NamedTuple):
    """What a Task's `Resource` and parameters ask for."""

    service: str  # "lambda", "sqs", "dynamodb", "states" or another; empty for an activity or a placeholder
    action: str
    target: str  # the name of the function, queue, table or state machine; empty if the payload gives it
    waits_for_end: bool = False  # of the function or the execution that it starts
    waits_for_token: bool = False
    is_consistent_read: bool = False


@dataclass(frozen=True)
class State:
    """One state. It refers to others by their `key`."""

    name: str
    type: str
    fields: Fields  # as written
    within: tuple[str, ...] = ()  # the Maps and Parallels that it is in, the outermost first
    is_express: bool = False  # whether the execution that it is in is
    next: str | None = None
    retriers: tuple[Retrier, ...] = ()
    catchers: tuple[Catcher, ...] = ()
    from_payload: tuple[str, ...] = ()  # fields that matter here, and whose values only the payload gives

    integration: Integration | None = None  # Task
    timeout_s: float = math.inf
    wait_s: float | None = None  # Wait; None if the payload or the calendar decides
    choices: tuple[str, ...] = ()  # Choice
    error: str = ""  # Fail

    starts: tuple[str, ...] = ()  # the first state of each branch of a Parallel, or of a Map's items
    children: str | None = None  # Map: "standard" or "express" if it is distributed
    concurrency: int = 0
    items: int | None = None  # if the definition lists them
    max_items: float = math.inf
    batch_size: int = 1
    tolerated_count: float = math.inf
    tolerated_share: float = 0.0

    @property
    def successors(self) -> list[str]:
        """The states that can follow it."""
        return [*filter(None, [self.next]), *self.choices, *(catcher.next for catcher in self.catchers)]


class StateMachine(NamedTuple):
    """A whole definition. The states of its Maps and Parallels are in `states` too, each after its parent."""

    start: str
    states: dict[str, State]
    timeout_s: float


def key(name: str) -> str:
    """How a dotted path names a state."""
    return name.replace(".", "_")


def read_definition(path: Path) -> Any:
    """The content of a JSON or YAML file."""
    try:
        content = whole_text(path, MAX_DEFINITION_MB, "check that it is the definition")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if path.suffix.lower() in (".yaml", ".yml"):
        import yaml  # which is slow to load

        language, parse, refusal = "YAML", yaml.safe_load, yaml.YAMLError
    else:
        language, parse, refusal = "JSON", json.loads, ValueError
    try:
        return parse(content)
    except (refusal, ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid {language}: {' '.join(str(error).split())}") from None


def state_machine(
    definition: Any, overrides: Mapping[str, Fields], express: bool, timeout_s: float | None
) -> StateMachine:
    """Checks a definition, with `overrides` laid over the states that they name, and `timeout_s` over its own."""
    reader = _StateReader(overrides)
    start = reader.read_states(definition, express, within=())
    longest_s = limits.EXPRESS_RUN_S if express else limits.STANDARD_RUN_S
    timeout_s = timeout_s or _number(definition, "TimeoutSeconds", longest_s, least=1)
    return StateMachine(start, reader.states, min(timeout_s, longest_s))


class _StateError(InputError):
    """An error that already names its state."""


class _StateReader:
    """Gathers the states of a definition and of all that is nested in it."""

    def __init__(self, overrides: Mapping[str, Fields]) -> None:
        self.overrides = overrides
        self.states: dict[str, State] = {}

    def read_states(self, machine: Any, express: bool, within: tuple[str, ...]) -> str:
        """Reads the `States` of a definition, a branch or an item processor. Returns the first."""
        if len(within) > MAX_NESTING:
            raise InputError(f"Maps and Parallels are nested over the limit of {MAX_NESTING} deep; flatten them")
        written = machine.get("States") if isinstance(machine, Mapping) else None
        if not isinstance(written, Mapping) or not written or not all(isinstance(name, str) for name in written):
            raise InputError("needs StartAt and States, which holds each state under its name")
        start = _next_state(machine, "StartAt", written)
        for name, fields in written.items():
            try:
                if len(self.states) == MAX_STATES:
                    raise InputError(f"is past the limit of {MAX_STATES:,} states; split the workflow")
                if key(name) in self.states:
                    raise InputError("another state has this name; rename one of them")
                state = _state(name, fields, self.overrides.get(key(name), {}), written)
                self.states[key(name)] = state = replace(state, within=within, is_express=express)
                if express:
                    _check_express(state)
                self.states[key(name)] = replace(state, starts=self._read_nested_states(state))
            except _StateError:
                raise
            except InputError as error:
                raise _StateError(f"state {name!r:.100}: {error}") from None
        return start

    def _read_nested_states(self, state: State) -> tuple[str, ...]:
        """Reads a Parallel's branches or a Map's item processor. Returns the first state of each."""
        machines = _entries(state.fields, "Branches", required=state.type == "Parallel")
        express = state.children == "express" if state.children else state.is_express
        return tuple(
            self.read_states(machine, express, (*state.within, key(state.name)))
            for machine in ([_item_processor(state.fields)] if state.type == "Map" else machines)
        )


def _state(name: str, written: Any, overrides: Fields, siblings: Fields) -> State:
    if not isinstance(written, Mapping) or "Type" not in written:
        raise InputError(f"needs a Type ({', '.join(_FIELDS)})")
    fields = _laid_over(written, overrides)
    kind = _choice(fields, "Type", tuple(_FIELDS))
    _check_fields(fields, ("Type", *_FIELDS[kind], *_PAYLOAD_FIELDS), f"{kind} field")
    if "Next" in _FIELDS[kind] and ("Next" in fields) == (fields.get("End") is True):
        raise InputError('needs either Next or "End": true, and not both')
    state = State(
        name,
        kind,
        fields,
        next=_next_state(fields, "Next", siblings) if "Next" in fields else None,
        retriers=tuple(map(_retrier, _error_handlers(fields, "Retry"))),
        catchers=tuple(
            Catcher(tuple(one["ErrorEquals"]), _next_state(one, "Next", siblings))
            for one in _error_handlers(fields, "Catch")
        ),
    )
    if kind == "Task":
        return _task(state)
    if kind == "Map":
        return _map(state)
    if kind == "Choice":
        choices = [_next_state(rule, "Next", siblings) for rule in _entries(fields, "Choices", required=True)]
        default = [_next_state(fields, "Default", siblings)] if "Default" in fields else []
        return replace(state, choices=tuple(dict.fromkeys(choices + default)))
    if kind == "Wait":
        if fields.keys().isdisjoint(("Seconds", "SecondsPath", "Timestamp", "TimestampPath")):
            raise InputError("needs Seconds, SecondsPath, Timestamp or TimestampPath")
        is_stated = "Seconds" in fields and not _is_from_payload(fields, "Seconds")
        return replace(state, wait_s=_number(fields, "Seconds", 0) if is_stated else None)
    return replace(state, error=str(fields.get("Error", "")))


def _laid_over(written: Fields, overrides: Fields) -> Fields:
    """A stated value also takes the place of a path to one in the payload."""
    kept = {name: value for name, value in written.items() if str(name).removesuffix("Path") not in overrides}
    return {name: value for name, value in {**kept, **overrides}.items() if value is not None}


def _task(state: State) -> State:
    fields = state.fields
    if not isinstance(fields.get("Resource"), str):
        raise InputError("needs a Resource: a function's name or ARN, or a service such as arn:aws:states:::sqs:...")
    return replace(
        state,
        integration=_integration(fields["Resource"], fields.get("Parameters", fields.get("Arguments"))),
        timeout_s=_number(fields, "TimeoutSeconds", math.inf, least=0.001),
        from_payload=("TimeoutSeconds",) if _is_from_payload(fields, "TimeoutSeconds") else (),
    )


def _integration(resource: str, parameters: Any) -> Integration:
    found = _INTEGRATION.fullmatch(resource)
    if not found:
        if re.match(_SERVICE_ARN, resource):
            raise InputError(f"Resource: {resource!r:.100} is not a service integration that Step Functions has")
        if ":activity:" in resource:
            return Integration("", "", "")
        return Integration("lambda", "invoke", _function_name(resource), waits_for_end=True)
    service, action, pattern = "states" if found[1] == "sfn" else found[1], found[2], found[3]
    parameters = parameters if isinstance(parameters, Mapping) else {}
    address = parameters.get(_TARGET_FIELDS.get(service))
    address = address if isinstance(address, str) and "{%" not in address else ""
    if service == "lambda":
        target, waits_for_end = _function_name(address), parameters.get("InvocationType") != "Event"
    else:
        target = address.partition(":stateMachine:")[2].partition(":")[0] or address
        target = re.split("[:/]", target)[-1] if ":" in target else target  # a bare name may hold a slash
        waits_for_end = pattern == "sync" or action == "startSyncExecution"
    waits_for_token, is_consistent_read = pattern == "waitForTaskToken", parameters.get("ConsistentRead") is True
    return Integration(
        service, action, target.removesuffix(".fifo"), waits_for_end, waits_for_token, is_consistent_read
    )


def _function_name(address: str) -> str:
    """From a name or an ARN, either of which may end in a version or an alias."""
    name = address.rpartition(":function:")[2]
    return name.rpartition(":")[2] if name.startswith("arn:") else name.partition(":")[0]


def _item_processor(fields: Fields) -> Fields:
    processor = fields.get("ItemProcessor", fields.get("Iterator"))
    if not isinstance(processor, Mapping):
        raise InputError("needs an ItemProcessor, with the states that each item goes through")
    return processor


def _map(state: State) -> State:
    fields = state.fields
    config = _table(fields, "ProcessorConfig") or _table(_item_processor(fields), "ProcessorConfig")
    distributed = _choice(config, "Mode", ("INLINE", "DISTRIBUTED")) == "DISTRIBUTED"
    most = limits.DISTRIBUTED_MAP_CONCURRENCY if distributed else limits.INLINE_MAP_CONCURRENCY
    numbers = ("MaxConcurrency", "ToleratedFailureCount", "ToleratedFailurePercentage")
    state = replace(
        state,
        concurrency=min(int(_number(fields, "MaxConcurrency", 0, whole=True)) or most, most),
        items=len(fields["Items"]) if isinstance(fields.get("Items"), list | tuple) else None,
        from_payload=tuple(name for name in numbers if _is_from_payload(fields, name)),
    )
    if not distributed:
        for name in fields:
            if name.startswith(("ItemReader", "ItemBatcher", "ToleratedFailure")):
                raise InputError(f"{name}: only a distributed Map has this; set the Mode of its ProcessorConfig")
        return state
    batcher, reader = _table(fields, "ItemBatcher"), _table(_table(fields, "ItemReader"), "ReaderConfig")
    if batcher and ("MaxItemsPerBatch" not in batcher or _is_from_payload(batcher, "MaxItemsPerBatch")):
        state = replace(state, from_payload=(*state.from_payload, "ItemBatcher"))
    tolerated_count = _number(fields, "ToleratedFailureCount", math.inf, whole=True)
    percentage = _number(fields, "ToleratedFailurePercentage", 100 if tolerated_count < math.inf else 0, most=100)
    return replace(
        state,
        children=_choice(config, "ExecutionType", ("STANDARD", "EXPRESS")).lower(),
        max_items=_number(reader, "MaxItems", 0, whole=True) or math.inf,
        batch_size=int(_number(batcher, "MaxItemsPerBatch", 1, least=1, whole=True)),
        tolerated_count=tolerated_count,
        tolerated_share=percentage / 100,
    )


def _check_express(state: State) -> None:
    if state.children:
        raise InputError("an Express workflow cannot run a distributed Map; make it inline, or the workflow Standard")
    if state.type == "Task" and re.search(r"\.(sync|waitForTaskToken)\b|:activity:", state.fields["Resource"]):
        raise InputError("an Express workflow cannot wait for a job, a task token or an activity; make it Standard")


def _error_handlers(fields: Fields, name: str) -> Sequence[Fields]:
    handlers = _entries(fields, name)
    if len(handlers) > MAX_RETRIERS:
        raise InputError(f"{name}: has more entries than the limit of {MAX_RETRIERS}; join some")
    for place, handler in enumerate(handlers, 1):
        errors = handler.get("ErrorEquals")
        if not isinstance(errors, list | tuple) or not errors or not all(isinstance(one, str) for one in errors):
            raise InputError(f"{name}: each entry needs ErrorEquals, a list of error names")
        if "States.ALL" in errors and (len(errors) > 1 or place < len(handlers)):
            raise InputError(f"{name}: States.ALL must be alone, and in the last entry; move it there")
    return handlers


def _retrier(fields: Fields) -> Retrier:
    _check_fields(fields, _RETRIER_FIELDS, "Retry field")
    if expressions := [name for name, value in fields.items() if _is_expression(value)]:
        raise InputError(f"Retry: an expression for {expressions[0]} is not supported; give a number")
    return Retrier(
        errors=tuple(fields["ErrorEquals"]),
        retries=int(_number(fields, "MaxAttempts", 3, whole=True)),
        interval_s=_number(fields, "IntervalSeconds", 1),
        backoff_rate=_number(fields, "BackoffRate", 2, least=1),
        max_delay_s=_number(fields, "MaxDelaySeconds", limits.STANDARD_RUN_S),
        jitter=_choice(fields, "JitterStrategy", ("NONE", "FULL")) == "FULL",
    )


def _check_fields(fields: Fields, allowed: Sequence[str], what: str) -> None:
    for name in fields:
        if name not in allowed:
            raise InputError(unknown(what, name, allowed))


def _next_state(fields: Fields, name: str, siblings: Fields) -> str:
    if name not in fields:
        raise InputError(f"{name}: is missing; name a state")
    if not isinstance(fields[name], str) or fields[name] not in siblings:
        raise InputError(f"{name}: {unknown('state', fields[name], siblings)}")
    return key(fields[name])


def _is_expression(value: Any) -> bool:
    """JSONata, or a placeholder that a template fills in."""
    return isinstance(value, str) and value.lstrip().startswith(("{%", "${"))


def _is_from_payload(fields: Fields, name: str) -> bool:
    return f"{name}Path" in fields or _is_expression(fields.get(name))


def _number(
    fields: Fields, name: str, default: float, least: float = 0, most: float = MAX_TIME_S, whole: bool = False
) -> float:
    if name not in fields or _is_expression(value := fields[name]):
        return default
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most or whole * value % 1:
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name}: must be {kind} from {least:g} to {most:,.0f}, with no quotes, not {value!r:.60}")
    return float(value)


def _choice(fields: Fields, name: str, allowed: tuple[str, ...]) -> str:
    """One of the allowed words, of which the first is the default."""
    if (value := fields.get(name, allowed[0])) not in allowed:
        raise InputError(f"{name}: must be one of {', '.join(allowed)}, not {value!r:.60}")
    return value


def _table(fields: Fields, name: str) -> Fields:
    if not isinstance(value := fields.get(name, {}), Mapping):
        raise InputError(f"{name}: must be an object, not {value!r:.60}")
    return value


def _entries(fields: Fields, name: str, required: bool = False) -> Sequence[Fields]:
    value = fields.get(name, ())
    if not isinstance(value, list | tuple) or not all(isinstance(one, Mapping) for one in value):
        raise InputError(f"{name}: must be a list of objects")
    if required and not value:
        raise InputError(f"needs {name}, with at least one entry")
    return value
