"""How far the model is from each measurement."""

import numpy as np
import pandas as pd

from lambdalab.evidence.replays import replay
from lambdalab.evidence.tables import load
from lambdalab.model.function import Function
from lambdalab.model.platform import Platform
from lambdalab.model.traffic import Burst

_REFERENCE_MB = 1024


def scored(name: str, quantity: str | None = None, platform: Platform | None = None) -> pd.DataFrame:
    """A `replay` by case, with its relative `error` and, for shares, its miss in percentage `points`.

    Examples
    --------
    >>> bool(scored("spillover").error.abs().max() < 0.02)
    True
    """
    rows = (replay(name, platform) if platform else replay(name)).set_index("case")
    rows = rows[rows.quantity == quantity] if quantity else rows
    return rows.assign(points=100 * (rows.simulated - rows.measured).abs(), error=rows.simulated / rows.measured - 1)


def span(errors: pd.Series) -> str:
    """The range of some relative errors, in words.

    >>> span(pd.Series([-0.031, 0.12])), span(pd.Series([0.001]))
    ('−3% to +12%', '0%')
    """
    ends = dict.fromkeys(f"{end:+z.0%}" for end in (errors.min(), errors.max()))
    return " to ".join(ends).replace("+0%", "0%").replace("-", "\N{MINUS SIGN}")


def duration_errors() -> pd.Series:
    """The mean error in durations at other memory sizes, predicted from the one at 1,024 MB, by kind of work.

    Work that is not pure computing gets the `cpu_share` that fits it best.

    Examples
    --------
    >>> bool(duration_errors()["Computing, 2020"] < 0.1)
    True
    """
    old, new = load("duration_2020"), load("duration_2025")
    old["slowdown"] = old.mean_ms / old.workload.map(old[old.memory_mb == _REFERENCE_MB].set_index("workload").mean_ms)
    computing = new[new.workload != "light"]

    def best(rows: pd.DataFrame) -> float:
        return min(_duration_error(rows, share) for share in np.linspace(0, 1, 11))

    errors = {
        "Computing, 2020": _duration_error(old[old.workload.isin(["factorial", "Fibonacci", "PBKDF2", "pi"])]),
        "Computing on x86, 2025": _duration_error(computing[computing.architecture == "x86_64"]),
        "Computing on Arm, 2025": _duration_error(computing[computing.architecture == "arm64"]),
        "S3 transfer, 2020": best(old[old.workload == "S3 transfer"]),
        "Disk writes, 2020": best(old[old.workload == "disk writes"]),
        "A short DynamoDB call, 2025": best(new[new.workload == "light"]),
    }
    return pd.Series(errors, name="Mean error in duration").rename_axis("Workload")


def _duration_error(rows: pd.DataFrame, cpu_share: float = 1) -> float:
    rows = rows[rows.memory_mb != _REFERENCE_MB]
    timed = Function(duration_s=1, cpu_share=cpu_share, measured_at_mb=_REFERENCE_MB, traffic=Burst(size=1))
    predicted = [timed.replace({"memory_mb": int(size_mb)}).slowdown() for size_mb in rows.memory_mb]
    return float((predicted / rows.slowdown - 1).abs().mean())


def delivery_times() -> pd.DataFrame:
    """The replays of triggers' delivery times and of a workflow's transitions together, as `scored` gives them.

    Examples
    --------
    >>> delivery_times().loc["S3"].measured.tolist()
    [1345.0, 2216.0]
    """
    return pd.concat(map(scored, ("delivery", "delivery_2022", "workflow_start", "workflow_transition")))


def scorecard() -> pd.DataFrame:
    """Each mechanism of the model: the evidence for it, its error, and whether it was tuned on that evidence.

    Examples
    --------
    >>> scorecard().loc["Throttling, scaling, streams and SnapStart"].tolist()
    ['None found', 'Unknown', 'No']
    """

    def misrouted(table: str) -> str:
        row = load(table).set_index("rule").loc["most recently used"]
        return f"{1 - row['right'] / row['choices']:.2%}"

    def at_most(points: pd.Series) -> str:
        return f"Up to {points.max():.0f} percentage points"

    waited = load("quiet_runs").query("model == 'held_out' and arrivals == 'replayed' and quantity == 'waited'")
    errors, ramp, letters = scored("sqs_errors"), scored("sqs_ramp"), scored("sqs_dead_letters").iloc[0]
    lost, concurrency = (errors[errors.quantity == one] for one in ("throughput_lost", "concurrency"))
    invoked, made = (ramp[ramp.quantity == one] for one in ("invocations", "cold_starts_per_minute"))
    routing = f"Wrong for {misrouted('routing')} of calls in 2020, and {misrouted('routing_2025')} in 2025"
    idle = f"{scored('idle_2025').points.loc[300:360].mean():.0f} percentage points on average"
    halving, burst = at_most(scored("halving").points), scored("bursts_2022").error.loc[[5]]
    dead = f"{letters.simulated:.0f} simulated, {letters.measured:.0f} measured"
    # Chance alone moves one run's count by about half a percent, so tenths of a percent would mean nothing.
    spilt = f"Under {int(100 * scored('spillover').error.abs().max()) + 1}%"
    computing = _duration_error(load("duration_2025").query("workload != 'light'"))
    medians = delivery_times().query("quantity == 'p50_ms'")
    is_second = medians.index.str.contains("second experiment")
    medians, second_sqs = medians[~is_second], medians[is_second]
    cold = f"{waited.error.abs().mean():.0%} on average"
    rule_only = "No, but we knew the result when we chose the rules"
    rows = [
        ("Which environment gets a call", "Eight runs, 2020 and 2025", routing, "Yes for 2020, and no for 2025"),
        ("Cold starts at low traffic", "Seven runs, 2020", cold, rule_only),
        ("Cold starts near the idle limit", f"{load('idle_2025').probes.sum():,} calls, 2025", idle, "Yes"),
        ("Environments left after a burst", "Bursts of 8 to 20 calls, 2020", halving, "Yes"),
        ("Cold starts in a second burst", "One burst of 1,000 calls, 2022", span(burst), rule_only),
        ("SQS: throughput lost to errors", "Three runs, 2026", at_most(lost.points), "Yes"),
        (
            "SQS: concurrency during errors",
            "Three runs, 2026",
            span(concurrency.error),
            "No, but the back-off was fitted to the same runs",
        ),
        ("SQS: invocations while scaling up", "Four runs, 2026", span(invoked.error), "Yes"),
        ("SQS: cold starts while scaling up", "Four runs, 2026", span(made.error), "No"),
        ("SQS: time to empty a queue", "Three runs, 2018", span(scored("sqs_drain").error), "No"),
        (
            "SQS: peak concurrency in a deployment",
            "Seven runs, 2026",
            span(scored("sqs_deployment").error),
            "Yes, to one of the seven",
        ),
        ("SQS: dead letters caused by throttles", "One run, 2023", dead, "No, but we guessed the sending rate"),
        (
            "SQS: how long a lone message waits, with a 5 s batch window",
            "One report, undated",
            span(scored("sqs_window").error),
            "No",
        ),
        (
            "Number of calls that spill over from provisioned concurrency",
            "One user's load test, undated",
            spilt,
            "No, but we guessed that the user's counts cover one minute",
        ),
        ("Waits between asynchronous retries", "One event, 2025", span(scored("async_retries").error), "No"),
        ("Median time to deliver an event", "Three experiments, 2022 to 2024", span(medians.error), "Yes"),
        ("Median time to deliver from SQS", "A second experiment, 2022", span(second_sqs.error), "No"),
        ("Computing time at each memory size", "Two workloads, 2025", f"{computing:.0%} on average", "No"),
        ("Throttling, scaling, streams and SnapStart", "None found", "Unknown", "No"),
    ]
    columns = ["What is predicted", "Evidence", "The model's error", "Was the model fitted to it?"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[0])
