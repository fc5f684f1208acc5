"""The families of cases, and how one case is run."""

import tempfile
import traceback
import warnings
from pathlib import Path

import lambdalab as ll
from benchmarks.decisions.answers import Answer
from benchmarks.decisions.from_exports import function_case, misleading_case
from benchmarks.decisions.from_scenarios import application_case
from benchmarks.decisions.stacks.questions import stack_case

FAMILIES = {
    "functions": function_case,
    "misleading": misleading_case,
    "applications": application_case,
    "stacks": stack_case,
}


def run_case(family: str, seed: int, keep: Path | None = None) -> list[Answer]:
    """`keep` is a folder in which to leave the case's files, for a closer look."""
    answers: list[Answer] = []
    with warnings.catch_warnings(action="ignore", category=ll.SetupWarning), tempfile.TemporaryDirectory() as name:
        try:
            answers.extend(FAMILIES[family](seed, keep or Path(name)))
        except Exception:  # a crash is a wrong answer, and the trial goes on
            answers.append(Answer(f"seed {seed}", "crash", faults=[traceback.format_exc()]))
    return answers
