"""How many workers a batch can use."""

import numpy as np
import pandas as pd

import lambdalab as ll
from lambdalab import plot, theory
from lambdalab.aws.limits import MAX_MEMORY_MB, MAX_THREADS, MB_PER_VCPU
from lambdalab.model.distributions import Distribution
from lambdalab.support import checks
from lambdalab.support.formats import counted, seconds
from lambdalab.worksheets.answers import LONG_TIMEOUT_S, Answer, Duration, mean_duration_s

_POOLS = {"Python threads": True, "Java threads, or Python processes": False}  # True if under the GIL
_MOST_WORKERS = MAX_THREADS - 24  # the runtime has threads of its own
_NEAR = 1.1  # a time within this multiple of another is as good


def answer(records: int, cpu_s: float, wait_s: Duration, memory_mb: int, seed: int = 0) -> Answer:
    """The fewest workers that come within a tenth of the best time, and what more memory would add."""
    checks.whole(1, 10**9, records=records)
    workers = range(1, int(min(records, _MOST_WORKERS)) + 1)
    mean_wait_s = mean_duration_s(wait_s)

    def batch_s(workers: int, pool: str, memory_mb: int = memory_mb) -> float:
        return theory.batch_duration_s(int(records), workers, memory_mb, cpu_s, mean_wait_s, _POOLS[pool])

    runs = ll.sweep(batch_s, {"workers": workers, "pool": list(_POOLS)}, jobs=1)
    times = runs.pivot(index="workers", columns="pool", values="value")[list(_POOLS)]
    enough = (times <= _NEAR * times.min()).idxmax()
    rows = pd.DataFrame(
        {"Workers to use": enough, "Time with these workers": [times[pool][count] for pool, count in enough.items()]}
    )
    rows[f"Shortest time at {MB_PER_VCPU:,} MB"], rows[f"Shortest time at {MAX_MEMORY_MB:,} MB"] = (
        [batch_s(workers[-1], pool, size_mb) for pool in _POOLS] for size_mb in (MB_PER_VCPU, MAX_MEMORY_MB)
    )
    (threads, python_s, one_vcpu_s, _), (others, others_s, _, largest_s) = rows.itertuples(index=False)

    alone_s = times.iloc[0, 0]
    sentences = [
        f"In Python, use {threads:,} threads, which cut the batch from {seconds(alone_s)} to {seconds(python_s)}."
        if threads > 1
        else f"Python threads are not worth having: the batch takes {seconds(alone_s)} with one thread.",
        "More threads would make little or no difference (less than 10%).",
    ]
    if _NEAR * one_vcpu_s < times.iloc[-1, 0]:
        sentences.append(
            f"With {MB_PER_VCPU:,} MB of memory and enough threads, the batch would take {seconds(one_vcpu_s)}."
        )
    else:
        sentences.append("Adding memory would not speed up Python threads either.")
    if _NEAR * others_s < python_s:
        sentences.append(f"With {others:,} Java threads or Python processes, the batch would take {seconds(others_s)}.")
    elif _NEAR * largest_s < one_vcpu_s:
        sentences.append(
            f"With {MAX_MEMORY_MB:,} MB, Java threads or Python processes could finish in {seconds(largest_s)}."
        )
    if isinstance(wait_s, Distribution):
        size = int(min(records, 10_000))
        slowest_s = np.mean([wait_s.sample(size, seed + run).max() for run in range(50)])
        sentences.append(
            f"These times assume that all waits are equal. Your waits vary, and the longest of {size:,} waits "
            f"takes {seconds(slowest_s)} on average."
        )
    if python_s > LONG_TIMEOUT_S:
        sentences.append(
            "This batch takes longer than Lambda's longest timeout, so split it between several invocations."
        )

    style = ["o-", "s--"] if len(times) < 20 else ["-", "--"]
    ax = plot.series(times, "Number of workers", "Time for the batch (s)", style=style, log="xy" if alone_s else "x")
    caption = (
        f"The time for {counted(records, 'record')} at {memory_mb:,} MB, from the formulas, which give the best case. "
        "Where the two kinds of pool take the same time, their lines overlap."
    )
    figure = plot.show(ax, alt="The time for the batch against the number of workers.", caption=caption)
    return Answer(sentences, figure, [plot.table(rows, dict.fromkeys(rows.columns[1:], seconds))], rows)
