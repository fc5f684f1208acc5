"""The structs of a workflow: its states, and the branches that run through them."""

from __future__ import annotations

from lambdalab.engine.application_state import LinkedStep, TracedRequest
from lambdalab.engine.rules.backoff import QuotaState, RetryPolicy
from lambdalab.engine.rules.limits import TokenBucket
from lambdalab.engine.rules.quantiles import Quantiles
from lambdalab.engine.runtime.linked import LinkedList
from lambdalab.engine.runtime.primitives import caster
from lambdalab.engine.runtime.slabs import Slab
from lambdalab.engine.runtime.structs import Inside, Ints, Struct, struct
from lambdalab.engine.state import EnvironmentState

# Kinds of state. A Pass or a Succeed is a Wait of no time. The last three fork. A whole execution is a state too, with
# one branch: so a workflow's own executions and the children of a distributed Map follow the same rules.
TASK, CHOICE, WAIT, FAIL, PARALLEL, MAP, EXECUTION = range(7)

# The errors that the engine itself raises. Each workflow numbers its others after these.
NO_ERROR, TIMED_OUT, HISTORY_FULL, TOO_MANY_FAILURES, START_REFUSED = range(5)


@struct
class Path(Struct):
    """One of a list of states that can come next: after a Choice, or at the start of a branch."""

    next: Path
    state: StateNode
    share: float


@struct
class ErrorHandler(Struct):
    """One of a list of retriers, or of catchers."""

    next: ErrorHandler
    takes: Ints  # 1 for each error that it matches
    index: int  # a retrier's
    policy: Inside[RetryPolicy]
    state: StateNode  # a catcher's next


@struct
class StateNode(Struct):
    """One state of a definition."""

    kind: int
    index: int
    next: StateNode  # null at the end of a branch
    paths: Path
    retriers: ErrorHandler
    catchers: ErrorHandler
    is_express: bool
    transitions: int  # billed for each try
    history_events: int  # for each try
    timeout_s: float  # of an execution, or of a Task with its wait for a token
    wait: Quantiles  # a Wait's time, or a Task's wait for a token
    delay: Quantiles  # before an execution's first state, or after a Task
    step: LinkedStep
    errors: Ints  # a Task's, by how its try ended. A Fail has one

    # States that fork
    items: Inside[Quantiles]  # or branches
    max_items: float
    batch_size: int
    concurrency: int
    child_gap_s: float  # between the starts of a distributed Map's children; else 0
    tolerated_count: float
    tolerated_share: float


@struct
class Fork(Struct):
    """One try of a state that runs branches. It is freed when the last has ended, which may be after it has closed."""

    next: Fork
    parent: Branch  # which waits for it, until it closes
    state: StateNode
    execution: Fork  # the nearest around it, or itself
    next_path: Path
    count: int
    started: int
    running: int
    failed: int
    closed: bool
    serial: int  # rises when it closes, so that its timer is known to be stale
    next_start_s: float
    started_s: float
    history_events: int


@struct
class Branch(EnvironmentState):
    """A line of control: it is in one state at a time. As an event, it is the moment at which it goes on.

    To the threads that run its Tasks it is an environment. But it is in no pool, so it holds no concurrency.
    """

    fork: Fork  # null for the outermost
    state: StateNode
    stage: int
    error: int  # with which its state has ended
    execution: TracedRequest  # the request that started the workflow
    place: int  # a hash of its way through the states and items, which is the same after a retry
    retries: QuotaState  # how many each retrier of its state has made


@struct
class WorkflowQuotas(Struct):
    """What an account's workflows share."""

    transitions: Inside[TokenBucket]
    standard_starts: Inside[TokenBucket]
    express_starts: Inside[TokenBucket]
    open_executions: int
    open_map_runs: int
    waiting: Inside[LinkedList]  # branches, for a Map Run to close


@struct
class WorkflowState(Struct):
    """A workflow. Its executions are the requests of a function that has no environments."""

    execution: StateNode
    quotas: WorkflowQuotas
    branches: Inside[Slab]
    forks: Inside[Slab]
    retries: Inside[Slab]


as_branch, as_fork, as_workflow = caster(Branch), caster(Fork), caster(WorkflowState)
