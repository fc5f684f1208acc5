"""Waits between tries, and the quota that rations them."""

from __future__ import annotations

import numpy as np

from lambdalab.engine.rules.random_numbers import mixed, uniform
from lambdalab.engine.runtime.primitives import hot, kernel
from lambdalab.engine.runtime.structs import Int32, Struct, struct

# How a try ended. FINAL is a function's error, and the numbers above it are its other bad outcomes. None of those is
# retried.
ANSWERED, REFUSED, FAILED, TOO_SLOW, FINAL = range(5)


@struct
class RetryPolicy(Struct):
    attempts: int
    timeout_s: float
    base_s: float
    throttle_base_s: float
    factor: float
    cap_s: float
    spread: float  # the share of the ceiling that jitter can take off
    throttle_spread: float
    decorrelated: bool
    function_errors: bool
    rationed: bool
    tokens: int
    cost: int
    throttle_cost: int
    timeout_cost: int


@struct
class QuotaState(Struct):
    spent: int


@struct
class Tries(Struct):
    """How one of a handler's calls has gone so far."""

    count: Int32
    last_ending: Int32
    last_wait_s: float
    last_cost: int


@hot
def begin_try(tries: Tries) -> None:
    if not tries.count:
        tries.last_ending, tries.last_wait_s = ANSWERED, 0.0
    tries.count += 1


@hot
def wait_after(tries: Tries, policy: RetryPolicy, quota: QuotaState, ending: int, luck: int) -> float:
    """The wait before the next try, or -1 if there is none."""
    rationed = policy.rationed and bool(quota)  # a quota that is new applies from the next invocation
    if ending == ANSWERED:
        if rationed:
            refund(quota, tries.count, tries.last_cost)
        return -1.0
    if ending >= FINAL or tries.count >= policy.attempts:
        return -1.0
    tries.last_cost = pay_for_retry(policy, quota, ending) if rationed else 0
    if tries.last_cost < 0:
        return -1.0
    tries.last_wait_s = wait_before(policy, tries.count - 1, ending, tries.last_wait_s, uniform(mixed(luck, 0)))
    tries.last_ending = ending
    return tries.last_wait_s


@kernel
def wait_before(policy: RetryPolicy, retry: int, ending: int, last_wait_s: float, luck: float) -> float:
    """The wait before a retry, counted from 0."""
    base_s = policy.throttle_base_s if ending == REFUSED else policy.base_s
    if policy.decorrelated:
        return min(policy.cap_s, base_s + luck * (3 * max(last_wait_s, base_s) - base_s))
    growth = min(np.float64(policy.factor) ** min(retry, 60_000), 1e200)
    spread = policy.throttle_spread if ending == REFUSED else policy.spread
    return min(policy.cap_s, base_s * growth) * (1 - spread * luck)


@hot
def pay_for_retry(policy: RetryPolicy, quota: QuotaState, ending: int) -> int:
    """What the retry cost, or -1 if the quota forbids it."""
    if not policy.rationed:
        return 0
    cost = policy.throttle_cost if ending == REFUSED else policy.timeout_cost if ending == TOO_SLOW else policy.cost
    if quota.spent + cost > policy.tokens:
        return -1
    quota.spent += cost
    return cost


@hot
def refund(quota: QuotaState, tries: int, last_cost: int) -> None:
    quota.spent = max(0, quota.spent - (1 if tries == 1 else last_cost))
