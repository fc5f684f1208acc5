"""Prints the figures of book/reference/benchmarks.md, then any missed targets. Run it on an idle computer."""

import argparse
import os
import platform
import time

from benchmarks import checking, collected_week, commands, lab, log_reading, simulating, sweeps

PARTS = {
    "peers": simulating.against_peers,
    "workloads": simulating.other_workloads,
    "applications": simulating.applications,
    "commands": commands.simulating,
    "advice": commands.advising,
    "stacks": commands.answering_for_stacks,
    "check": checking.measure,
    "sweeps": sweeps.measure,
    "logs": log_reading.measure,
    "week": collected_week.measure,
    "lab": lab.measure,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part alone; can be repeated")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    arguments = parser.parse_args()
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    misses = []
    for part in arguments.only or [part for part in PARTS if part != "lab"]:  # which needs the built book
        began_s = time.perf_counter()
        print(f"\n## {part}\n\n| Job | Measured | Beside it |\n|---|--:|---|")
        for figure in PARTS[part](arguments.scale):
            print(figure.row(), flush=True)
            misses.append(figure.miss())
        print(f"\nThat took {time.perf_counter() - began_s:.0f} s.")
    for miss in filter(None, misses):
        print(f"Missed: {miss}")
