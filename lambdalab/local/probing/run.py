"""`probe`: runs a handler cold and warm, and gathers the findings."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import cycle
from typing import Any

from lambdalab.aws import limits
from lambdalab.local.environment import DEFAULT_MEMORY_MB, Handler, Invocation, encode_event
from lambdalab.local.probing import new_keys
from lambdalab.local.probing.frozen import frozen_findings
from lambdalab.local.probing.leaks import background_findings, growth_findings, request_id_findings
from lambdalab.local.probing.node import init_race_findings, late_rejection_findings, listener_findings, with_node_fix
from lambdalab.local.probing.printed import printed_findings
from lambdalab.local.probing.result import ProbeResult, shortened
from lambdalab.local.probing.runner import (
    LONG_RUN_CALLS,
    MAX_CALLS,
    RUN_CALLS,
    OutOfCallsError,
    Runner,
    WarmRun,
    exhausted,
    run_warm,
)
from lambdalab.local.probing.startup import borrowed_packages, costly_imports, failure_findings, init_findings
from lambdalab.local.probing.state import Trials, state_findings
from lambdalab.local.probing.variants import variants
from lambdalab.support import checks
from lambdalab.support.errors import InputError
from lambdalab.support.finding import Finding
from lambdalab.support.progress import progress

MAX_EVENTS = 20
_VARIANTS, _VARIANTS_BUDGET_MS = 24, 60_000
_INIT_ALLOWANCE = 1.5  # init may run past its cap here, so that its imports can be timed
_LONGEST_HISTORY = 120
_MAX_NOTES = 5
_GROWTH_KINDS: dict[str | None, str] = {"tmp": "tmp-growth", "descriptors": "descriptor-growth"}
_NO_INVENTED_EVENTS = "made-up events must not reach real services. Use --mock in place of --allow-network"


def probe(
    handler: Handler,
    *events: Any,
    folder: str | os.PathLike[str] = ".",
    python: str | os.PathLike[str] | None = None,
    node: str | os.PathLike[str] | None = None,
    timeout_s: float = limits.DEFAULT_TIMEOUT_S,
    memory_mb: int = DEFAULT_MEMORY_MB,
    tmp_mb: float = limits.MIN_TMP_MB,
    init_cap_s: float = limits.INIT_CAP_S,
    env: Mapping[str, str] | None = None,
    mock: str | int | Collection[str | int] = (),
    allow_network: bool = False,
    allow_programs: bool = False,
    ignore: Collection[str] = (),
) -> ProbeResult:
    """Run a handler cold and warm, and report the faults that only a reused environment shows.

    Parameters
    ----------
    handler, folder, python, node, timeout_s, memory_mb, tmp_mb, init_cap_s, env, mock, allow_network, allow_programs
        As for `Environment`.
    *events
        Events that the handler can serve; `{}` by default. Unless the network is allowed, the probe also sends
        variations of them.
    ignore
        Names of fields, in the response or a log line, that are meant to outlast a call, such as a cold-start flag.

    Examples
    --------
    >>> from lambdalab.local import demos, probe
    >>> probe(demos.MEMORY_LEAK, memory_mb=128).kinds
    ['memory-growth']
    """
    given = list(events) or [{}]
    if len(given) > MAX_EVENTS:
        raise InputError(f"a probe takes at most {MAX_EVENTS} events, not {len(given)}; choose a few that differ")
    given = [json.loads(encode_event(event)) for event in given]
    ignored = [ignore] if isinstance(ignore, str) else ignore
    checks.within(0.001, limits.MAX_TIMEOUT_S, init_cap_s=init_cap_s)
    settings = {
        "folder": folder,
        "python": python,
        "node": node,
        "timeout_s": timeout_s,
        "memory_mb": memory_mb,
        "tmp_mb": tmp_mb,
        "init_cap_s": max(init_cap_s, limits.INIT_CAP_S) * _INIT_ALLOWANCE,
        "env": {"PYTHONHASHSEED": "0", **(env or {})},  # so that sets come out in one order
        "mock": mock,
        "allow_network": allow_network,
        "allow_programs": allow_programs,
    }
    with progress(None, "Probing", " invocations") as bar:
        runner = Runner(handler, settings, bar.update)
        with runner.environment() as environment:
            warm = run_warm(
                runner, environment, cycle(given), len(given), RUN_CALLS if allow_network else LONG_RUN_CALLS
            )
        first = warm.calls[0]
        init_ms, init_failed = first.init_ms or 0, first.start_kind == "init_retried"
        imports = costly_imports(environment.host.scratch.audit_log.imports)
        is_node, left = environment.language == "nodejs", list(background_findings(warm))
        if is_node and not first.error and (any(warm.work) or warm.calls[-1].outcome == "crash"):
            left = list(late_rejection_findings(runner, given)) or left
        left += listener_findings(warm)
        findings = [
            *left,
            *growth_findings(warm, tmp_mb, memory_mb, bool(left)),
            *request_id_findings(warm),
            *init_findings(init_ms, not init_failed, imports, init_cap_s),
        ]
        findings += _failures(warm, {finding.kind for finding in findings})
        if first.error:
            runner.skip("every check of reuse", "the first call failed")
        else:
            if any(call.refusals for call in warm.calls):
                runner.skip("the code behind a refused action", "a guard stopped the handler (see the notes)")
            try:
                for finding in _further_findings(runner, given, warm, ignored, {finding.kind for finding in findings}):
                    findings.insert(0 if finding.kind == "state" else len(findings), finding)
            except OutOfCallsError:
                runner.skip("the remaining checks", f"the probe reached its cap of {MAX_CALLS:,} calls")
    notes = [*_error_notes(warm), *(f"{shortened(note, 300)}." for note in list(runner.notes)[:_MAX_NOTES])]
    imported, python_path = environment.host.scratch.audit_log.imports, (env or {}).get("PYTHONPATH", "")
    if python is None and not is_node and (borrowed := borrowed_packages(imported, environment.folder, python_path)):
        notes.append(
            f"the handler took {shortened(', '.join(borrowed))} from the Python that runs lambdalab. To probe it with "
            "the packages that you deploy, pass --python."
        )
    if is_node:
        findings = list(map(with_node_fix, findings))
    findings = [replace(finding, function=environment.function) for finding in findings]
    effort = runner.calls, runner.environments
    return ProbeResult(environment.handler, findings, init_ms, imports, *effort, notes, runner.skipped)


def _further_findings(
    runner: Runner, given: list[Any], warm: WarmRun, ignore: Collection[str], kinds: set[str]
) -> Iterator[Finding]:
    """The checks that need more environments. `kinds` is what the warm run has shown."""
    settings, history = runner.settings, warm.calls[:_LONGEST_HISTORY]
    leaves_work = bool(kinds & {"background-work", "late-rejection"})
    if init_work := warm.seen.get("init_work"):
        yield from init_race_findings(runner, given[0], init_work, ignore)
    trials = Trials(runner, given, _invented(runner, given[0], history[0]), history, ignore)
    if state := list(state_findings(trials)):
        yield from state
    elif leaves_work:
        runner.skip("state in the output", "work that is left running may print during later calls")
    else:
        yield from printed_findings(trials, history, ignore)
    yield from frozen_findings(runner, given, history, ignore)
    if not any(map(new_keys.key_paths, given)):
        return
    if settings["allow_network"]:
        runner.skip(new_keys.CHECK, _NO_INVENTED_EVENTS)
    elif any(kind.endswith("-growth") or kind == "late-rejection" for kind in kinds):
        runner.skip(new_keys.CHECK, "the fault that was found would hide it")
    elif run := new_keys.run_with_new_keys(runner, given, warm):
        yield from growth_findings(run, settings["tmp_mb"], settings["memory_mb"], leaves_work)


def _invented(runner: Runner, event: Any, first: Invocation) -> list[Any]:
    """As many variations of the event as are safe and affordable."""
    invented = variants(event, _VARIANTS)
    if invented and runner.settings["allow_network"]:
        runner.skip("state that needs a variation of the event", _NO_INVENTED_EVENTS)
        return []
    affordable = max(int(_VARIANTS_BUDGET_MS / 2 / ((first.init_ms or 0) + 2 * first.duration_ms + 1)), 1)
    if affordable < len(invented):
        runner.skip(f"{len(invented) - affordable} of {len(invented)} variations of the event", "the handler is slow")
    # The first has every value changed. It goes last, so that a finding shows one change where that is enough.
    return [*invented[1:affordable], *invented[:1]]


def _failures(warm: WarmRun, kinds: set[str]) -> list[Finding]:
    """The failure that ended the warm run, unless another finding accounts for it."""
    last, number = warm.calls[-1], len(warm.calls)
    in_init = last.start_kind == "init_retried"
    explained = (
        (exhausted(last) and _GROWTH_KINDS[exhausted(last)] in kinds)
        or (last.outcome == "out_of_memory" and "memory-growth" in kinds)
        or (last.outcome == "crash" and "late-rejection" in kinds)
        or (in_init and last.outcome == "timeout" and "slow-init" in kinds)
    )
    ended_early = number == 1 or last.outcome != "error" or exhausted(last)
    return list(failure_findings(last, number, in_init)) if ended_early and not explained else []


def _error_notes(warm: WarmRun) -> list[str]:
    errors = [call.error for call in warm.calls[1:] if call.error and call.outcome == "error" and not exhausted(call)]
    if not errors:
        return []
    example = shortened(f"{errors[0]['errorType']}: {errors[0]['errorMessage']}")
    return [f"{len(errors)} of the first {len(warm.calls)} invocations raised, such as {example}."]
