"""How much a queue's losses rest on what AWS does not document."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from lambdalab.advice.findings.data import FunctionData
from lambdalab.advice.judge import Judge
from lambdalab.model.platform import Waits
from lambdalab.model.triggers import SQS, Stream
from lambdalab.support.finding import NOISE_SHARE, Finding
from lambdalab.support.formats import counted

WIDE_RATIO = 2  # a range is given if its top is this many times its bottom
_LOSSES = ("given_up", "dead_letters")


def with_ranges(found: list[Finding], functions: list[FunctionData], judge: Judge) -> list[Finding]:
    """The findings, each loss with the range that other assumptions allow. Where the run lost none, that is new."""
    for data in functions:
        if not data.run or data.rests_on_guesses or not (choices := list(_other_assumptions(data))):
            continue
        experiment = judge.through([data.name], judge.contended({})).experiment
        failed: dict[tuple[str, ...], int] = {(): data.run.summary["failed"]}
        failed |= {tuple(one): experiment.plain_run(one).totals()[data.name]["failed"] for one in choices}
        ends = min(failed, key=failed.__getitem__), max(failed, key=failed.__getitem__)
        low, high = (failed[end] for end in ends)
        if high < WIDE_RATIO * low or high - low <= NOISE_SHARE * data.run.summary["requests"]:
            continue
        keys = sorted({*ends[0], *ends[1]})
        figures = {"low": low, "high": high, "assumptions": keys}
        sentence = (
            f"AWS does not document {', '.join(keys)}. Under other choices for those, "
            f"anything from {low:,} to {high:,} requests fail."
        )
        found = [
            replace(one, evidence=f"{one.evidence} {sentence}", figures=one.figures | figures)
            if one.function == data.name and one.kind in _LOSSES
            else one
            for one in found
        ]
        if not failed[()]:
            title = f"Lambda may give up on as many as {counted(high, 'request')}"
            fix = "Keep the function from being throttled, and its batches from failing."
            words = title, f"This run lost none. {sentence}", fix, "queues-and-streams"
            found.append(Finding(data.name, "possible_losses", "warning", *words, figures))
    return found


def _other_assumptions(data: FunctionData) -> Iterator[dict[str, Any]]:
    """Each combination of the assumptions that a function's failures met, but for those that the scenario states."""
    assert data.run
    others: dict[str, Any] = {}
    for _, source, summary in data.run.sources():
        if isinstance(source.trigger, SQS) and (summary["throttles"] or summary["errors"]):
            others |= {"sqs_backs_off": False, "sqs_returns_to": "back"}
            others |= {"sqs_throttled_batch": "held"} if summary["throttles"] else {}
        if isinstance(source.trigger, Stream) and summary["repeated"]:
            others |= {"stream_waits": Waits(first_s=0.1, longest_s=1), "stream_progress_resets_retries": False}
    stated = data.run.scenario.platform.model_fields_set
    choices = [(None, (f"platform.{key}", value)) for key, value in others.items() if key not in stated]
    yield from sorted(filter(None, (dict(filter(None, chosen)) for chosen in product(*choices))), key=len)
