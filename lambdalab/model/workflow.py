"""A Step Functions workflow: its definition, and what stands in for the data that it works on."""

import math
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, PrivateAttr, model_validator

from lambdalab.aws import limits
from lambdalab.model import replay  # noqa: F401  (so that a table can name its kinds of traffic)
from lambdalab.model.application import depth_first
from lambdalab.model.base import FieldError, FrozenDict, Model, plain
from lambdalab.model.distributions import Distribution, PositiveSeconds, Share, Varying, lowest_of, mean_of, sampler_of
from lambdalab.model.steps import Step
from lambdalab.model.traffic import AnyTraffic, NoTraffic
from lambdalab.model.workflow_language import State, StateMachine, key, read_definition, state_machine
from lambdalab.support.errors import InputError, unknown

MAX_ITEMS = 100_000_000  # the most that a distributed Map reads
SHARES_TOLERANCE = 0.011  # so that three shares of 0.33 make a whole

# The tables that are by state, and the types of state that each is for.
_BY_STATE = {
    "items": ("Map",),
    "branches": ("Choice",),
    "tasks": ("Task",),
    "waits": ("Wait", "Task"),
    "errors": ("Task",),
    "states": ("Task", "Map", "Parallel", "Choice", "Wait", "Pass", "Succeed", "Fail"),
}


def _as_data(value: Any) -> Any:
    """Plain values that TOML can hold. Null only ever shapes a payload, so it is left out."""
    if isinstance(value, Mapping):
        return {name: _as_data(item) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_as_data(item) for item in value if item is not None]
    return value.tolist() if hasattr(value, "tolist") else value


def _file_or_table(value: Any) -> Path | dict[str, Any]:
    if isinstance(value, Mapping):
        return _as_data(value)
    if not isinstance(value, str | os.PathLike) or str(value).lstrip().startswith("{"):
        raise ValueError(f"must be the path of a file, or a dictionary, not {value!r:.60}")
    return Path(value).absolute()


class Workflow(Model):
    """A Step Functions state machine and its traffic.

    No payload is evaluated. So `items`, `branches` and `waits` say what the data would decide, by the name of each
    state. Where one is missing it is unknown, and `simulate` names the key to add.

    Examples
    --------
    >>> import lambdalab as ll
    >>> resize = {"StartAt": "Resize", "States": {"Resize": {"Type": "Task", "Resource": "resize", "End": True}}}
    >>> each = {"Type": "Map", "ItemProcessor": resize, "End": True}
    >>> album = Workflow(definition={"StartAt": "Each", "States": {"Each": each}}, items={"Each": 200})
    >>> album.replace({"states.Each.MaxConcurrency": 5}).states
    {'Each': {'MaxConcurrency': 5}}
    """

    definition: Annotated[Path | dict[str, Any], PlainValidator(_file_or_table)] = Field(
        description="Amazon States Language: a JSON or YAML file, or a table. "
        "In a scenario file, a relative path starts from that file's folder."
    )
    type: Literal["standard", "express"] = Field(default="standard", description="Sets the quotas and the prices.")
    traffic: AnyTraffic = Field(
        default_factory=NoTraffic, description="When executions start from outside. Unset: only steps start them."
    )
    items: dict[str, Varying] = Field(default_factory=FrozenDict, description="For each Map state, how many items.")
    branches: dict[str, dict[str, Share]] = Field(
        default_factory=FrozenDict, description="For each Choice state, the share that goes to each next state."
    )
    waits: dict[str, Varying] = Field(
        default_factory=FrozenDict,
        description="Seconds, for each Wait state with no fixed `Seconds`, and each Task that waits for a task token.",
    )
    tasks: dict[str, Step] = Field(
        default_factory=FrozenDict,
        description="What a Task does, as a step, where its `Resource` does not say: an outside call's `latency_s`.",
    )
    errors: dict[str, str] = Field(
        default_factory=FrozenDict,
        description="For a Task, the name of the error that its function raises. Unset: one that only wildcards match.",
    )
    states: dict[str, dict[str, Any]] = Field(
        default_factory=FrozenDict,
        description="Fields that take the place of the definition's, by state, such as a Map's `MaxConcurrency`.",
    )
    timeout_s: PositiveSeconds | None = Field(
        default=None, description="Takes the place of the `TimeoutSeconds` of the whole definition."
    )
    memory_mb: int = Field(
        default=64, ge=64, le=10**6, multiple_of=64, description="The memory that an Express execution is billed for."
    )
    _machine: StateMachine = PrivateAttr()

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        if fields.get("traffic", True) is None:
            del fields["traffic"]
        if isinstance(fields.get("type"), str):
            fields["type"] = fields["type"].lower()  # AWS writes it in capitals
        for table in _BY_STATE.keys() & fields.keys():
            fields[table] = _by_key(fields[table])
        if isinstance(fields.get("branches"), Mapping):
            fields["branches"] = {name: _by_key(shares) for name, shares in fields["branches"].items()}
        if "states" in fields:
            fields["states"] = _as_data(fields["states"])
        super().__init__(*unnamed, **fields)

    def model_post_init(self, context: Any) -> None:
        try:
            written = read_definition(self.definition) if isinstance(self.definition, Path) else self.definition
            self._machine = state_machine(written, self.states, self.type == "express", self.timeout_s)
        except InputError as error:
            raise FieldError("definition", str(error)) from None

    @property
    def machine(self) -> StateMachine:
        """The definition as read, with `states` laid over it."""
        return self._machine

    @model_validator(mode="after")
    def _fits_its_definition(self) -> Self:
        states = self.machine.states
        for table, types in _BY_STATE.items():
            known = [name for name, state in states.items() if state.type in types]
            for name in getattr(self, table).keys() - known:
                if name in states or not known:
                    raise FieldError(f"{table}.{name}", f"is not a {' or '.join(types)} state", "remove it")
                raise FieldError(f"{table}.{name}", unknown("state", name, known))
        for name, count in self.items.items():
            if lowest_of(count) > MAX_ITEMS:
                raise FieldError(f"items.{name}", f"a Map may have at most {MAX_ITEMS:,} items", "lower it")
        for name, shares in self.branches.items():
            for following in shares.keys() - states[name].choices:
                raise FieldError(f"branches.{name}", unknown("next state", following, states[name].choices))
            if abs(sum(shares.values()) - 1) > SHARES_TOLERANCE:
                raise FieldError(
                    f"branches.{name}", f"the shares add up to {sum(shares.values()):g}", "make them add up to 1"
                )
        for name, step in self.tasks.items():
            if "retry" in step.settings():
                raise FieldError(
                    f"tasks.{name}.retry", "a Task retries as its definition says", f"set states.{name}.Retry"
                )
        for name in self.waits:
            if (integration := states[name].integration) and not integration.waits_for_token:
                raise FieldError(f"waits.{name}", "this Task waits for no task token", f"set tasks.{name}.latency_s")
        self._check_for_endless_loops()
        return self

    def shares(self, name: str) -> dict[str, float]:
        """The share of a Choice state's visits that goes to each next state. Equal shares stand in for unknown ones."""
        weights = self.branches.get(name) or dict.fromkeys(self.machine.states[name].choices, 1.0)
        return {following: weight / sum(weights.values()) for following, weight in weights.items() if weight}

    def items_of(self, name: str) -> Distribution | float:
        """The items of a Map state. One stands in for an unknown number."""
        listed = self.machine.states[name].items
        return self.items.get(name, 1.0 if listed is None else float(listed))

    def visits(self) -> dict[str, float]:
        """How often an execution enters each state, on average, if nothing fails."""
        states = self.machine.states
        place = {name: index for index, name in enumerate(states)}
        leads_to = np.zeros((len(states), len(states)))  # to a row, from a column
        for name, state in states.items():
            branches = min(mean_of(self.items_of(name)), state.max_items) if state.type == "Map" else 1
            if not (state.children or state.is_express):  # its history would fill first
                branches = min(branches, limits.HISTORY_EVENTS)
            following = self.shares(name) if state.choices else dict.fromkeys(filter(None, [state.next]), 1.0)
            for other, times in (following | dict.fromkeys(state.starts, branches / state.batch_size)).items():
                leads_to[place[other], place[name]] = times
        # A slight leak makes a loop with no way out finite, as the limits on an execution do.
        visits = np.linalg.solve(
            np.eye(len(states)) * (1 + 1e-4) - leads_to, np.eye(len(states))[place[self.machine.start]]
        )
        return dict(zip(states, visits.tolist(), strict=True))

    def waiting_s(self) -> float:
        """A generous bound on the time that an execution spends in waits, as though they all came in turn."""
        waits = {name: state.wait_s for name, state in self.machine.states.items() if state.wait_s} | self.waits
        visits, rng = self.visits() if waits else {}, np.random.default_rng(0)
        # A loop that ends by chance seldom goes round ten times as often as it does on average.
        longest_s = (sampler_of(wait, rng)(10_000).max() * max(10 * visits[name], 1) for name, wait in waits.items())
        return float(min(sum(longest_s), self.machine.timeout_s))

    def working_s(self, tasks_s: Mapping[str, float]) -> float:
        """About how long an execution spends in Tasks that take so long. Only a Map's items count as side by side."""
        states, visits = self.machine.states, self.visits()
        at_once = {
            name: min(max(mean_of(self.items_of(name)) / state.batch_size, 1), state.concurrency)
            for name, state in states.items()
            if state.type == "Map"
        }
        total_s = sum(
            min(task_s, states[name].timeout_s)
            * visits[name]
            / math.prod(at_once.get(one, 1) for one in states[name].within)
            for name, task_s in tasks_s.items()
        )
        return min(total_s, self.machine.timeout_s)

    def _check_for_endless_loops(self) -> None:
        """A loop with no way out, in which no time passes, would stop the simulated clock."""
        states, leading_to = self.machine.states, dict[str, list[str]]()
        for name, state in states.items():
            for following in self.shares(name) if state.choices else state.successors:
                leading_to.setdefault(following, []).append(name)
        ends = [name for name, state in states.items() if _ends_or_takes_time(state)]
        gets_on = {name for found in depth_first(leading_to, ends) for name in found}
        if name := next((name for name in states if name not in gets_on), ""):
            raise FieldError(
                "definition",
                f"state {states[name].name!r:.100}: leads into a loop with no Task or Wait of its own and no way out",
                "add one, or give the way out a share in branches",
            )

    def missing(self) -> Iterator[tuple[str, str]]:
        """The dotted path of each value that only the payload would give, and what to put there."""
        for name, state in self.machine.states.items():
            about = f"the {state.type} state {state.name!r}"
            if state.type == "Map" and state.items is None and name not in self.items:
                yield f"items.{name}", f"the number of items that {about} goes through"
            if len(state.choices) > 1 and name not in self.branches:
                yield f"branches.{name}", f"the share that {about} sends to each of {', '.join(state.choices)}"
            waits = (
                state.wait_s is None
                if state.type == "Wait"
                else state.integration and state.integration.waits_for_token
            )
            if waits and name not in self.waits:
                yield f"waits.{name}", f"the seconds for which {about} waits"
            for field in state.from_payload:
                yield f"states.{name}.{field}", f"the {field} that {about} takes from its payload"

    def _given(self) -> dict[str, Any]:
        """With every field of every state, so that a dotted path can reach into any of them."""
        return super()._given() | {"states": {name: state.fields for name, state in self.machine.states.items()}}

    def _rebuilt(self, fields: dict[str, Any], changed: Collection[str]) -> Self:
        """Keeps in `states` only the fields that have been set."""
        if "states" not in changed:
            present, fields["states"] = fields["states"], plain(self.states)
            for table, name, *inner in (path.split(".") for path in changed if path.startswith("states.")):
                if inner:
                    fields[table].setdefault(name, {})[inner[0]] = present[name][inner[0]]
                else:
                    fields[table][name] = present[name]
        return type(self)(**fields)


def _by_key(table: Any) -> Any:
    return {key(str(name)): value for name, value in table.items()} if isinstance(table, Mapping) else table


def _ends_or_takes_time(state: State) -> bool:
    is_last = state.next is None and not state.choices
    return is_last or state.type == "Task" or (state.type == "Wait" and state.wait_s != 0)
