"""Whether retries get a spike of calls through a concurrency limit."""

import pandas as pd

import lambdalab as ll
from lambdalab import plot
from lambdalab.aws.limits import ACCOUNT_CONCURRENCY, UNRESERVED_FLOOR
from lambdalab.support import checks
from lambdalab.support.formats import counted, number, percent, seconds
from lambdalab.worksheets.answers import LONG_TIMEOUT_S, MOST_REQUESTS, Answer, Duration

_PATIENT = ll.Retry(attempts=1000, base_s=0.1, cap_s=20)
POLICIES = {
    "Fixed wait": _PATIENT.replace({"jitter": "none", "factor": 1}),
    "No jitter": _PATIENT.replace({"jitter": "none"}),
    "Full jitter": _PATIENT.replace({"jitter": "full"}),
    "Equal jitter": _PATIENT.replace({"jitter": "equal"}),
    "Decorrelated jitter": _PATIENT.replace({"jitter": "decorrelated"}),
    "Full jitter, up to 1 s": _PATIENT.replace({"jitter": "full", "cap_s": 1}),
}
_SDK = "SDK defaults, 2026"
_FAILED, _DONE, _ATTEMPTS = "Calls that fail", "All calls are done after (s)", "Average attempts for each call"
_MOST_TRIES = 3 * MOST_REQUESTS


def answer(calls: int, reserved: int | None, duration_s: Duration, seed: int = 0) -> Answer:
    """Send `calls` at once under the SDKs' defaults and under each of `POLICIES`."""
    checks.whole(1, MOST_REQUESTS, calls=calls)
    checks.whole(0, 100_000, reserved=reserved or 0)
    attempts = int(min(_PATIENT.attempts, _MOST_TRIES // calls))
    retries = {_SDK: ll.Retry.sdk("standard-2026").replace({"timeout_s": None, "quota": None})}
    retries |= {name: retry.replace({"attempts": attempts}) for name, retry in POLICIES.items()}
    worker = ll.Function(
        duration_s=duration_s, timeout_s=LONG_TIMEOUT_S, reserved=reserved, traffic=ll.Burst(size=calls)
    )
    quota = max(ACCOUNT_CONCURRENCY, (reserved or 0) + UNRESERVED_FLOOR)
    spike = ll.Scenario(functions={"worker": worker}, account=ll.Account(concurrency=quota), horizon_s=1)
    replications = 5 if calls <= 1000 else 1
    runs = ll.sweep(
        lambda policy: spike.replace({"worker.trigger.retry": retries[policy]}),
        {"policy": list(retries)},
        replications=replications,
        seed=seed,
        jobs=1,
    ).set_index("policy")
    rows = pd.DataFrame(
        {
            _FAILED: runs.failed_share,
            _DONE: runs.finished_s.where(runs.succeeded == runs.requests),
            _ATTEMPTS: runs.receives / runs.requests,
        }
    )

    sentences = _sentences(rows, attempts) if runs.throttles.any() else ["No call is throttled, so none needs a retry."]
    if quota > ACCOUNT_CONCURRENCY:
        sentences.append(f"To reserve {reserved:,} you need an account quota of {quota:,}.")
    limit = quota if reserved is None else reserved
    figure = plot.show(
        plot.bars(rows[_ATTEMPTS], _ATTEMPTS, colour="throttled"),
        alt="A bar for each policy's mean number of tries.",
        caption=f"The attempts that each retry policy makes. Simulated, for {counted(calls, 'call')} sent at once from "
        f"separate clients, and a concurrency limit of {limit:,}.",
    )
    caption = (
        f"The SDK makes up to {retries[_SDK].attempts} attempts, and the other policies make up to {attempts:,}. "
        "A dash means that some calls never get through. "
        f"Each row comes from only {counted(replications, 'simulated run')}, so the times vary a little by chance."
    )
    return Answer(sentences, figure, [plot.table(rows, {_FAILED: percent}, caption=caption)], rows)


def _sentences(rows: pd.DataFrame, attempts: int) -> list[str]:
    lost, done = rows[_FAILED][_SDK], rows.dropna()
    verdict = f"With the SDK defaults, {f'{percent(lost)} of the calls fail' if lost else 'every call gets through'}."
    if done.empty:
        return [
            verdict,
            f"No policy gets all the calls through in {attempts:,} attempts, which is the most that this page "
            "simulates. Raise the limit, send fewer calls at once, or use a queue.",
        ]

    def told(policy: object) -> str:
        _, done_s, tries = done.loc[str(policy)]
        return f"“{policy}”. It takes {seconds(done_s)}, with {number(tries, 2)} attempts for each call"

    quickest, lightest = done[_DONE].idxmin(), done[_ATTEMPTS].idxmin()
    return [
        verdict,
        f"Of the policies that get every call through, the quickest is {told(quickest)}.",
        "" if lightest == quickest else f"Of the same policies, the one with the fewest attempts is {told(lightest)}.",
    ]
