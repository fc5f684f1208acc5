"""The errors that chance alone gives in a month, what retries leave of them, and whether the retries have time."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

import lambdalab as ll
from lambdalab import plot, theory
from lambdalab.support.formats import number, percent, rounded, seconds
from lambdalab.worksheets.answers import Answer

_HOURS = 30 * 24


def answer(
    requests: float, failure_rate: float, timeout_s: float, calls: Sequence[ll.Step | ll.Retry], seed: int = 0
) -> Answer:
    """For `requests` in 30 days with one call that fails at `failure_rate`; and for `calls` within `timeout_s`."""
    expected = theory.expected_errors(requests, failure_rate)
    faults = {"Faults never last": 0, "One fault in ten lasts": 0.1, "Half of the faults last": 0.5}
    left = {
        name: [requests * theory.failure_chance(failure_rate, attempts, lingers) for attempts in (1, 2, 3, 4)]
        for name, lingers in faults.items()
    }
    rows = pd.DataFrame(left, index=pd.Index([1, 2, 3, 4], name="Attempts allowed"))
    funnel = theory.timeout_funnel(calls, timeout_s, margin_s=min(1, timeout_s / 10))

    sentences = ["With no failures there are no errors for a retry to remove."]
    if expected.mean:
        bad_hours = 1 - (1 - failure_rate) ** (requests / _HOURS) if requests >= _HOURS else expected.mean / _HOURS
        usual = " to ".join(dict.fromkeys([f"{expected.low:,}", f"{expected.high:,}"]))
        in_all = requests * (1 - (1 - failure_rate) ** len(calls))
        sentences = [
            f"Expect {number(expected.mean)} errors a month from each call that is not retried, with nothing broken.",
            f"In at least 19 months out of 20, the count is {usual}.",
            f"With steady traffic, an alarm on any error would fire in {percent(rounded(bad_hours, 6))} of hours.",
            f"One retry leaves {number(rows.iloc[1, 0])} errors a month if faults never last until the retry. "
            f"It leaves {number(rows.iloc[1, 1])} if one fault in ten lasts that long.",
            f"These counts are for one call. Without retries, your {len(calls)} calls together would cause about "
            f"{number(in_all)} errors."
            if len(calls) > 1
            else "",
        ]
    worst = f"take {number(funnel.worst_s)} s" if math.isfinite(funnel.worst_s) else "never end"
    fit = f"{'fit' if funnel.fits else 'do not fit'} in a timeout of {timeout_s:g} s"
    margin = seconds(timeout_s - funnel.budget_s)
    sentences.append(f"At worst, your calls and their retries {worst}, so they {fit}.")
    sentences.append(f"That check keeps {margin} of the timeout as a margin.")
    sentences.append("" if funnel.fits else f"To make them fit, {'. Or you can '.join(funnel.advice)}.")

    each_hour = np.diff(np.linspace(0, requests, _HOURS + 1).round()).astype(int)
    hourly = pd.Series(np.random.default_rng(seed).binomial(each_hour, failure_rate), np.arange(_HOURS) / 24)
    figure = plot.show(
        plot.series(hourly, "Day of the month", "Errors in one hour", style=".", colour="error"),
        alt="A dot for the errors in each hour of a month.",
        caption=f"Each dot is one hour of a simulated month with no retries. The month has {hourly.sum():,} errors, "
        f"and its worst hour has {hourly.max():,}.",
    )
    caption = "The expected number of errors a month from one call, by the formula."
    return Answer(sentences, figure, [plot.table(rows, _errors, caption=caption)], rows)


def _errors(expected: float) -> str:
    return "under 0.01" if 0 < expected < 0.01 else number(expected)
