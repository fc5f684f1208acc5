"""Findings about invocations that failed, nearly failed or ran again."""

from collections.abc import Iterator

import numpy as np

from lambdalab.advice.findings.data import FEWEST_TO_JUDGE, FunctionData
from lambdalab.advice.findings.deployment import SIGNIFICANCE
from lambdalab.advice.findings.starts import NEAR_SHARE
from lambdalab.advice.remedies import with_timeout
from lambdalab.advice.workload import overlong_batches_s
from lambdalab.aws.limits import ASYNC_RETRY_WAITS_S, MAX_TIMEOUT_S
from lambdalab.observations.calls import Calls, quantile
from lambdalab.support.binomial import chance_of_at_least
from lambdalab.support.finding import NOISE_SHARE, Finding, level_of
from lambdalab.support.formats import counted, milliseconds, part, percent, seconds

SHORT_INIT_SHARE = 0.1  # of the timeout
_CURED = "The deployment seems to have cured it. Check that the work which failed was done again."
_CAUSES = {"error": "raised by the handler", "crash": "crashed", "out_of_memory": "ran out of memory"}


def _worst_version(calls: Calls) -> str:
    """A sentence on the version that fails most, if a binomial test (Bonferroni corrected) rules out chance."""
    failed = {name: some.ended(*_CAUSES) for name, some in calls.by("version") if name}
    if len(failed) < 2:
        return ""
    errors, total = sum(map(np.sum, failed.values())), sum(map(len, failed.values()))
    chances = {name: chance_of_at_least(own.sum(), errors, len(own) / total) for name, own in failed.items()}
    worst = min(chances, key=chances.__getitem__)
    if chances[worst] * len(failed) > 0.01:
        return ""
    rest = (errors - failed[worst].sum()) / (total - len(failed[worst]))
    return f" Version {worst} is the worst, at {percent(failed[worst].mean())}; the rest have {percent(rest)}."


def _cured_since(data: FunctionData, count: int, *outcomes: str) -> str:
    """A sentence, if the log shows all `count` failures and what runs now has none, by more than chance."""
    now, logged = data.revisions[0], int(data.calls.ended(*outcomes).sum())
    chance = (1 - len(now) / max(len(data.calls), 1)) ** logged
    # Too few calls cannot show that under 1% fail, and a canary or a rollback leaves the other code serving.
    alone = all(not len(old) or old.start_s[-1] <= now.start_s[-FEWEST_TO_JUDGE:][0] for old in data.revisions[1:])
    if logged < count or len(now) < FEWEST_TO_JUDGE or now.ended(*outcomes).any() or chance > SIGNIFICANCE or not alone:
        return ""
    return f"None of the {len(now):,} since the last deployment did."


def errors(data: FunctionData) -> Iterator[Finding]:
    """Invocations that failed other than by timing out."""
    calls, counts = data.calls, data.counts
    total = data.errors_among or counts.invocations
    # Timeouts are known only among the logged calls; the rest are taken to have as many.
    timeouts = round((counts.timeouts or 0) * (total or 0) / (data.logged or 1))
    count = max((counts.errors or 0) - timeouts, int(calls.ended(*_CAUSES).sum()))
    if not count or not total:
        return
    causes = {outcome: int(calls.ended(outcome).sum()) for outcome in _CAUSES}
    evidence = f"{part(count, total, 'invocation')} failed"
    evidence += " without timing out" if counts.timeouts else ""
    if listed := ", ".join(f"{n:,} {_CAUSES[outcome]}" for outcome, n in causes.items() if n):
        evidence += f": {listed}" if sum(causes.values()) == count else f"; of those that the log shows, {listed}"
    evidence += "."
    evidence += _worst_version(calls) + _refusals(data)
    level = level_of(count / total)
    if since := _cured_since(data, count, *_CAUSES):
        level, evidence, fix = "note", f"{evidence} {since}", _CURED
    elif causes["out_of_memory"]:
        fix = (
            "Raise the memory size, unless memory grows from call to call: then a larger size only delays the failure."
        )
    elif level == "note":
        fix = "This is background noise. Alarm on the error rate over several periods, not on a single error."
    else:
        fix = "Fix the cause before adding retries: they help only with failures that are brief and independent."
    title = f"{percent(count / total)} of invocations failed" + (", timeouts aside" if counts.timeouts else "")
    chapter = "instance-reuse" if causes["out_of_memory"] else "monitoring" if level == "note" else "retry-maths"
    figures = {"errors": count, **causes}
    yield Finding(data.name, "errors", level, title, evidence, fix, chapter, figures, harm=count / total)


def _refusals(data: FunctionData) -> str:
    """A call that a dependency refuses is an error of the handler, which alone would not say where to look."""
    if not data.run:
        return ""
    used = {step.uses for _, source, _ in data.run.sources() for step in source.steps}
    return "".join(
        f" It uses {name}, which refused {counted(count, 'call')}."
        for name, count in data.run.refused.items()
        if count and name in used
    )


def _init_is_short(data: FunctionData) -> bool:
    """Whether init is too short to blame. A handler that always hangs also times out after a reset."""
    calls = data.calls
    init_ms = quantile(calls.init_ms[calls.started("cold")], 0.5)
    return bool(data.timeout_s and init_ms < SHORT_INIT_SHARE * 1000 * data.timeout_s)


def timeouts(data: FunctionData) -> Iterator[Finding]:
    calls, count, total = data.calls, data.counts.timeouts, data.logged
    if not count or not total:
        return
    timed_out = calls.ended("timeout")
    full = int((timed_out & calls.full).sum())
    in_init = int((timed_out & calls.ran_init_again).sum())
    evidence = f"{part(count, total, 'invocation')} timed out"
    evidence += f" at {seconds(data.timeout_s)}." if data.timeout_s else "."
    if len(usual_ms := calls.duration_ms[~calls.failed]) >= FEWEST_TO_JUDGE:
        evidence += f" 99% of the successful ones took {milliseconds(quantile(usual_ms, 0.99))} or less."
    elif len(usual_ms):
        evidence += f" The longest of the others took {milliseconds(quantile(usual_ms, 1))}."
    chapter = "backoff"
    fix = (
        "Give every outgoing call a time limit, retries included, that ends before the function's own. Raise the "
        "timeout only if the work itself needs longer."
    )
    otherwise_full = calls.full[~timed_out].sum() / max(1, total - count)
    if 2 * full > count and otherwise_full <= 0.5:
        evidence += f" Memory was full in {full:,} of the timeouts, and in {percent(otherwise_full)} of other calls."
        fix, chapter = "Treat these as out-of-memory failures: a longer timeout will not help.", "instance-reuse"
    elif 2 * in_init > count and not _init_is_short(data) and not data.run:  # for a run, its cause is proved
        evidence += f" In {in_init:,} of them init was running again inside the invocation."
        fix = "Make the timeout longer than init and the handler together: each timeout forces another init."
        chapter = "cold-starts"
    figures = {"timeouts": count, "at_full_memory": full, "with_init": in_init, "timeout_s": data.timeout_s}
    title = f"{counted(count, 'invocation')} timed out"
    level = level_of(count / total)
    if since := _cured_since(data, count, "timeout"):
        level, evidence, fix = "note", f"{evidence} {since}", _CURED
    yield Finding(data.name, "timeouts", level, title, evidence, fix, chapter, figures, harm=count / total)


def near_timeout(data: FunctionData) -> Iterator[Finding]:
    if not data.timeout_s:
        return
    calls, timeout_ms = data.calls, data.timeout_s * 1000
    near_ms = calls.duration_ms[~calls.failed & (calls.duration_ms >= NEAR_SHARE * timeout_ms)]
    if len(near_ms) and len(near_ms) >= NOISE_SHARE * len(calls):
        # With timeouts, a longer timeout may only pay for more waiting. Their own finding tries it.
        longer_s = min(2 * data.timeout_s, MAX_TIMEOUT_S)
        longer = with_timeout(data.run.scenario, data.name, longer_s) if data.run and not data.counts.timeouts else {}
        yield Finding(
            data.name,
            "near_timeout",
            "warning",
            f"Durations come close to the {seconds(data.timeout_s)} timeout",
            f"{part(len(near_ms), len(calls), 'invocation')} did not fail but used {percent(NEAR_SHARE)} of it or "
            f"more. The longest took {milliseconds(near_ms.max())}.",
            "A slightly slower dependency will turn these into timeouts. Raise the timeout, or do less in each call.",
            "monitoring",
            {"near": len(near_ms), "longest_ms": float(near_ms.max()), "timeout_s": data.timeout_s},
            longer,
            harm=len(near_ms) / len(calls),
        )


def overlong_batches(data: FunctionData) -> Iterator[Finding]:
    """A run may never fill a batch, but the first backlog will."""
    if not data.run:
        return
    batches_s = overlong_batches_s(data.run.scenario)
    for name, source, _ in data.run.sources():
        if name in batches_s and not {"timeout_s", "trigger.batch_size"} & set(source.unknown):
            size = getattr(source.trigger, "batch_size", 1)
            yield Finding(
                data.name,
                "overlong_batches",
                "warning",
                f"A full batch would not finish within the {seconds(source.timeout_s)} timeout",
                f"A batch of {size:,} takes about {seconds(batches_s[name])}. Batches fill as soon as there is a "
                "backlog. They then time out, which adds to the backlog.",
                "Lower the batch size, or raise the timeout.",
                "queues-and-streams",
                {"batch_size": size, "batch_s": batches_s[name], "timeout_s": source.timeout_s},
            )


def repeated_events(data: FunctionData) -> Iterator[Finding]:
    """Logged events that ran again, known by their request id, which Lambda's own retries keep."""
    known = data.calls.request_id >= 0
    if data.run or not known.any():
        return
    ids, runs = np.unique(data.calls.request_id[known], return_counts=True)
    if runs.max() == 1:
        return
    again = data.calls[np.isin(data.calls.request_id, ids[runs > 1])]
    again = again[np.argsort(again.request_id, kind="stable")]
    _, firsts, attempts = np.unique(again.request_id, return_index=True, return_counts=True)
    successes = np.add.reduceat(again.ended("success").astype(int), firsts)
    never = int((np.add.reduceat(again.failed.astype(int), firsts) == attempts).sum())
    twice = int((successes > 1).sum())
    evidence = (
        f"{counted(len(ids), 'event')} made {counted(runs.sum(), 'invocation')}: {len(firsts):,} ran again under "
        f"the same request id, at most {attempts.max()} times in all."
    )
    if (again.outcome >= 0).all():
        evidence += f" Of those, {never:,} failed every time and {twice:,} ended without an error more than once."
    wait_s = quantile(again.start_s[firsts + 1] - again.end_s[firsts], 0.5)
    if abs(wait_s / ASYNC_RETRY_WAITS_S[0] - 1) < 0.25:
        evidence += f" The second run came about {seconds(wait_s)} after the first, as asynchronous retries do."
    most_first = np.lexsort((again.start_s[firsts], -attempts))
    names = again.table["request_id"].iloc[again.row[firsts[most_first]]].tolist()
    yield Finding(
        data.name,
        "repeated_events",
        "problem" if level_of(len(firsts) / len(ids)) == "problem" else "warning",
        f"{counted(len(firsts), 'event')} ran more than once",
        evidence,
        "A retry repeats the whole handler, including what had already succeeded. Make each side effect idempotent, "
        "and keep the events that run out of retries with an on-failure destination.",
        "idempotency",
        {
            "events": len(ids),
            "invocations": int(runs.sum()),
            "repeated": len(firsts),
            "never_succeeded": never,
            "succeeded_more_than_once": twice,
            "runs_by_request_id": dict(zip(names, attempts[most_first].tolist(), strict=True)),
        },
        harm=len(firsts) / len(ids),
    )
