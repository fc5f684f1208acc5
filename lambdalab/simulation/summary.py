"""One function's summary, from the engine's counters."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from lambdalab.aws.invocations import COLD_KINDS

if TYPE_CHECKING:
    from lambdalab.engine import Tally

COLUMNS = {
    "requests": "Calls, events, messages or records offered. Always `succeeded + failed + unfinished`.",
    "succeeded": "Requests that ended well for the caller or the queue, after every retry.",
    "failed": "Requests that were given up.",
    "unfinished": "Requests still waiting at the drain limit.",
    "dead_letters": "The part of `failed` that went to a dead-letter queue or destination, even if it later ran.",
    "expired": "The part of `failed` that was given up for its age.",
    "redriven": "Dead letters that were moved back. Each is still one request, counted by how it ended last.",
    "filtered": "Events that did not pass the trigger's filter. They are not in `requests`.",
    "failed_share": "`failed / requests`.",
    "invocations": "Runs of the function, as CloudWatch counts them.",
    "errors": "Invocations that failed.",
    "timeouts": "The part of `errors` that ran out of time.",
    "crashes": "The part of `errors` in which the runtime died, for lack of memory too.",
    "throttles": "Invocations that Lambda refused. The next four add up to this.",
    "throttles_account": "Throttles because the account's unreserved concurrency was all in use.",
    "throttles_reserved": "Throttles because the function's reserved concurrency was all in use.",
    "throttles_rate": "Throttles for passing 10 requests a second for each unit of concurrency.",
    "throttles_scaling": "Throttles because new environments could not be made fast enough.",
    "throttle_share": "`throttles / (invocations + throttles)`.",
    "gateway_throttles": "Calls that API Gateway refused, so that Lambda never saw them.",
    "gateway_timeouts": "Calls that API Gateway gave up on.",
    "recursion_drops": "Requests that Lambda stopped as part of a loop.",
    "pings": "The part of `invocations` that were keep-warm pings.",
    "ping_cold_starts": "Pings that waited for a new environment. They are not in `cold_starts`.",
    "spillovers": "Invocations that ran on demand in spite of provisioned concurrency. The next two add up to this.",
    "spillovers_concurrency": "Spillovers because every provisioned environment was busy.",
    "spillovers_rate": "Spillovers for passing 10 requests a second for each provisioned environment.",
    "cold_starts": "Invocations that waited for a new environment.",
    "cold_share": "`cold_starts / invocations`, without the pings.",
    "capped_inits": "The part of `cold_starts` whose init passed the 10 s cap and ran again.",
    "preinitialised": "First invocations of an environment that was ready ahead: provisioned, or a replacement.",
    "resets": "Invocations that ran init again, after a timeout or crash.",
    "receives": "Times that a request was picked up: a caller's tries, an event's tries, SQS receives, stream reads.",
    "handler_runs": "Times that a request reached an invocation.",
    "step_calls": "Tries of the handler's steps: the load on its dependencies.",
    "repeated": "Requests that reached more than one invocation.",
    "duplicates": "Requests that a handler completed more than once.",
    "double_writes": "Requests whose side effect was committed more than once.",
    "latency_mean_s": "From the send to success, waits and retries included. Successes only: read `failed_share` too.",
    "latency_p50_s": "The median latency, to within 0.4%.",
    "latency_p99_s": "The 99th percentile of the latency, to within 0.4%.",
    "latency_max_s": "The greatest latency.",
    "mean_concurrency": "Busy environments, on average over `horizon_s`.",
    "peak_concurrency": "The most environments that were busy at once.",
    "mean_environments": "Busy or idle environments, on average over `horizon_s`.",
    "peak_backlog": "The largest backlog: visible messages, unprocessed records or open events, summed over sources.",
    "finished_s": "When the last work ended.",
    "cost_usd": "The price of the run, without the free tier.",
}
_OF_FUNCTION_ALONE = ("pings", "ping_cold_starts", "peak_concurrency", "mean_environments")
SOURCE_COLUMNS = {name: meaning for name, meaning in COLUMNS.items() if name not in _OF_FUNCTION_ALONE}
HEADLINE = ("requests", "succeeded", "failed", "invocations", "errors", "throttles", "cold_starts", "latency_p99_s")


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def summarise(tally: Tally) -> dict[str, Any]:
    """The values of `COLUMNS`, but for the cost."""
    totals, starts, outcomes = tally.totals, tally.starts, tally.outcomes
    invocations = int(tally.counted_periods["invocations"].sum()) + totals["invocations_from_warmup"]
    throttles = sum(tally.throttles.values())
    cold_starts = sum(starts[kind] for kind in COLD_KINDS) - totals["ping_cold_starts"]
    derived = {
        "unfinished": totals["requests"] - totals["succeeded"] - totals["failed"],
        "failed_share": _share(totals["failed"], totals["requests"]),
        "invocations": invocations,
        "errors": sum(outcomes.values()),
        "timeouts": outcomes["timeout"],
        "crashes": outcomes["crash"] + outcomes["out_of_memory"],
        "throttles": throttles,
        "throttles_account": tally.throttles["concurrency"] - totals["reserved_throttles"],
        "throttles_reserved": totals["reserved_throttles"],
        "throttles_rate": tally.throttles["rate"],
        "throttles_scaling": tally.throttles["scaling"],
        "throttle_share": _share(throttles, invocations + throttles),
        "recursion_drops": int(tally.counted_periods["recursion_drops"].sum()),
        "spillovers": sum(tally.spillovers.values()),
        "spillovers_concurrency": tally.spillovers["concurrency"],
        "spillovers_rate": tally.spillovers["rate"],
        "cold_starts": cold_starts,
        "cold_share": _share(cold_starts, invocations - totals["pings"]),
        "capped_inits": starts["init_retried"],
        "preinitialised": starts["preinitialised"],
        "resets": starts["reset"],
        "latency_mean_s": _share(totals["total_latency_s"], totals["succeeded"]),
        "latency_p50_s": tally.latency_s(0.5),
        "latency_p99_s": tally.latency_s(0.99),
        "latency_max_s": tally.latency_s(1),
        "mean_concurrency": totals["busy_s"] / tally.counted_s,
        "peak_concurrency": int(tally.counted_periods["peak"].max(initial=0)),
        "mean_environments": totals["environment_s"] / tally.counted_s,
        "peak_backlog": tally.peak_backlog(),
        "finished_s": round(totals["finished_s"], 6),
    }
    return {name: derived[name] if name in derived else totals[name] for name in COLUMNS if name != "cost_usd"}
