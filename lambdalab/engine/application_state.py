"""The structs that only applications need: flows, messages, threads and dependencies."""

from __future__ import annotations

from lambdalab.engine.calendar.events import CalendarEvent
from lambdalab.engine.rules.backoff import Tries
from lambdalab.engine.rules.counters import Counters
from lambdalab.engine.rules.limits import TokenBucket
from lambdalab.engine.rules.quantiles import Quantiles
from lambdalab.engine.rules.tables import TableState
from lambdalab.engine.runtime.linked import LinkedList
from lambdalab.engine.runtime.primitives import caster
from lambdalab.engine.runtime.structs import Inside, Int8, Int32, Struct, struct
from lambdalab.engine.state import EndpointState, EnvironmentState, SourceEvent, SourceState, StepState, SyncRequest


@struct
class ListNode(Struct):
    """One of a linked list of functions, sources or dependencies."""

    next: ListNode
    item: Struct


UNTRACKED, FROM_OUTSIDE = 0, 1  # origins of a request; any other is a hash
FROM_GATEWAY = -1  # in place of its caller's serial, for a call to an authorizer


@struct
class Writes(Struct):
    """What a message and its copies have committed between them. A flow's form a tree, by the bits of `origin`."""

    next: Writes  # and a list, to be freed by
    origin: int
    even: Writes
    odd: Writes
    committed: int
    twice: bool


@struct
class Flow(Struct):
    """An outside request and all that it causes."""

    entry: SourceState
    started_s: float
    open_parts: Int32  # messages on their way, requests that have not ended, and invocations at work on any
    references: Int32
    writes: Writes
    counted: bool


@struct
class TracedRequest(SyncRequest):
    """A request of a source that is `traced`. Its `arrived_s` is when it last entered the source's queue."""

    identity: int  # what its chances are keyed by: its number if it came from outside, else a hash of its cause
    origin: int  # its place in its flow: the same for the copies that a retry or a second run sends
    sent_s: float
    flow: Flow  # null if its function neither reaches another nor is reached
    lineage: int  # five bits for each function of its loop: how often this chain has invoked it
    caller: Thread  # null unless a handler waits for it
    serial: int  # the caller's, when it called
    earlier_attempts: Int32  # before its last redrive
    earlier_runs: Int32
    expired: bool


@struct
class Message(SourceEvent):
    """A call or a send on its way to `source`, where it becomes a request."""

    identity: int
    origin: int
    flow: Flow
    lineage: int
    caller: Thread
    serial: int


@struct
class Thread(SourceEvent):
    """Makes a step's calls, one after another. As an event, it is the moment at which it goes on."""

    environment: EnvironmentState
    outer: Thread  # the one that waits for its invocation, if any
    generation: int  # its environment's, when it started; if they differ, its invocation has timed out
    serial: int  # rises at each answer, so that a later one is known to be stale
    elapsed_s: float  # since the handler started
    timeout_at_s: float  # of the try, on the same scale
    luck: int
    tries: Inside[Tries]
    call: Int32
    stage: Int8
    retries_errors: bool  # of a function that it calls
    only_starts: bool  # as its step says
    gave_up_on_one: bool  # an earlier try of this call was too slow, so may commit as well


@struct
class Job(SourceEvent):
    """One try at a dependency. It outlives a caller that gives up."""

    step: LinkedStep
    caller: Thread
    environment: EnvironmentState
    serial: int
    luck: int
    arrived_s: float
    borrow_by_s: float
    ending: int
    is_first_call: bool
    is_repeat: bool


@struct
class DependencyState(CalendarEvent):
    """As an event, it is the next borrow timeout or, with no proxy, the next look for environments that have gone."""

    endpoint: Inside[EndpointState]
    latency: Inside[Quantiles]
    workers: int
    busy: int
    waiting: Inside[LinkedList]  # jobs, for a worker
    queued: int  # there, or for a connection
    connections: int
    open: int
    per_environment: int
    proxied: bool
    timed: bool
    borrowers: Inside[LinkedList]
    borrow_timeout_s: float
    table: TableState  # null unless it is one
    users: ListNode
    swept_s: float
    counters: Inside[Counters]  # its latencies are waits


@struct
class LinkedStep(StepState):
    """A step of a function that is `keyed`."""

    latency: Inside[Quantiles]
    count: Inside[Quantiles]
    parallel: int
    needs_clock: bool
    callee: SourceState
    only_starts: bool  # its callee is a workflow, which answers as soon as the execution has started
    targets: ListNode  # what it sends to, or the readers of the stream of the table that it writes to
    dependency: DependencyState
    connection_bit: int  # the same for all of a function's steps that use one dependency
    next_connection: LinkedStep
    write_units: float
    read_units: float
    send_limit: TokenBucket  # of the FIFO queue that it sends to. Null if there is none


@struct
class ControlEvent(CalendarEvent):
    """The next moment at which Python changes settings. Its callback lists what the engine must then look at."""

    next_s: float
    functions: ListNode
    dependencies: ListNode
    owner: int


as_flow, as_traced, as_message, as_thread = caster(Flow), caster(TracedRequest), caster(Message), caster(Thread)
as_job, as_dependency, as_linked_step = caster(Job), caster(DependencyState), caster(LinkedStep)
as_control, as_writes = caster(ControlEvent), caster(Writes)
