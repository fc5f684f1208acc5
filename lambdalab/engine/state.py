"""The state of a run: the structs for functions, sources, environments and requests."""

from __future__ import annotations

from collections.abc import Callable

from lambdalab.engine.calendar.calendar_queue import Calendar, Slot
from lambdalab.engine.calendar.events import CalendarEvent
from lambdalab.engine.calendar.tournament import Tournament
from lambdalab.engine.rules.backoff import QuotaState, RetryPolicy, Tries
from lambdalab.engine.rules.counters import Counters, Period
from lambdalab.engine.rules.limits import ConcurrencyPool, RateGrowth, TokenBucket
from lambdalab.engine.rules.quantiles import Quantiles
from lambdalab.engine.rules.random_numbers import Draws
from lambdalab.engine.runtime.linked import LinkedList
from lambdalab.engine.runtime.primitives import call_python, caster, kernel
from lambdalab.engine.runtime.slabs import Slab
from lambdalab.engine.runtime.structs import Floats, Inside, Int8, Int32, Struct, struct

SYNC, ASYNC, QUEUE, STREAM, WORKFLOW = range(5)  # triggers; the first two hand over one request at a time
WARM, COLD, RESTORED, INIT_RETRIED, PREINITIALISED, RESET = range(6)  # as `aws.invocations.START_KINDS`
SUCCESS, ERROR, TIMEOUT, CRASH, OUT_OF_MEMORY = range(5)  # as `aws.invocations.OUTCOMES`
WAITING, IN_FLIGHT, SUCCEEDED, DROPPED, DEAD_LETTER = range(5)  # of a request; the last three are final
UNKNOWN_EVENT = 1  # faults that end a run
STAGED_EVENTS = 16


@struct
class World(Struct):
    """A whole run. Its callback reports progress."""

    calendar: Calendar
    arrivals: Tournament
    source_count: int
    drain_receives: int
    now: float
    work_before_report: int
    fault: int
    control: Struct  # null if no setting ever changes
    next_change_s: float  # no handler runs ahead past this
    timers: Slab
    flows: Slab
    writes: Slab
    messages: Slab
    threads: Slab
    jobs: Slab
    is_large: bool  # this and the next three are for `prefetching`
    slot_ahead: int
    staged: Slot  # a ring of the events last passed
    staged_count: int
    owner: int

    def __init__(self, report: Callable[[float], None], **fields: object) -> None:
        super().__init__(staged=Slot.zeros(STAGED_EVENTS), **fields)
        self.report = report

    def callback(self) -> None:
        if self.fault:
            raise RuntimeError("the engine met an unknown kind of event")
        self.report(self.now)


@kernel
def abort(world: World, fault: int) -> None:
    """Ends the run with an error, which compiled code leaves to Python to raise."""
    world.fault = fault
    call_python(world.owner)


@struct
class FunctionState(Struct):
    """One function: its limits and its environments, which its sources share."""

    cold_from = "least_quiet_s"

    pool: ConcurrencyPool
    has_rare_limits: bool  # a rate's growth, or provisioned concurrency: one test spares most functions both
    is_reserved: bool
    switched_off: bool  # reserved concurrency is 0
    init_billed: bool
    billing_step_ms: Int32
    billing_steps_per_s: float
    idle: EnvironmentState  # a stack, most recently used on top
    busy: int
    last_end_s: float
    quotas: Slab  # for each environment, one for each step. Null if no step has a retry quota
    invocation_rows: Slab  # null unless recording
    least_idle_s: float  # the lower of the next two, below which no pause removes an environment

    least_quiet_s: float
    least_spare_s: float
    provisioned: ConcurrencyPool  # null if there is none
    scaling: TokenBucket
    rate_growth: RateGrowth  # null if the pool's rate cap is too low for it to bind
    idle_provisioned: EnvironmentState
    replacements: EnvironmentState  # next after the idle stack
    lifecycle: LifecycleState
    step_count: int
    connections: StepState  # a list, with one step for each dependency that it uses
    seed: int
    first_source: SourceState  # whose counters also take the environments and the pings

    reprovisions: bool
    provisioned_wanted: int
    provisioned_busy_s: float  # its environments' time at work, less the present time for each that is busy
    ping_count: int
    ping_every_s: float
    ping_s: float


@struct
class HandlerState(Struct):
    """What a function's code does with the requests of one source, and how it can fail."""

    first_calls: Draws
    record_times: Draws  # null if records take no time of their own
    keyed_duration: Inside[Quantiles]  # these two if the function is keyed
    keyed_record_time: Quantiles
    steps: StepState
    can_refuse_record: bool
    stalls_when_full: bool
    reports_failures: bool
    stops_at_failure: bool
    poison_count: Int32
    poison: Floats  # sorted
    poison_rate: float
    record_error_rate: float
    error_rate: float
    crash_rate: float
    calls_that_fit_in_memory: float
    calls_that_fit_in_tmp: float


@struct
class SourceState(Struct):
    """One way into a function: its traffic, its trigger, and what the handler does with its requests."""

    cold_from = "counters"

    function: FunctionState
    world: World
    calendar: Calendar  # the world's, one step nearer
    requests: Slab
    poller: Poller
    seed: int
    trigger: Int8
    traced: bool  # it has some feature of applications, so its requests are `TracedRequest`s
    keyed: bool  # and its handler's times go by each request's identity, and its steps by threads
    traced_or_recorded: bool  # this and the next spare the usual request several tests
    tries_arrivals_at_once: bool
    rate_capped: bool  # on demand; provisioned concurrency always is
    can_fail: bool
    works_on_records: bool
    keeps_requests: bool
    loops_for_ever: bool  # so its flows, which may never end, keep no record of its writes
    loop_number: Int32
    lineage_unit: int  # one invocation of its function, in a request's lineage. 0 if Lambda never stops it
    timeout_s: float
    end_s: float  # the drain limit
    wait_for_free_s: float
    filter_share: float
    delivery_time: Quantiles  # this and the next two are null if there is none
    delay: Quantiles
    gateway: TokenBucket  # the account's throttle
    flow_counters: Counters  # of the flows that enter here. Null if it neither reaches a function nor is reached
    use_by_entry: Floats  # billed ms and invocations for each entry. Null if only one reaches it
    handler: Inside[HandlerState]
    counters: Inside[Counters]

    # The traffic from outside
    place: int  # in the tournament of arrivals
    horizon_s: float
    gaps: Inside[Draws]
    drawn_s: float  # their sum so far
    following_s: float  # the arrival after the next, drawn early so that nothing waits for it
    outside_requests: int
    durations: Inside[Draws]  # one for each arrival, or for each batch of new requests
    retry_durations: Draws

    # The trigger
    policy: Inside[RetryPolicy]  # the caller's retries, or Lambda's own after a throttle
    quotas: QuotaState
    callers: int
    max_retries: int
    max_age_s: float
    keeps_failures: bool
    delivery_failure_rate: float
    throttle: TokenBucket  # the gateway's route's, or else its stage's. This and the next are null if there is none
    authorizer: AuthorizerState
    gateway_times_out: bool  # no later than the caller would

    number: int  # among its function's sources
    next_source: SourceState
    last_progress_s: float
    receives_at_progress: int

    # In an application
    workflow: Struct  # null unless this stands for a workflow, whose executions are then its requests
    entry_number: int
    dead_letters: Lane  # null unless they will be redriven
    dead_letter_retention_s: float
    last_redrive_s: float
    redrive_left: int
    redrive_gap_s: float
    redrive_until_s: float
    redrive_timed: bool


@struct
class AuthorizerState(Struct):
    """The function that a gateway asks first, and the gateway's cache of its answers."""

    source: SourceState
    cache_s: float
    tokens: int  # 0 if no call finds its token in the cache
    cached_until_s: Floats  # for each token


@struct
class LifecycleState(Struct):
    """How a function's environments start and go."""

    environments: Slab
    inits: Draws  # restores, under SnapStart
    inits_after_reset: Draws
    init_cap_s: float
    second_init_share: float
    lifetimes: Draws
    remaining_lives: Draws
    quiet_limits: Draws
    quiet_since_s: float
    quiet_expiry_s: float
    spare_limits: Draws
    spare_terms: Draws  # how many idle limits a spare lasts
    replaced_ahead: float
    deployments_s: Floats  # ends with infinity
    deployment_count: int
    warm_at_start: int
    snapstart: bool
    capped_init_billed: bool
    one_idle_limit: bool


@struct
class EndpointState(Struct):
    """How something that a handler calls can fail."""

    failure_rate: float
    repeat_failure_rate: float
    queues: bool
    rate_limit: TokenBucket  # null if there is none
    later_rates: Floats  # pairs of a time and the rate at which a queue is served from then on
    later_rate: int  # the place of the first pair that may be still to come
    later_rates_end: int
    outages: Floats  # start, end, and 1 if calls hang
    outage_count: int
    is_down: bool  # these two are what the last try met
    delay_s: float


@struct
class StepState(EndpointState):
    """One call that a handler makes for each request."""

    next: StepState
    index: int  # in its handler
    place: int  # among all the steps of its function
    latencies: Inside[Draws]
    policy: Inside[RetryPolicy]
    commit_bit: int  # 0 if the step has no side effect
    idempotent: bool


@struct
class SourceEvent(CalendarEvent):
    request: Request
    source: SourceState


@struct
class EnvironmentState(SourceEvent):
    """As an event, it is the end of its invocation, or the handler's next call to a rate-limited dependency.

    While it is idle, `next` is the one below it in the idle stack.
    """

    cold_from = "init_s"

    # What every invocation touches, in the 128 bytes that are always prefetched
    start_kind: Int8  # of the invocation under way; while idle, of the next
    outcome: Int8
    provisioned: bool
    attempt: Int32  # which receive of its request this is
    run: int  # and which of those that reached a handler
    period: Period
    started_s: float
    handler_started_s: float
    elapsed_s: float  # its Duration so far
    idle_since_s: float
    retire_s: float
    calls: int

    # The handler's place in its work
    batch: Batch
    delivery: Delivery
    step: StepState
    timeout_s: float  # as it was when the invocation began
    luck: int
    quotas: QuotaState
    calls_at_reset: int
    tries: Inside[Tries]
    in_record: bool

    # In an application
    holds_flows: bool
    in_step: bool
    threads: Int32
    call_count: Int32
    calls_made: Int32
    generation: int
    failed_at_s: float  # on the scale of `elapsed_s`
    watched_s: float  # when its timer fires. 0 if it has none
    connections: int  # the `connection_bit` of each dependency that it is connected to

    # Its life
    init_s: float  # outside the invocation's Duration
    number: int
    born_s: float
    spare_since_s: float
    spare_expiry_s: float
    version: int


@struct
class Request(Struct):
    """A call, event, message or record. Kept small, since a backlog is made of these."""

    next: Request
    arrived_s: float
    ended_s: float
    delivery_s: float  # from outside: its time on the way, before it arrived
    number: int
    attempts: Int32  # receives, throttled ones too
    committed: Int32  # a bit for each step
    runs: Int32
    lane: Int32
    references: Int32  # what still points here: its trigger until it ends, invocations, timers, deliveries
    state: Int8
    completions: Int8  # up to 2
    written_twice: bool
    ends_batch: bool  # in a stream: the last record of a batch that has failed


@struct
class SyncRequest(Request):
    """A synchronous request."""

    last_wait_s: float
    last_cost: int


@struct
class Timer(SourceEvent):
    attempt: int
    duration_s: float
    subject: Struct  # a lane, a thread or an environment


@struct
class Lane(LinkedList):
    """Requests in order: a standard queue, a FIFO group, or a shard's share of the parallelization factor."""

    first: Request
    last: Request
    waiting: int
    in_flight: int  # hidden messages in a queue; running batches in a stream
    next_ready: Lane
    wake_s: float
    setbacks: int  # throttles and failures of the batch at its head
    failures: Int32
    is_ready: bool


@struct
class Delivery(Struct):
    """One request's place in one batch."""

    next: Delivery
    request: Request
    run: Int32
    done: bool


@struct
class Deliveries(LinkedList):
    first: Delivery
    last: Delivery


@struct
class Batch(SourceEvent):
    """As an event, it is the end of its visibility timeout, or its next try after a throttle."""

    deliveries: Inside[Deliveries]
    size: int
    lane: Lane
    visible_s: float
    throttles: int
    running: bool
    hidden: bool
    timed: bool


@struct
class Poller(Struct):
    """An event source mapping, with the queue or stream that it reads."""

    lanes: Lane
    lane_count: int
    lane_shares: Floats  # of the requests, summed up to each lane. Null if they are equal
    enabled: bool
    batches: Inside[Slab]
    deliveries: Inside[Slab]
    batch_size: int
    window_s: float

    # Streams
    poll_s: float
    bisect: bool
    progress_resets_retries: bool
    running: int  # batches
    next_lane_count: int  # after a change to the parallelization factor, once those have ended
    next_lane_shares: Floats

    # Queues
    ordered: bool
    visibility_s: float
    max_receives: int
    receives_until_back: int  # with fewer, a message returns to the front
    holds_throttled: bool
    backs_off: bool
    late_delete: bool
    first_ready: Lane
    last_ready: Lane
    visible: int
    ahead: Request  # for `prefetching`: a place in the backlog
    longest_window_s: float  # with no further message to end the long poll
    window_start_s: float
    window_end_s: float
    window_timed: bool
    poll_timed: bool
    receives: TokenBucket  # these two are a FIFO queue's limits, and otherwise null
    sends: TokenBucket

    # A queue's pollers
    active: int
    resting: int
    limit: int
    least: int  # under back-off
    least_when_quiet: int
    most: int
    step_s: float  # to gain or lose one
    overhead_s: float
    back_s: Floats  # a ring buffer of the times when active pollers' overhead ends
    went_away: int
    came_back: int
    wake_s: float
    growing: bool
    failing: bool
    rests: Draws  # null if there are none
    made_up: float
    least_held: int  # resting pollers do not stop growth up to this
    work_s: float  # the pollers' time on recent first receives
    sent_s: float  # the time over which those were sent
    reached_s: float  # when the newest of them was
    deploy_factor: float
    deploy_overlap_s: float
    idle_s: float
    review_s: float
    peak_active: int


as_source_event, as_lane = caster(SourceEvent), caster(Lane)
as_world, as_function, as_environment = caster(World), caster(FunctionState), caster(EnvironmentState)
as_source = caster(SourceState)
as_request, as_sync_request, as_timer = caster(Request), caster(SyncRequest), caster(Timer)
as_batch, as_delivery, as_quota = caster(Batch), caster(Delivery), caster(QuotaState)
