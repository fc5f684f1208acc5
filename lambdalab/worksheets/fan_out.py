"""Four ways to process many files, compared on time, cost and failures."""

import math
from typing import Any

import pandas as pd

import lambdalab as ll
from lambdalab import plot
from lambdalab.advice.remedies import visibility_for
from lambdalab.aws import limits
from lambdalab.support import checks
from lambdalab.support.formats import counted, dollars, seconds
from lambdalab.worksheets.answers import LONG_TIMEOUT_S, Answer, Duration, mean_duration_s

POOL, QUEUE, INLINE, DISTRIBUTED = DESIGNS = ("Thread pool", "Queue", "Inline Map", "Distributed Map")
TRIES = 3  # for each file, in every design

_MOST_FILES = 200_000
_MEMORY_MB, _INIT_S = 512, 0.5
_TIMEOUT_MULTIPLE = 20  # a function's timeout, over a file's mean time
_WHY_IT_STOPS = {
    "States.Runtime": "History limit reached",
    "States.TaskFailed": "Stopped by a bad file",
    "Sandbox.Timedout": "Stopped by a timeout",
    "Lambda.TooManyRequestsException": "Stopped by a throttle",
}


def design(name: str, files: int, file_s: Duration, failure_rate: float, at_once: int) -> ll.Scenario:
    """One job, in which the function "worker" tries each file up to three times, and `at_once` files at a time."""
    one_file = ll.Step(latency_s=file_s, failure_rate=failure_rate)
    timeout_s = min(max(math.ceil(_TIMEOUT_MULTIPLE * mean_duration_s(file_s)), 3), LONG_TIMEOUT_S)
    worker: dict[str, Any] = {"memory_mb": _MEMORY_MB, "init_s": _INIT_S, "timeout_s": timeout_s, "steps": [one_file]}
    workflows = {}
    if name == POOL:
        threads = min(at_once, limits.MAX_THREADS)
        every_file = one_file.replace(count=files, parallel=threads, retry=ll.Retry(attempts=TRIES))
        worker |= {"steps": [every_file], "timeout_s": LONG_TIMEOUT_S, "traffic": ll.Burst(size=1)}
    elif name == QUEUE:
        lowest, highest = limits.SQS_MAXIMUM_CONCURRENCY
        queue = ll.SQS(
            batch_size=1,
            maximum_concurrency=min(max(at_once, lowest), highest),
            partial_responses=True,
            max_receive_count=TRIES,
            visibility_timeout_s=visibility_for(timeout_s, window_s=0),
            retention_s=limits.SQS_MAX_RETENTION_S,
        )
        worker |= {"trigger": queue, "traffic": ll.Burst(size=files)}
    else:
        definition = _map_over_files(at_once, distributed=name == DISTRIBUTED, express=timeout_s < limits.EXPRESS_RUN_S)
        workflows["job"] = ll.Workflow(definition=definition, items={"EachFile": files}, traffic=ll.Burst(size=1))
    drain_s = limits.SQS_MAX_RETENTION_S
    return ll.Scenario(functions={"worker": ll.Function(**worker)}, workflows=workflows, horizon_s=1, drain_s=drain_s)


def _map_over_files(at_once: int, distributed: bool, express: bool) -> dict[str, Any]:
    retry = {"ErrorEquals": ["States.ALL"], "MaxAttempts": TRIES - 1}
    process = {"Type": "Task", "Resource": "worker", "Retry": [retry], "End": True}
    processor: dict[str, Any] = {"StartAt": "Process", "States": {"Process": process}}
    each_file = {"Type": "Map", "MaxConcurrency": at_once, "ItemProcessor": processor, "End": True}
    if distributed:
        processor["ProcessorConfig"] = {"Mode": "DISTRIBUTED", "ExecutionType": "EXPRESS" if express else "STANDARD"}
        each_file["ToleratedFailurePercentage"] = 100  # so that it goes on past failed files, as a queue does
    return {"StartAt": "EachFile", "States": {"EachFile": each_file}}


def outcome(result: ll.Result, files: int) -> dict[str, Any]:
    """A job's time, its cost, the files that must be done again, and whether it stopped before trying them all."""
    worker, job = result.totals()["worker"], result.workflow_totals().get("job")
    if job:
        stopped = job["succeeded"] == 0
        left = files - worker["succeeded"] if stopped else job["failed_children"]
    elif isinstance(result.scenario.functions["worker"].trigger, ll.SQS):
        stopped, left = worker["expired"] + worker["unfinished"] > 0, files - worker["succeeded"]
    else:  # a handler that fails leaves no record of how far it got
        stopped, left = worker["succeeded"] == 0, files * worker["failed"]
    cost_usd = sum(sum(items.values()) for items in result.charges().values())
    return {"time_s": worker["finished_s"], "cost_usd": cost_usd, "files_left": left, "stopped": stopped}


def ending(result: ll.Result, files: int) -> str:
    """How a job ended, in a few words."""
    job, worker = outcome(result, files), result.totals()["worker"]
    if not job["stopped"]:
        return "Every file attempted" if job["files_left"] else "All files done"
    if result.scenario.workflows:
        return _WHY_IT_STOPS.get(next(iter(result.workflow_errors()["job"]), ""), "Out of time")
    has_raised = worker["requests"] == worker["errors"] == 1 and not worker["timeouts"]
    return "Stopped by a bad file" if has_raised else "Out of time"


def table(rows: pd.DataFrame, caption: str = "") -> Any:
    """The outcomes and endings of some jobs."""
    columns = {"ending": "Result", "time_s": "Time", "cost_usd": "Cost", "files_left": "Files not done"}
    formats = {"time_s": "{:,.0f} s", "cost_usd": dollars, "files_left": "{:,.0f}"}
    return plot.table(rows.rename_axis("Design"), formats, columns=columns, caption=caption)  # type: ignore[arg-type]


def compare(files: int, file_s: Duration, failure_rate: float, at_once: int, seed: int = 0) -> pd.DataFrame:
    """One run of each design: its `outcome` and its `ending`."""

    def run(name: str, seed: int) -> dict[str, Any]:
        result = ll.simulate(design(name, files, file_s, failure_rate, at_once), seed, progress=False)
        return outcome(result, files) | {"ending": ending(result, files)}

    return ll.sweep(run, {"name": DESIGNS}, seed=seed, jobs=1, raw=True).set_index("name")


def answer(files: int, file_s: Duration, failure_rate: float, at_once: int, seed: int = 0) -> Answer:
    """The fastest and the cheapest of the designs that get through a job."""
    checks.whole(1, files=files)
    checks.whole(1, limits.ACCOUNT_CONCURRENCY, at_once=at_once)
    checks.chance(failure_rate=failure_rate)
    size = int(min(files, _MOST_FILES))
    rows = compare(size, file_s, failure_rate, int(at_once), seed)
    through = rows[~rows.stopped & (rows.files_left < size)]
    if (rows.files_left == size).all():
        sentences = [f"No design gets any of {counted(size, 'file')} done."]
    elif through.empty:
        sentences = [f"No design gets through {counted(size, 'file')}. Process more at once, or split the job."]
    else:
        fastest, cheapest = through.loc[through.time_s.idxmin()], through.loc[through.cost_usd.idxmin()]
        sentences = [
            f"For {counted(size, 'file')}, the {_in_a_sentence(fastest.name)} is the fastest design that finishes.",
            f"It takes {seconds(fastest.time_s)} and costs {dollars(fastest.cost_usd)}.",
            "It is the cheapest too."
            if cheapest.name == fastest.name
            else f"The {_in_a_sentence(cheapest.name)} is the cheapest: it costs {dollars(cheapest.cost_usd)} and "
            f"takes {seconds(cheapest.time_s)}.",
        ]
    sentences += [
        f"The {_in_a_sentence(name)} does not finish ({why.lower()})."
        for name, why in rows.ending[rows.stopped].items()
    ]
    if through.files_left.any():
        sentences.append(f"Up to {counted(through.files_left.max(), 'file')} failed on all {TRIES} attempts.")
    if POOL in through.index:
        sentences.append(
            "The thread pool's time assumes that the work on a file is nearly all waiting. "
            "In a thread pool, one bad file also fails the whole job."
        )
    if size < files:
        sentences.append(f"Only {size:,} of your {files:,.0f} files were simulated.")
    times_s = rows.time_s.rename(lambda name: f"{name}\n(does not finish)" if rows.stopped[name] else name)
    figure = plot.show(
        plot.bars(times_s, "Time until the job ends (s)", colour="simulated"),
        alt="A bar for each design, with the time until its job ends.",
        caption=f"One simulated run of each design, with up to {counted(at_once, 'file')} at once. The function has "
        f"{_MEMORY_MB} MB of memory.",
    )
    return Answer(sentences, figure, [table(rows)], rows)


def _in_a_sentence(name: object) -> str:
    return str(name).lower().replace("map", "Map")
