"""Rules on how a function is invoked: through a gateway, on a schedule, by itself, or not at all."""

from collections.abc import Iterator
from dataclasses import replace

from lambdalab.advice.findings.settings.known import Known, fault
from lambdalab.advice.findings.template_words import located
from lambdalab.aws import cfn
from lambdalab.aws.limits import RECURSION_LIMIT
from lambdalab.model.triggers import Async
from lambdalab.support.finding import Finding
from lambdalab.support.formats import seconds
from lambdalab.templates.description import DeclaredFunction, InferredLink, Template

GATEWAY_SLACK_S = 1.0  # a timeout of 30 s behind a gateway's 29 s is usual, and next to harmless


def switched_off(function: DeclaredFunction) -> Iterator[Finding]:
    """A caller that waits gets an error at once, which makes it a problem."""
    live = [trigger for trigger in function.sure_triggers() if trigger.enabled is True]
    if not live or function.settings()["reserved"].value != 0:
        return
    caller = next((trigger.source for trigger in live if trigger.kind == "sync"), None)
    outcome = f"so whoever waits for it gets an error ({caller})" if caller else "but its trigger is on"
    if_meant = "If you mean it, accept this finding" if caller else "To pause a queue or stream, disable its trigger"
    finding = fault(
        function.name,
        "reserved",
        "reserved_zero",
        "problem" if caller else "warning",
        "Every invocation is throttled",
        f"A reservation of 0 turns the function off, {outcome}.",
        f"Raise or remove the reservation. {if_meant}.",
        "throttling",
    )
    yield located(finding, function)


def closed_gateway(function: DeclaredFunction, template: Template) -> Iterator[Finding]:
    """A limit of 0 is easily taken to mean no limit."""
    limits = []
    for trigger in function.sure_triggers():
        limits += [one for key, one in trigger.wiring.items() if key.startswith("trigger.throttle.")]
        limits += template.apis[trigger.wiring["trigger.api"].value].values() if "trigger.api" in trigger.wiring else ()
    if zero := next((one for one in limits if one.value == 0), None):
        finding = fault(
            function.name,
            "trigger.throttle",
            "throttle_zero",
            "problem",
            "API Gateway refuses its calls",
            f"{zero.name} on {zero.owner} is 0. That is a limit like any other, so callers get a 429.",
            "Give the rate and the burst that it should take.",
            "throttling",
            resource=zero.owner,
        )
        yield replace(finding, file=zero.place.file, line=zero.place.line)


def beyond_gateway(name: str, known: Known) -> Iterator[Finding]:
    limit_s, timeout_s = known.get("trigger.gateway_timeout_s"), known.get("timeout_s")
    if limit_s and timeout_s and timeout_s > limit_s:
        yield fault(
            name,
            "timeout_s",
            "timeout_beyond_gateway",
            "warning" if timeout_s > limit_s + GATEWAY_SLACK_S else "note",
            "The function may run on after its gateway has given up",
            f"The gateway answers with an error after {seconds(limit_s)}, and the function's timeout is "
            f"{seconds(timeout_s)}. A call in between fails for its caller, is billed to its end, and counts as a "
            "success in Lambda's metrics.",
            "If the work takes longer, hand it over to a queue and answer at once.",
            "backoff",
            fix={"timeout_s": max(int(limit_s), 1)},
            severity=timeout_s - limit_s,
        )


def overlapping_runs(name: str, known: Known, period_s: float, run_s: float | None) -> Iterator[Finding]:
    """`run_s` is how long a run takes, if a scenario says. A reservation of 1 is there to keep runs apart."""
    timeout_s, reserved = known.get("timeout_s", 0), known.get("reserved", 0)
    every, too_long = f"It starts every {seconds(period_s)}", run_s is not None and run_s > period_s
    lasts = f"a run takes about {seconds(run_s)}" if too_long else f"a run may last {seconds(timeout_s)}"
    if reserved == 1 and too_long:
        title = "Its scheduled runs fall ever further behind"
        evidence = f"{every}, and {lasts}. The reservation of 1 keeps runs apart, so each waits for those before it."
        advice = "Run it less often, or make it faster. A higher reservation would let runs overlap."
        yield fault(name, "reserved", "overlapping_runs", "warning", title, evidence, advice, "throttling")
    elif reserved not in (0, 1) and (too_long or timeout_s > period_s):
        yield fault(
            name,
            "timeout_s",
            "overlapping_runs",
            "warning",
            f"Its scheduled runs {'overlap' if too_long else 'can overlap'}",
            f"{every}, and {lasts}. A schedule does not wait for the last run, so two can do the same work at once.",
            "Unless that is safe, run it less often, or bring its timeout within the period. A reservation of 1 "
            "also keeps runs apart, but late ones then queue.",
            "idempotency",
            severity=timeout_s / period_s,
        )


def feeds_itself(function: DeclaredFunction) -> Iterator[Finding]:
    """A filter is the usual way to break such a loop, and a function that allows recursion means it."""
    for link in function.links if "recursion" not in function.own else ():
        trigger = link.by
        if link.to != function.name or link.filtered or trigger not in function.sure_triggers():
            continue
        if trigger and trigger.enabled is True and link.through.type in (cfn.QUEUE, cfn.BUCKET, cfn.TOPIC):
            if _is_stopped(link):
                outcome = (
                    f"Lambda stops a chain after about {RECURSION_LIMIT} invocations, if the handler sends with a "
                    "recent AWS SDK. So a loop that is meant is cut short."
                )
                meant = "set RecursiveLoop to Allow"
            else:
                outcome, meant = "Lambda does not detect a loop on this path, so nothing would stop it.", "accept this"
            finding = fault(
                function.name,
                "recursion",
                "feeds_itself",
                "warning",
                "It may feed itself",
                f"{link.evidence}, and what it writes there invokes it again. {outcome}",
                f"Write somewhere else, filter the trigger, or take the permission away. If the loop is meant and "
                f"has an end of its own, {meant}.",
                "what-breaks-first",
                resource=link.through.label,
                lambda_stops_it=_is_stopped(link),
            )
            yield replace(finding, file=trigger.place.file, line=trigger.place.line)


def _is_stopped(link: InferredLink) -> bool:
    """Whether Lambda's count of a chain passes all the way round. EventBridge drops it."""
    assert link.by
    if service := link.by.settings.get("trigger.service"):
        return Async(service=service.value).stops_loops()
    return link.by.kind == "sqs" and (link.through is link.by.feed or all(one.type != cfn.RULE for one in link.by.path))
