"""Turns a scenario's workflows into the structs that the engine runs."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lambdalab.aws import limits, prices
from lambdalab.engine import workflow_state as kinds
from lambdalab.engine.build_application import steps_from
from lambdalab.engine.rules.backoff import QuotaState, RetryPolicy
from lambdalab.engine.rules.limits import TokenBucket
from lambdalab.engine.rules.quantiles import quantiles_of
from lambdalab.engine.runtime.slabs import Slab
from lambdalab.engine.runtime.structs import NULL
from lambdalab.engine.size import MemoryBudgets
from lambdalab.engine.state import WORKFLOW, SourceState
from lambdalab.engine.workflow_state import Branch, ErrorHandler, Fork, Path, StateNode, WorkflowQuotas, WorkflowState
from lambdalab.model.scenario import Scenario
from lambdalab.model.steps import Step
from lambdalab.model.workflow import MAX_ITEMS
from lambdalab.model.workflow_language import TABLE_THROTTLES, THROTTLE, Catcher, Retrier, State, matches

Error = tuple[str, ...]  # its name, and any others that AWS gives it

_KINDS = {"Task": kinds.TASK, "Choice": kinds.CHOICE, "Fail": kinds.FAIL, "Parallel": kinds.PARALLEL, "Map": kinds.MAP}
_HISTORY_EVENTS = {"Task": 3, "Parallel": 2, "Map": 2}  # of one try: scheduled, started and ended, or the last two
# StartExecution has no error of its own for a throttle, so a Task gets the service's general one.
_START_REFUSED = ("StepFunctions.AWSStepFunctionsException", "Sfn.SfnException")  # the second in an SDK integration
_ENGINE_ERRORS = [
    (),
    ("States.Timeout",),
    ("States.Runtime",),
    ("States.ExceedToleratedFailureThreshold",),
    _START_REFUSED,
]


def build_workflows(scenario: Scenario, sources: Mapping[str, SourceState], budgets: MemoryBudgets) -> None:
    """Makes workflows of the sources that were built from their nodes."""
    transitions_per_s, starts_per_s, starts_burst = scenario.account.workflow_quotas(scenario.region)
    quotas = WorkflowQuotas(
        transitions=TokenBucket(max(transitions_per_s, 1), transitions_per_s),
        standard_starts=TokenBucket(starts_burst, starts_per_s),
        express_starts=TokenBucket(scenario.account.express_starts_per_s, scenario.account.express_starts_per_s),
    )
    for name, workflow in scenario.workflows.items():
        source, machine = sources[name], workflow.machine
        builder = _StateBuilder(scenario, name, source)
        most_retriers = max(len(state.retriers) for state in machine.states.values())
        built = WorkflowState(
            execution=builder.execution,
            quotas=quotas,
            branches=Slab(Branch, budgets.in_flight, weight=5),
            forks=Slab(Fork, budgets.in_flight, weight=2),
            retries=Slab(QuotaState, budgets.in_flight, together=most_retriers or 1),
        )
        built.error_names = [error[0] if error else "" for error in builder.errors]
        source.trigger, source.workflow, source.keeps_requests = WORKFLOW, built, False
        source.counters.keeps_quiet_periods = True
        source.delivery_time = NULL  # its start takes `platform.execution_start_s` instead
        source.function.billing_step_ms = round(1000 * prices.EXPRESS_STEP_S)
        source.function.billing_steps_per_s = 1 / prices.EXPRESS_STEP_S
        source.counters.outcomes = np.zeros(len(builder.errors), np.int64)


class _StateBuilder:
    """Builds the states of one workflow, and numbers its errors."""

    def __init__(self, scenario: Scenario, name: str, source: SourceState) -> None:
        self.scenario, self.workflow = scenario, scenario.workflows[name]
        machine = self.workflow.machine
        self.errors: dict[Error, int] = {error: number for number, error in enumerate(_ENGINE_ERRORS)}
        self.nodes = {key: StateNode(index=index) for index, key in enumerate(machine.states, 1)}
        self.execution = self._execution(machine.start, self.workflow.type, machine.timeout_s)
        for step, linked in zip(scenario.nodes[name].steps, steps_from(source.handler.steps), strict=True):
            node = self.nodes[step.name]
            # The step is its branch's only one, and the retriers do all the retrying.
            linked.index, linked.commit_bit, linked.connection_bit = 0, int(step.commits), 1
            linked.policy = RetryPolicy(attempts=1, timeout_s=machine.states[step.name].timeout_s)
            node.step, node.errors = linked, self._numbers(self._errors_of_task(step))
        for key, state in machine.states.items():
            self._fill(self.nodes[key], key, state)
        for key, state in machine.states.items():  # now that every error has its number
            self.nodes[key].retriers = self._handlers(state.retriers)  # type: ignore[assignment]
            self.nodes[key].catchers = self._handlers(state.catchers)  # type: ignore[assignment]

    def _numbers(self, errors: Iterable[Error]) -> np.ndarray:
        return np.array([self.errors.setdefault(error, len(self.errors)) for error in errors], np.int64)

    def _errors_of_task(self, step: Step) -> list[Error]:
        """By how a try ends: see `rules/backoff.py`."""
        own: Error = (self.workflow.errors.get(step.name, "States.TaskFailed"),)
        refused, failed, timed_out = own, own, ("States.Timeout",)
        service = self.workflow.machine.states[step.name].integration.service  # type: ignore[union-attr]
        if not self.scenario.workflows.keys().isdisjoint((step.calls, *step.sends)):
            refused, own = _START_REFUSED, ("States.TaskFailed",)
        elif step.calls or service == "lambda":
            refused, failed = (THROTTLE,), ("Lambda.ServiceException",)
        elif step.uses and self.scenario.dependencies[step.uses].table:
            refused = TABLE_THROTTLES
        function_errors = own, ("Sandbox.Timedout",), ("Runtime.ExitError",), ("Runtime.OutOfMemory",)
        return [(), refused, failed, timed_out, *function_errors]

    def _execution(self, start: str, kind: str, timeout_s: float) -> StateNode:
        """AWS's price list counts the start and the end of a Standard execution as transitions."""
        node = StateNode(kind=kinds.EXECUTION, is_express=kind == "express", timeout_s=timeout_s)
        node.transitions, node.delay = 2 * (not node.is_express), quantiles_of(self.scenario.platform.execution_start_s)
        _set_branches(node, [self.nodes[start]])
        return node

    def _fill(self, node: StateNode, key: str, state: State) -> None:
        workflow, platform = self.workflow, self.scenario.platform
        node.kind, node.is_express = _KINDS.get(state.type, kinds.WAIT), state.is_express
        node.transitions, node.history_events = not state.is_express, _HISTORY_EVENTS.get(state.type, 0)
        node.next, node.timeout_s = self.nodes.get(state.next or ""), state.timeout_s  # type: ignore[assignment]
        if key in workflow.waits or node.kind == kinds.WAIT:
            node.wait = quantiles_of(workflow.waits.get(key, state.wait_s or 0.0))
        if state.type == "Task":
            node.delay = quantiles_of(platform.express_transition_s if state.is_express else platform.transition_s)
        elif state.type == "Choice":
            node.paths = _paths([(self.nodes[one], share) for one, share in workflow.shares(key).items()])
        elif state.type == "Fail":
            node.errors = self._numbers([(state.error or f"{state.name} (a Fail state)",)])
        elif state.type == "Parallel":
            _set_branches(node, [self.nodes[start] for start in state.starts])
        elif state.type == "Map":
            self._fill_map(node, key, state)

    def _fill_map(self, node: StateNode, key: str, state: State) -> None:
        first = self.nodes[state.starts[0]]
        if state.children:
            is_express = state.children == "express"
            longest_s = limits.EXPRESS_RUN_S if is_express else limits.STANDARD_RUN_S
            first = self._execution(state.starts[0], state.children, longest_s)
            first.transitions += 1  # the Map's own, for starting it
            node.child_gap_s = 1 / (limits.EXPRESS_CHILDREN_PER_S if is_express else limits.STANDARD_CHILDREN_PER_S)
        node.paths, node.items = _paths([(first, 1)]), quantiles_of(self.workflow.items_of(key))
        node.max_items, node.batch_size = min(state.max_items, MAX_ITEMS), state.batch_size
        node.concurrency = state.concurrency
        node.tolerated_count = state.tolerated_count / state.batch_size  # a failed child fails all its items
        node.tolerated_share = state.tolerated_share

    def _handlers(self, entries: Sequence[Retrier | Catcher]) -> ErrorHandler | None:
        first = None
        for index, entry in reversed(list(enumerate(entries))):
            takes = [any(matches(entry.errors, name) for name in error) for error in self.errors]
            first = ErrorHandler(next=first, index=index, takes=np.array(takes, np.int64))
            if isinstance(entry, Catcher):
                first.state = self.nodes[entry.next]
            else:
                first.policy = RetryPolicy(
                    attempts=1 + entry.retries,
                    base_s=entry.interval_s,
                    factor=entry.backoff_rate,
                    cap_s=entry.max_delay_s,
                    spread=entry.jitter,
                )
        return first


def _set_branches(node: StateNode, firsts: Sequence[StateNode]) -> None:
    """They all run at once, and the first to fail ends the state."""
    node.paths, node.items = _paths([(first, 1) for first in firsts]), quantiles_of(float(len(firsts)))
    node.concurrency, node.batch_size, node.max_items = len(firsts), 1, math.inf


def _paths(shares: Sequence[tuple[StateNode, float]]) -> Path:
    first = None
    for state, share in reversed(shares):
        first = Path(next=first, state=state, share=share)
    assert first
    return first
