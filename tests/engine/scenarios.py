"""Random small scenarios that use every feature, and often hit every limit."""

import math

from hypothesis import strategies as st

import lambdalab as ll

one_of = st.sampled_from
rarely = one_of([0, 0, 0.05, 0.5])
times = one_of(
    [0.002, 0.25, 2, ll.Exponential(mean=1), ll.LogNormal(median=0.2, p99=9), ll.Empirical(values=[0.5, 1, 4])]
)
traffic = one_of(
    [
        ll.Steady(rate_per_s=4),
        ll.Poisson(rate_per_s=0.1),
        ll.Poisson(rate_per_s=15),
        ll.Clumps(rate_per_s=6, size=ll.Uniform(low=1, high=20), spread_s=0.3),
        ll.Ramp(at_s=[10, 40], rate_per_s=[20, 0], clump_size=3),
        ll.Daily(rate_per_s=8),
        ll.Burst(size=90, every_s=25),
        ll.Counts(counts=[200, 0, 30], period_s=20),
        ll.Mix(of=[ll.Poisson(rate_per_s=2), ll.Times(at_s=[5, 5, 30], scale=20.5)]),
    ]
)
retries = st.builds(
    ll.Retry,
    attempts=st.integers(1, 4),
    timeout_s=one_of([None, 0.3, 2]),
    base_s=one_of([0, 0.5]),
    jitter=one_of(["none", "full", "equal", "decorrelated"]),
    quota=one_of([None, ll.RetryQuota(tokens=40)]),
)
batching = {"batch_size": one_of([1, 3, 10]), "partial_responses": st.booleans()}
queue = {
    **batching,
    "visibility_timeout_s": one_of([0, 1, 6, 30]),
    "max_receive_count": one_of([1, 2, 5]),
    "maximum_concurrency": one_of([None, 2, 8]),
    "retention_s": one_of([60, 86_400]),
}
TRIGGERS = {
    "sync": st.builds(ll.Sync, retry=retries, callers=one_of([1, 5])),
    "async": st.builds(
        ll.Async,
        max_retries=st.integers(0, 2),
        max_age_s=one_of([60, 600]),
        on_failure=one_of(["dead-letter-queue", "destination"]),
        delivery_failure_rate=rarely,
    ),
    "sqs": st.builds(ll.SQS, **queue, batch_window_s=one_of([0, 2])),
    "fifo": st.builds(ll.SQS, **queue, fifo_groups=one_of([1, 4, 40])),
    "stream": st.builds(
        ll.Stream,
        **batching,
        batch_window_s=one_of([0, 2]),
        shards=one_of([1, 3]),
        parallelization_factor=one_of([1, 2]),
        max_retries=one_of([None, 0, 2]),
        max_age_s=one_of([60, 900]),
        bisect=st.booleans(),
        on_failure=one_of(["drop", "destination"]),
    ),
}
steps = st.builds(
    ll.Step,
    latency_s=one_of([0, 0.05, ll.Exponential(mean=0.2)]),
    failure_rate=rarely,
    retry=retries,
    commits=st.booleans(),
    outages=one_of([(), (ll.Outage(start_s=5, end_s=15),), (ll.Outage(start_s=20, end_s=30, hangs=True),)]),
    rate_limit_per_s=one_of([None, 5]),
    over_limit=one_of(["throttle", "queue"]),
)
platforms = st.builds(
    ll.Platform,
    idle_s=one_of([None, 4, ll.Exponential(mean=5)]),
    spare_idle_s=one_of([None, 2, 15]),
    lifetime_s=one_of([None, math.inf, ll.Uniform(low=5, high=30)]),
    spare_kept=one_of([None, 0.5]),
    sqs_poller_overhead_s=one_of([0, 0.1]),
    replaced_ahead=one_of([None, 0.5]),
    sqs_throttled_batch=one_of(["released", "held"]),
    wait_for_free_s=one_of([0, 0.29]),
    sqs_returns_to=one_of(["front", "back"]),
    sqs_late_delete=st.booleans(),
)


@st.composite
def functions(draw, trigger):
    reserved = draw(one_of([None, None, 0, 3, 12]))
    return {
        "traffic": draw(traffic),
        "trigger": draw(trigger),
        "duration_s": draw(times),
        "init_s": draw(one_of([0, 1, ll.Uniform(low=0, high=14)])),
        "per_record_s": draw(one_of([0, 0.125])),
        "steps": draw(st.lists(steps, max_size=2)),
        "timeout_s": draw(one_of([3, 20])),
        "reserved": reserved,
        "provisioned": 0 if reserved == 0 else draw(one_of([0, 3])),
        "warm_at_start": draw(one_of([0, 2])),
        "deploy_at_s": draw(one_of([(), (30,)])),
        "error_rate": draw(rarely),
        "crash_rate": draw(one_of([0, 0.02])),
        "record_error_rate": draw(rarely),
        "poison_rate": draw(one_of([0, 0.02])),
        "memory_leak_mb": draw(one_of([0, 0, 9])),
    }


@st.composite
def scenarios(draw, trigger=None, drain_s=1e6):
    """Function "a" has the given trigger."""
    any_trigger = st.one_of(*TRIGGERS.values())
    chosen = {"a": draw(functions(TRIGGERS[trigger] if trigger else any_trigger))}
    if draw(st.booleans()):
        chosen["b"] = draw(functions(any_trigger))
    scaling = draw(one_of([ll.PerFunctionScaling(), ll.RegionalScaling(burst=6, per_minute=20)]))
    return ll.Scenario(
        functions=chosen,
        horizon_s=60,
        drain_s=drain_s,
        account=ll.Account(concurrency=124, scaling=scaling),
        platform=draw(platforms),
    )
