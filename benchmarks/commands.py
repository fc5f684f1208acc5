"""Whole commands in new processes: start-up, memory, advice, and a million logged invocations."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import lambdalab as ll
from benchmarks import peers, workloads
from benchmarks.figures import Figure
from benchmarks.stacks import stack
from lambdalab.logs import write_log

LAMBDALAB = str(Path(sys.executable).with_name("lambdalab"))
FIRST_RELEASE = "cb3f4f6"
STACK_SEED = 11  # of stacks that nothing was tuned to

# A process inherits its parent's peak memory, so a small one starts the command and reads its use.
_MEASURE = """
import resource, subprocess, sys, time
began_s = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - began_s, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


class Use(NamedTuple):
    wall_s: float
    peak_mb: float


def _run(*arguments: object, **environment: str) -> Use:
    command = [sys.executable, "-c", _MEASURE, LAMBDALAB, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Use(*map(float, done.stdout.split()))


def _median(rounds: int, *arguments: object) -> Use:
    return Use(*map(statistics.median, zip(*(_run(*arguments) for _ in range(rounds)), strict=True)))


def _saved(scenario: ll.Scenario, folder: str) -> Path:
    ll.save_scenario(scenario, path := Path(folder, f"{time.monotonic_ns()}.toml"))
    return path


def simulating(scale: float) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:

        def on_l(requests: float) -> Path:
            return _saved(workloads.like_the_peers(peers.WORKLOADS["L"], requests / 2_000), folder)

        small = on_l(10_000)
        yield Figure("`lambdalab --help`", _median(5, "--help").wall_s, " s", most=0.3)
        yield Figure("A small `lambdalab simulate`", _median(3, "simulate", small).wall_s, " s", most=1.5)
        first = _run("simulate", small, NUMBA_CACHE_DIR=str(Path(folder, "cache")))
        yield Figure("The first ever, which compiles", first.wall_s, " s", most=20)

        tenth, whole = (_median(3, "simulate", on_l(n * scale)) for n in (1e7, 1e8))
        job = f"{100 * scale:g} million requests"
        yield Figure(job, whole.wall_s, " s", most=11 * tenth.wall_s, detail=f"a tenth: {tenth.wall_s:.2f} s")
        yield Figure(f"{job}, peak memory", whole.peak_mb, " MB", most=500, detail=f"a tenth: {tenth.peak_mb:.0f} MB")
        queue = _run("simulate", _saved(workloads.backlog(int(1e7 * scale)), folder))
        yield Figure(f"A backlog of {10 * scale:g} million messages", queue.peak_mb, " MB", most=1_000)


def _day(requests: float) -> ll.Scenario:
    api = ll.Function(
        duration_s=ll.LogNormal(median=0.1, p99=0.6),
        init_s=ll.LogNormal(median=1, p99=2),
        memory_mb=1_024,
        memory_used_mb=300,
        error_rate=0.001,
        traffic=ll.Daily(rate_per_s=requests / 86_400, clump_size=3, clump_spread_s=0.2),
    )
    return ll.Scenario(functions={"api": api}, horizon_s=86_400)


def advising(scale: float) -> Iterator[Figure]:
    targets = ("--p99", 0.7, "--throttles", 0.001, "--cpu-share", 0.5)
    with tempfile.TemporaryDirectory() as folder:
        yield Figure(
            "`headroom` on the example shop", _median(3, "headroom", ll.example("shop.toml")).wall_s, " s", most=3
        )
        advice = _median(3, "recommend", _saved(_day(1e7 * scale), folder), *targets)
        yield Figure(f"`recommend` on a day of {10 * scale:g} million requests", advice.wall_s, " s", most=10)

        log, fitted = Path(folder, "api.log"), Path(folder, "fitted.toml")
        write_log(ll.simulate(_day(1e6 * scale), record=True).invocations(), log)
        job, detail = f"on {scale:g} million invocations", f"a log of {log.stat().st_size / 1e6:.0f} MB"
        report = _median(3, "report", log, "-o", Path(folder, "report.html"))
        yield Figure(f"`report` {job}", report.wall_s, " s", most=10, detail=detail)
        yield Figure(f"`fit` {job}", _run("fit", log, "--trigger", "sync", "-o", fitted).wall_s, " s", most=10)
        yield Figure("`recommend` on what `fit` wrote", _run("recommend", fitted, *targets).wall_s, " s", most=10)


def answering_for_stacks(scale: float) -> Iterator[Figure]:
    """The answers for one application of 30 functions, beside the first release's and those for 300 functions."""
    jobs = {
        "`headroom`": (["headroom"], 5),
        "`report` with its plan, at 12 times the traffic": (["report", "--traffic", 12], 10),
        "`recommend` for every function": (["recommend"], 20),
    }
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", FIRST_RELEASE, "lambdalab"], capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        small, large = (
            _saved(stack(count, STACK_SEED, is_one_application=True).replace(horizon_s=900), folder)
            for count in (30, max(int(300 * scale), 30))
        )
        for environment in ({}, {"PYTHONPATH": folder}):  # each compiles its engine
            _run("simulate", small, **environment)
        for job, ((command, *options), most_s) in jobs.items():
            wall_s, detail = _run(command, small, *options).wall_s, ""
            if command != "recommend":  # which took one function at a time
                first_s = _run(command, small, *options, PYTHONPATH=folder).wall_s
                detail = f"{first_s / wall_s:.1f} times as fast as version 0.1.0, which takes {first_s:.0f} s"
            yield Figure(f"{job}, 30 functions", wall_s, " s", most=most_s, detail=detail)
            large_s = _run(command, large, *options).wall_s
            detail = f"{large_s:.0f} s"
            yield Figure(f"The same for {300 * scale:g} functions", large_s / wall_s, "×", most=12, detail=detail)
