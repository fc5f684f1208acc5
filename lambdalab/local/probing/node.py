"""The findings that only a Node.js handler can have, and its own remedies for the others."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from lambdalab.local.environment import Invocation
from lambdalab.local.probing.answers import Parts, answer, first_field, parts, shown
from lambdalab.local.probing.result import fault, shortened
from lambdalab.local.probing.runner import FEWEST_CALLS, FLOORS, WAIT_S, Runner, WarmRun, steady_rate
from lambdalab.local.probing.state import TRIALS
from lambdalab.support.finding import Finding
from lambdalab.support.formats import number

_AWAIT = "`await` every promise before returning (a loop needs `for ... of` or `Promise.all`, not `forEach`)"
_LOG_AT_ONCE = "A logger must write at once, as `pino.destination({ sync: true })` does."
# By a finding's kind, or by a failure's type of error.
_FIXES = {
    "background-work": f"{_AWAIT}, and clear every timer. Or send the work to a queue. {_LOG_AT_ONCE}",
    "stale-request-id": f"Give the logger the id on every invocation, since it outlives a request. {_LOG_AT_ONCE}",
    "descriptor-growth": "Make each client or agent once, outside the handler. Close every file that a call opens.",
    "Sandbox.Timedout": "Find what it waits for, or pass the function's real timeout with --timeout-s. After a "
    "callback, Lambda waits for every timer and connection, unless `context.callbackWaitsForEmptyEventLoop` is false.",
    "Runtime.UnhandledPromiseRejection": f"{_AWAIT}, or give it a `catch`.",
    "Runtime.UserCodeSyntaxError": 'Correct the syntax. An ES module needs the ending .mjs, or `"type": "module"`.',
    "Runtime.CallbackHandlerDeprecated": "Make the handler `async`, or name the function's version with --node.",
    "Runtime.ImportModuleError": "Install its packages with `npm install`, the AWS SDK too. For a layer, pass "
    "--env NODE_PATH=FOLDER.",
}


def with_node_fix(finding: Finding) -> Finding:
    cause = finding.figures.get("error_type", finding.kind)
    cause = "Runtime.ImportModuleError" if "Cannot find package" in finding.evidence else cause  # in an ES module
    return finding if "lambdalab refused" in finding.fix else replace(finding, fix=_FIXES.get(cause, finding.fix))


def listener_findings(warm: WarmRun) -> Iterator[Finding]:
    used = warm.used["listeners"]
    if "listeners" in warm.growing and len(used) >= FEWEST_CALLS and (rate := steady_rate(used, FLOORS["listeners"])):
        yield fault(
            "listener-growth",
            f"Each invocation adds {number(rate, 2)} to the listeners of one event. They all stay, and they all run.",
            f"After {len(used)} invocations there are {used[-1]:,} for {shortened(warm.seen['listeners_of'])}.",
            "Add the listener once, outside the handler, or remove it with `off` before returning.",
            {"listeners_per_invocation": round(rate, 2)},
        )


def late_rejection_findings(runner: Runner, events: list[Any]) -> Iterator[Finding]:
    """At most one. Each event is served, and the work that it leaves is then given time to fail."""
    with runner.environment() as environment:
        for event in events:
            seen = runner.call(environment, event, {"wait_s": WAIT_S}, extra_s=WAIT_S)[1]
            if error := seen.get("late_error"):
                yield fault(
                    "late-rejection",
                    "Work that nobody awaited fails after the handler has returned. That ends the runtime, and fails "
                    "the next invocation in place of this one.",
                    f"After the answer to {shortened(json.dumps(event, ensure_ascii=False))}: {shortened(error, 300)}",
                    f"{_AWAIT}, so that an error reaches the request that caused it.",
                    {"events": [event]},
                )
                return


def init_race_findings(runner: Runner, event: Any, init_work: str, ignore: Collection[str]) -> Iterator[Finding]:
    """A part of the first answer that is always one thing if init's work has ended, and never that if it has not."""

    def first_call(checks: dict[str, Any]) -> tuple[Invocation, Parts]:
        with runner.environment() as environment:
            call = runner.call(environment, event, checks, extra_s=1)[0]
        return call, parts(answer(call), {call.request_id: "ThisRequestId"}, ignore)

    (late, settled), (early, raced) = first_call({}), first_call({"init_wait_s": 0})
    paths = [path for path in settled | raced if settled.get(path) != raced.get(path)]
    for trial in range(1, TRIALS):
        if not paths:
            return
        stall = {"stall": 0} if trial == 1 else {}  # moves any duration, such as that of a wait for the work
        again_settled, again_raced = first_call(stall)[1], first_call({"init_wait_s": 0})[1]
        paths = [path for path in paths if again_settled.get(path) == settled.get(path) != again_raced.get(path)]
    if paths:
        field = first_field(paths)
        name = ".".join(map(str, field))
        values = [shortened(shown(answer(call), field)) for call in (late, early)]
        yield fault(
            "init-race",
            "The handler does not wait for work that init started, so an early call gets a different answer.",
            f"Straight after init, {f'`{shortened(name)}`' if name else 'the answer'} is {values[1]}. "
            f"Once the work has ended, it is {values[0]}. The unfinished work is {shortened(init_work)}.",
            "Keep init's promise and `await` it in the handler on every call, or use top-level `await`.",
            {"field": name, "events": [event]},
        )
