"""Rules on the settings of queues and streams."""

import math
from collections.abc import Iterator
from typing import Any

from lambdalab.advice.findings.settings.estimates import batches_throttled_for_good, shard_stall_s
from lambdalab.advice.findings.settings.known import QUEUES, Known, fault
from lambdalab.advice.findings.template_words import located
from lambdalab.advice.remedies import ADVISED_RECEIVES, ADVISED_STREAM_RETRIES, visibility_for
from lambdalab.aws import limits
from lambdalab.support.finding import Finding
from lambdalab.support.formats import counted, seconds
from lambdalab.templates.description import DeclaredFunction

MANY_RETRIES = 1_000  # so many that a bad record blocks its shard for long
SMALL_BURST, LARGE_BURST = 100, 1_000  # batches
_RECEIVES = "trigger.max_receive_count"


def visibility(name: str, known: Known) -> Iterator[Finding]:
    key = "trigger.visibility_timeout_s"
    if key not in known or "timeout_s" not in known:
        return
    visibility_s, timeout_s, window_s = known[key], known["timeout_s"], known.get("trigger.batch_window_s", 0)
    advice, fix = (
        "AWS advises six times the function's timeout, plus the batch window.",
        {key: visibility_for(timeout_s, window_s)},
    )
    if visibility_s < timeout_s:
        evidence = (
            f"The queue's visibility timeout, {seconds(visibility_s)}, is below the function's timeout, "
            f"{seconds(timeout_s)}. AWS checks that when the trigger is created or updated. If either is changed "
            "later, messages come back while they are being handled."
        )
        finding = fault(name, key, "refused", "problem", "AWS refuses this trigger", evidence, advice, QUEUES, fix=fix)
        finding.figures.update(
            visibility_timeout_s=visibility_s, timeout_s=timeout_s, severity=timeout_s - visibility_s
        )
        yield finding
    elif visibility_s < window_s:
        evidence = (
            f"The batch window, {seconds(window_s)}, is longer than the visibility timeout, {seconds(visibility_s)}."
        )
        title = "Messages can come back while their batch fills"
        yield fault(
            name,
            key,
            "visibility_below_window",
            "warning",
            title,
            evidence,
            advice,
            QUEUES,
            fix=fix,
            severity=window_s - visibility_s,
        )


def _pollers_within(reserved: int) -> Known:
    least, most = limits.SQS_MAXIMUM_CONCURRENCY
    return {"trigger.maximum_concurrency": min(max(reserved, least), most)} | (
        {"reserved": least} if reserved < least else {}
    )


def above_reserved(name: str, known: Known) -> Iterator[Finding]:
    reserved, most = known.get("reserved"), known.get(key := "trigger.maximum_concurrency")
    if reserved and most and most > reserved:
        yield fault(
            name,
            key,
            "maximum_above_reserved",
            "problem",
            "The queue's pollers may run more batches than the reservation allows",
            f"Maximum concurrency is {most:,} and reserved concurrency {reserved:,}. Under a backlog the rest are "
            "throttled, and each throttled receive counts as an attempt.",
            f"Or reserve {most:,}, if what the function calls can bear that.",
            QUEUES,
            fix=_pollers_within(reserved),
            severity=most / reserved,
        )


def throttled_to_dead_letters(name: str, known: Known) -> Iterator[Finding]:
    """A problem if a small burst is enough. A warning if it takes a large one, or the queue is FIFO.

    Each call is taken to last half the timeout. The count comes from a formula, so near the edge a simulation of the
    real traffic may differ.
    """
    keys = "reserved", _RECEIVES, "timeout_s", "trigger.visibility_timeout_s", "trigger.batch_size"
    if not all(map(known.get, keys)) or known.get("trigger.maximum_concurrency", "unknown") is not None:
        return
    reserved, receives, timeout_s, visibility_s, batch_size = (known[key] for key in keys)
    duration_s = min(timeout_s, visibility_s) / 2
    for batches in (SMALL_BURST, LARGE_BURST):
        if (dead := batches_throttled_for_good(batches, duration_s, reserved, receives, visibility_s)) >= 1:
            break
    else:
        return
    is_standard = known.get("trigger.fifo") is False  # how many batches a FIFO queue gives out depends on its groups
    is_sure = batches == SMALL_BURST and is_standard  # only then is the estimate close enough to give
    how_many = f"roughly {float(f'{dead * batch_size:.1g}'):,.0f}" if is_sure else "some can"
    yield fault(
        name,
        "reserved",
        "throttled_to_dead_letters",
        "problem" if is_sure else "warning",
        "Throttles can send healthy messages to the dead-letter queue",
        f"The pollers ignore the reserved concurrency of {reserved:,}. A throttled receive counts as an attempt, and a "
        f"message gets {counted(receives, 'attempt')}. If {batches * batch_size:,} messages come at once"
        f"{'' if is_standard else ' in many groups'} and each call takes {seconds(duration_s)}, {how_many} "
        "become dead letters though no call fails.",
        "That limits the pollers themselves, so nothing is throttled.",
        QUEUES,
        fix=_pollers_within(reserved),
        severity=1 / (reserved * receives),
    )


def shared_reservation(function: DeclaredFunction) -> Iterator[Finding]:
    """Queues whose caps each fit the reservation, but not together."""
    key, reserved = "trigger.maximum_concurrency", function.settings()["reserved"].value
    caps = [one.settings[key].value for one in function.sure_triggers() if one.enabled is True and key in one.settings]
    caps = [cap for cap in caps if isinstance(cap, int)]
    if caps and isinstance(reserved, int) and max(caps) <= reserved < sum(caps):
        finding = fault(
            function.name,
            "reserved",
            "maximum_above_reserved",
            "warning",
            "Its queues together may run more batches than the reservation allows",
            f"Their maximum concurrencies add up to {sum(caps):,}, and reserved concurrency is {reserved:,}.",
            "Or lower the maximums.",
            QUEUES,
            fix={"reserved": sum(caps)},
            severity=sum(caps) / reserved,
        )
        yield located(finding, function)


def no_dead_letter_queue(name: str, known: Known) -> Iterator[Finding]:
    if known.get(_RECEIVES, "unknown") is not None or not (retention_s := known.get("trigger.retention_s")):
        return
    blocks = " Its message group waits all that time." if known.get("trigger.fifo") else ""
    yield fault(
        name,
        _RECEIVES,
        "no_dead_letter_queue",
        "warning",
        "Its queue has no dead-letter queue",
        f"A message that always fails comes back for {seconds(retention_s)}, and is then deleted.{blocks}",
        f"Add a dead-letter queue, and set `{_RECEIVES}` to {ADVISED_RECEIVES} or more.",
        QUEUES,
    )


def expiring_dead_letters(name: str, known: Known) -> Iterator[Finding]:
    """A message that always fails is hidden for one visibility timeout after each receive, and ages meanwhile."""
    receives, visibility_s = known.get(_RECEIVES), known.get("trigger.visibility_timeout_s")
    if not receives or not visibility_s:
        return
    age_s = receives * visibility_s
    takes = f"A message that always fails takes {seconds(age_s)} to use up {counted(receives, 'receive')}."
    kept_s = known.get(key := "trigger.dead_letter_retention_s", math.inf)
    is_standard = not known.get("trigger.fifo", known.get("trigger.fifo_groups", "unknown"))
    if age_s > (retention_s := known.get("trigger.retention_s", math.inf)):
        title = "A failing message expires before it reaches the dead-letter queue"
        evidence = f"{takes} Its queue keeps it for only {seconds(retention_s)}."
        advice = "Allow fewer receives, shorten the visibility timeout, or let the queue keep messages longer."
        words = title, evidence, advice, QUEUES
        yield fault(name, _RECEIVES, "dead_letters_expire", "warning", *words, severity=age_s / retention_s)
    elif is_standard and age_s >= kept_s:  # a FIFO queue's message starts its age anew
        can_outlast = age_s < limits.SQS_MAX_RETENTION_S
        yield fault(
            name,
            key,
            "dead_letters_expire",
            "problem",
            "A dead letter expires as it arrives",
            f"{takes} It keeps its age in the dead-letter queue, which deletes what is older than {seconds(kept_s)}.",
            "A dead-letter queue should keep messages longer than its source does."
            if can_outlast
            else "Allow fewer receives, or shorten the visibility timeout.",
            QUEUES,
            fix={key: limits.SQS_MAX_RETENTION_S} if can_outlast else None,
            severity=age_s / kept_s,
        )


def endless_retries(name: str, known: Known) -> Iterator[Finding]:
    if known.get("trigger.kind") != "stream" or not {"trigger.max_retries", "trigger.max_age_s"} <= set(known):
        return
    retries, age_s = known["trigger.max_retries"], known["trigger.max_age_s"]
    if (age_s and age_s < known.get("trigger.retention_s", math.inf)) or (
        retries is not None and retries < MANY_RETRIES
    ):
        return
    fix: dict[str, Any] = {"trigger.max_retries": ADVISED_STREAM_RETRIES}
    fix |= {"trigger.bisect": True} if known.get("trigger.bisect") is False else {}
    fix |= {"trigger.on_failure": "destination"} if known.get("trigger.on_failure") == "drop" else {}
    kept_s = known.get("trigger.retention_s")
    how_long = f" That takes about {seconds(shard_stall_s(retries, kept_s))}." if kept_s else ""
    role = " The function's role must be allowed to send to that queue." if "trigger.on_failure" in fix else ""
    yield fault(
        name,
        "trigger.max_retries",
        "endless_retries",
        "warning" if retries else "problem",
        f"One bad record stops its shard {'for hours' if retries else 'until the record expires'}",
        f"Lambda retries a failing batch {f'{retries:,} times' if retries else 'for as long as the stream keeps it'}, "
        f"and no record passes it meanwhile.{how_long}",
        f"Then a bad record is set aside, and the rest go on.{role}",
        QUEUES,
        fix=fix,
        severity=retries or 0,
    )
