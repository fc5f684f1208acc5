"""The part of a source's state that its trigger decides."""

import math
from typing import Any

import numpy as np

from lambdalab.aws import limits
from lambdalab.engine import state
from lambdalab.engine.calendar.clock import SLACK_S
from lambdalab.engine.rules.backoff import QuotaState, RetryPolicy
from lambdalab.engine.rules.limits import TokenBucket
from lambdalab.engine.rules.quantiles import quantiles_of
from lambdalab.engine.rules.random_numbers import RandomStreams
from lambdalab.engine.runtime.slabs import Slab
from lambdalab.engine.size import MemoryBudgets
from lambdalab.engine.triggers.pollers import RING
from lambdalab.model.base import MAX_TIME_S
from lambdalab.model.function import Function
from lambdalab.model.gateway import Throttle
from lambdalab.model.platform import Platform, Waits
from lambdalab.model.retries import Retry
from lambdalab.model.scenario import Scenario
from lambdalab.model.triggers import SQS, Async, Batched, Stream, Sync

NO_LIMIT = 1 << 62
_SPREADS = {"none": 0.0, "full": 1.0, "equal": 0.5, "decorrelated": 0.0}
# The fields that a change to a trigger can set.
TRIGGER_SETTINGS = (
    *("policy", "gateway_times_out", "delay", "delivery_time", "filter_share", "dead_letter_retention_s"),
    *("max_retries", "max_age_s", "keeps_failures", "delivery_failure_rate"),
)
POLLER_SETTINGS = (
    *("enabled", "batch_size", "window_s", "longest_window_s", "poll_s", "bisect"),
    *("visibility_s", "max_receives", "most", "least", "least_when_quiet"),
)


def retry_policy(retry: Retry) -> RetryPolicy:
    policy = RetryPolicy(
        attempts=retry.attempts,
        timeout_s=retry.timeout_s or math.inf,
        base_s=retry.first_wait_s(),
        throttle_base_s=retry.first_wait_s(throttled=True),
        factor=retry.factor,
        cap_s=MAX_TIME_S if retry.cap_s is None else retry.cap_s,
        spread=_SPREADS[retry.jitter],
        throttle_spread=_SPREADS[retry.jitter_after(throttled=True)],
        decorrelated=retry.jitter == "decorrelated",
        function_errors=retry.function_errors,
    )
    if quota := retry.quota:
        policy.rationed, policy.tokens, policy.cost = True, quota.tokens, quota.cost
        policy.throttle_cost = quota.cost if quota.throttle_cost is None else quota.throttle_cost
        policy.timeout_cost = quota.cost if quota.timeout_cost is None else quota.timeout_cost
    return policy


def throttle_bucket(throttle: Throttle, trigger: Sync, platform: Platform) -> TokenBucket:
    """The buckets of all of a trigger's routes, as one."""
    burst, rate_per_s = round(throttle.burst * trigger.routes), throttle.rate_per_s * trigger.routes
    bucket = TokenBucket(burst, rate_per_s)
    bucket.tokens = min(burst, max(rate_per_s, platform.gateway_burst_at_start * burst))
    return bucket


def _lambdas_policy(waits: Waits) -> RetryPolicy:
    first_s = waits.first_s
    return RetryPolicy(
        base_s=first_s,
        throttle_base_s=first_s,
        factor=waits.factor,
        cap_s=waits.longest_s,
        spread=waits.spread,
        throttle_spread=waits.spread,
    )


def trigger_fields(
    source: Function, scenario: Scenario, streams: RandomStreams, budgets: MemoryBudgets, rationed: bool
) -> dict[str, Any]:
    """Fields of `state.SourceState`, from a source in the short form."""
    trigger, platform = source.trigger, scenario.platform
    delay_s, delivery_s = vars(trigger).get("delay_s"), platform.delivery_to(trigger)
    fields: dict[str, Any] = {
        "delay": quantiles_of(delay_s) if delay_s else None,
        "delivery_time": quantiles_of(delivery_s) if delivery_s else None,
        "filter_share": vars(trigger).get("filter_share", 1.0),
    }
    if isinstance(trigger, Async | Stream):
        fields |= {
            "max_retries": NO_LIMIT if trigger.max_retries is None else trigger.max_retries,
            "keeps_failures": trigger.on_failure != "drop",
            "delivery_failure_rate": trigger.delivery_failure_rate,
        }
    match trigger:
        case Sync(retry=retry, callers=callers):
            quotas = callers if rationed else 0
            budgets.in_flight.spend(quotas)
            policy, front_s = retry_policy(retry), trigger.front_timeout_s()
            fields |= {"policy": policy, "quotas": QuotaState.zeros(quotas), "callers": quotas}
            if trigger.gateway:  # which turns a function's error into a 5xx
                fields["gateway_times_out"] = front_s <= policy.timeout_s
                policy.timeout_s, policy.function_errors = min(policy.timeout_s, front_s), True
            if trigger.throttle:
                fields["throttle"] = throttle_bucket(trigger.throttle, trigger, platform)
            return fields | {"trigger": state.SYNC, "wait_for_free_s": platform.lifecycle().wait_for_free_s}
        case Async():
            fields |= {
                "policy": _lambdas_policy(platform.async_throttle_waits),
                "max_age_s": trigger.max_age_s + SLACK_S,
            }
            return fields | {"trigger": state.ASYNC}
        case SQS():
            fields |= {
                "policy": _lambdas_policy(platform.sqs_throttle_waits),
                "max_age_s": trigger.retention_s + SLACK_S,
                "dead_letter_retention_s": trigger.dead_letter_retention_s,
            }
            poller = _queue_poller(trigger, platform, streams, budgets)
            if per_s := trigger.calls_per_s(scenario.region):
                poller.receives, poller.sends = TokenBucket(per_s, per_s), TokenBucket(per_s, per_s)
            if source.warm_at_start:  # a queue that has been in use has its pollers too
                ready = source.warm_at_start + source.provisioned_at_start(scenario.start_hour_utc)
                poller.limit = min(poller.most, max(poller.least, ready))
            return fields | {"trigger": state.QUEUE, "poller": poller}
        case Stream():
            poller = _poller(trigger, trigger.shards * trigger.parallelization_factor, budgets)
            poller.poll_s, poller.bisect = trigger.poll_s, trigger.bisect
            table = scenario.dependencies[trigger.table].table if trigger.table else None
            if keys := trigger.keys or (table and table.keys):
                weights: Any = np.ones(keys) if isinstance(keys, int) else np.array(keys)
                lanes = streams.hashes("keys", len(weights)) * poller.lane_count
                poller.lane_shares = _summed_shares(np.bincount(lanes.astype(np.intp), weights, poller.lane_count))
            poller.progress_resets_retries = platform.stream_progress_resets_retries
            max_age_s = min(trigger.max_age_s or math.inf, trigger.retention_s)
            fields |= {"policy": _lambdas_policy(platform.stream_waits), "max_age_s": max_age_s + SLACK_S}
            return fields | {"trigger": state.STREAM, "poller": poller}
    raise TypeError(f"the engine has no rules for {trigger!r}")


def _summed_shares(weights: Any) -> Any:
    sums = np.cumsum(weights)
    return sums / sums[-1]


def _poller(trigger: Batched, lanes: int, budgets: MemoryBudgets) -> state.Poller:
    budgets.in_flight.spend(lanes)
    return state.Poller(
        lanes=state.Lane.zeros(lanes),
        lane_count=lanes,
        next_lane_count=lanes,
        enabled=trigger.enabled,
        batches=Slab(state.Batch, budgets.in_flight),
        deliveries=Slab(state.Delivery, budgets.in_flight),
        batch_size=trigger.batch_size,
        window_s=trigger.batch_window_s,
    )


def _queue_poller(queue: SQS, platform: Platform, streams: RandomStreams, budgets: MemoryBudgets) -> state.Poller:
    groups = queue.fifo_groups or 1
    poller = _poller(queue, groups if isinstance(groups, int) else len(groups), budgets)
    if not isinstance(groups, int):
        poller.lane_shares = _summed_shares(groups)
    poller.ordered = queue.fifo_groups is not None
    poller.visibility_s = max(queue.visibility_timeout_s, platform.sqs_least_hidden_s)
    poller.max_receives = queue.max_receive_count or NO_LIMIT
    if poller.ordered:
        poller.receives_until_back = NO_LIMIT
    else:
        poller.receives_until_back = limits.SQS_RECEIVES_UNTIL_BACK if platform.sqs_returns_to == "front" else 0
    poller.most = queue.maximum_concurrency or limits.SQS_MAX_BATCHES
    poller.limit = poller.least = min(limits.SQS_START_BATCHES, poller.most)
    poller.least_when_quiet = poller.least if queue.maximum_concurrency else platform.sqs_quiet_pollers
    poller.step_s, poller.overhead_s = 60 / platform.sqs_pollers_per_minute, platform.sqs_poller_overhead_s
    poller.back_s = np.empty(RING)
    poller.made_up, poller.least_held = platform.sqs_error_made_up, platform.sqs_error_pollers
    if platform.sqs_error_rest_s:
        poller.rests = streams.times("rests", platform.sqs_error_rest_s)
    poller.deploy_factor, poller.deploy_overlap_s = 1 + platform.sqs_deploy_overshoot, platform.sqs_deploy_overlap_s
    poller.longest_window_s = queue.batch_window_s and max(queue.batch_window_s, platform.sqs_long_poll_s)
    poller.holds_throttled = platform.sqs_throttled_batch == "held"
    poller.backs_off, poller.late_delete = platform.sqs_backs_off, platform.sqs_late_delete
    poller.idle_s = poller.review_s = platform.sqs_poller_idle_s
    return poller
