"""Findings about events and messages: lost, done twice or kept waiting."""

from collections.abc import Iterator, Mapping
from typing import Any

from lambdalab.advice.findings.ages import BACKLOG_AGE_S, QUEUES, ages_s, climbs, had_backlog
from lambdalab.advice.findings.data import FunctionData
from lambdalab.model.function import Function
from lambdalab.model.triggers import Sync
from lambdalab.support.finding import Finding, Level, level_of
from lambdalab.support.formats import counted, part, seconds

# What to try where only metrics are known.
_BACKLOG_FIXES = {
    "stream": "If one batch keeps failing, cap its retries, and turn on bisecting and an on-failure destination. If "
    "none fails, and what the handler calls has room, add shards or raise the parallelization factor.",
    "queue": "If durations or errors rose with it, what the handler calls is saturated: lower the maximum concurrency. "
    "If not, raise that or the batch size. On a FIFO queue, look first for a failing message that blocks its group.",
    "asynchronous queue": "Events wait while the function is throttled: raise its concurrency, or spread them out.",
}
_EXPLAINED = ("errors", "throttles", "gateway_throttles", "gateway_timeouts", "recursion_drops")
_NOUNS = {"sync": "request", "async": "event", "sqs": "message", "stream": "record"}


def lost_events(data: FunctionData) -> Iterator[Finding]:
    if not data.run:
        if dropped := data.total("AsyncEventsDropped"):
            yield Finding(
                data.name,
                "given_up",
                "problem",
                f"Lambda gave up on {counted(dropped, 'asynchronous event')}",
                "AsyncEventsDropped counts events that ran out of retries, grew too old or met a reservation of 0.",
                "They are lost unless the function has an on-failure destination or a dead-letter queue. Check it.",
                "queues-and-streams",
                {"dropped": dropped},
            )
        return
    for _, source, summary in data.run.sources():
        if isinstance(source.trigger, Sync):
            yield from _abandoned(data.name, source.trigger, summary)
        elif summary["failed"]:
            yield _given_up(data.name, summary, _noun(source))


def _noun(source: Function) -> str:
    return _NOUNS[source.trigger.settings()["kind"]]


def _given_up(name: str, summary: Mapping[str, Any], noun: str) -> Finding:
    requests, failed, kept = summary["requests"], summary["failed"], summary["dead_letters"]
    return Finding(
        name,
        "given_up" if failed > kept else "dead_letters",
        "problem" if failed > kept or level_of(failed / requests) == "problem" else "warning",
        f"Lambda gave up on {part(failed, requests, noun)}",
        f"Of {counted(requests, noun)}, {kept:,} became dead letters and {failed - kept:,} were lost.",
        "Fix what makes them fail. Alarm on the dead letters, and send them through again.",
        "queues-and-streams",
        {"dead_letters": kept, "lost": failed - kept},
        harm=failed / requests,
    )


def _abandoned(name: str, trigger: Sync, summary: Mapping[str, Any]) -> Iterator[Finding]:
    """More failures than errors and throttles can account for: callers stopped waiting.

    Behind an authorizer they may be its failures, which are findings of its own.
    """
    if trigger.authorizer and not trigger.retry.timeout_s:
        return
    requests, failed = summary["requests"], summary["failed"]
    if (unexplained := failed - sum(summary[key] for key in _EXPLAINED)) > 0:
        yield Finding(
            name,
            "callers_gave_up",
            level_of(failed / requests),
            "Callers stop waiting before the function answers",
            f"{part(failed, requests, 'request')} failed, at least {unexplained:,} of them with no error or throttle "
            "that Lambda's metrics would show. An abandoned invocation runs on, and is billed.",
            "Make the handler faster, or hand the work over asynchronously.",
            "backoff",
            {"failed": failed, "unseen_by_lambda": unexplained},
            harm=failed / requests,
        )


def undelivered(data: FunctionData) -> Iterator[Finding]:
    if count := data.total("DeadLetterErrors") + data.total("DestinationDeliveryFailures"):
        yield Finding(
            data.name,
            "delivery_failures",
            "problem",
            f"{counted(count, 'event')} never reached the dead-letter queue or destination",
            "DeadLetterErrors and DestinationDeliveryFailures count deliveries that failed. Those events are gone.",
            "Check that the function's role may write to the target, and that the events fit its size limit.",
            "monitoring",
            {"undelivered": count},
        )


def duplicates(data: FunctionData) -> Iterator[Finding]:
    for _, source, summary in data.run.sources() if data.run else ():
        requests, twice, written, noun = (
            summary["requests"],
            summary["duplicates"],
            summary["double_writes"],
            _noun(source),
        )
        if not twice and not written:
            continue
        evidence = f"Of {counted(requests, noun)}, the handler completed {twice:,} more than once."
        if written:
            title = f"{counted(written, noun)} wrote more than once"
            evidence += f" It committed the side effect of {written:,} more than once."
            fix = (
                "Make each side effect idempotent, with a conditional write on a key from the request. For batches, "
                "report partial failures, so that good records are not run again."
            )
        else:
            title = f"{counted(twice, noun)} ran to the end more than once"
            fix = "Whatever the handler writes is written again, so check that each side effect is idempotent."
        yield Finding(
            data.name,
            "double_writes" if written else "duplicates",
            "problem" if written else level_of(twice / requests),
            title,
            evidence,
            fix,
            "idempotency",
            {"duplicates": twice, "double_writes": written},
            harm=(written or twice) / requests,
        )


def backlog(data: FunctionData) -> Iterator[Finding]:
    """A queue or stream that fell far behind or never caught up. Whether a run's would go on growing is a verdict."""
    metric, ages = ages_s(data.metrics)
    oldest_s, place = float(ages.max(initial=0)), QUEUES.get(metric or "", "queue")
    evidence, unfinished, growing = f"{metric} reached {seconds(oldest_s)}", None, False
    if data.run:
        unfinished = data.run.summary["unfinished"]
        stuck, fix = unfinished > 0, "Make the handler faster, or send it less."
        evidence += f", and {unfinished:,} were still waiting when the run ended." if stuck else "."
    else:
        last_s, growing = ages[-1] if len(ages) else 0, climbs(ages)
        stuck, fix = last_s >= max(BACKLOG_AGE_S, oldest_s / 2), _BACKLOG_FIXES[place]
        evidence += f", and was {seconds(last_s)}{' and still climbing' if growing else ''} at the end."
    level: Level = "problem" if stuck or growing else "warning"
    if oldest_s >= BACKLOG_AGE_S and place == "queue" and not (growing or unfinished or had_backlog(data.metrics)):
        title, level = f"A message stayed in the queue for {seconds(oldest_s)}, though there was no backlog", "note"
        fix = "A message that fails waits a whole visibility timeout for its next try. Look for errors or throttles."
    elif growing or oldest_s >= BACKLOG_AGE_S:
        title = f"The {place}'s backlog keeps growing" if growing else f"The {place} fell {seconds(oldest_s)} behind"
    elif unfinished:
        title = f"{counted(unfinished, 'request')} had not finished when the run ended"
        evidence = "They count as neither successes nor failures, and their remaining work is not in the bill."
        fix = "Raise drain_s to see how they end."
    else:
        return
    figures = {"oldest_s": oldest_s if metric else None, "unfinished": unfinished, "growing": growing}
    harm = unfinished / data.run.summary["requests"] if data.run and unfinished else float(level == "problem")
    yield Finding(data.name, "backlog", level, title, evidence, fix, "queues-and-streams", figures, harm=harm)
