"""The record of one question put to lambdalab, and the tolerances by which its answer is judged."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import lambdalab as ll
from benchmarks.decisions.outcomes import LAMBDA_ITEMS, Outcome

TARGET_TOLERANCE, COST_TOLERANCE = 0.1, 0.15
HELD_RATIO = 1.08  # of a p99: the 5% that is promised, and 3% for chance
THROTTLE_SHARE = 0.001  # the default target of `recommend`


@dataclass
class Answer:
    """One question, and how its answer fared on the truth. `faults` is empty if the answer held."""

    case: str  # what was drawn, in words
    question: str  # such as "verdict" or "headroom"
    said: object = None
    supplied: list[str] = field(default_factory=list)  # what it asked for, and the user then gave
    declined: bool = False  # still no answer after that
    faults: list[str] = field(default_factory=list)
    monthly_usd: float | None = None  # Lambda's charges on the truth, with the advised settings

    @property
    def declined_at_first(self) -> bool:
        return self.declined or bool(self.supplied)


def judge_targets(advice: ll.Recommendation, after: Outcome) -> Iterator[str]:
    if after.p99_s > (1 + TARGET_TOLERANCE) * advice.p99_s:
        yield f"gives a p99 of {after.p99_s:.3g} s, not {advice.p99_s:.3g} s"
    if after.throttle_share > (1 + TARGET_TOLERANCE) * THROTTLE_SHARE:
        yield f"throttles {after.throttle_share:.2%}"


def quoted_usd(advice: ll.Recommendation) -> float:
    """Lambda's own charges in a recommendation's price."""
    return float(advice.bill["recommended"].filter(LAMBDA_ITEMS).sum())


def judge_price(quoted_usd: float, true_usd: float) -> Iterator[str]:
    if abs(quoted_usd - true_usd) > COST_TOLERANCE * true_usd:
        yield f"prices a month at ${quoted_usd:.4g}, not ${true_usd:.4g}"


def judge_harm(before: Outcome, after: Outcome, claims_saving: bool) -> Iterator[str]:
    """Both outcomes come from the same seeds. Failures may differ by three standard errors, as batches change."""
    if after.failed_share > before.failed_share + 3 * math.sqrt((before.failed_share + 1e-5) / before.requests):
        yield f"raises failures from {before.failed_share:.3%} to {after.failed_share:.3%}"
    does_more_work = after.failed_share < before.failed_share - 0.01  # work that was left undone cost nothing
    if claims_saving and not does_more_work and after.monthly_usd > 1.01 * before.monthly_usd:
        yield f"raises the bill from ${before.monthly_usd:.4g} to ${after.monthly_usd:.4g}, and claims a saving"
