"""Prints each answer that did not hold, and then the decision trial's table of book/reference/benchmarks.md."""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks.decisions.answers import Answer
from benchmarks.decisions.trial import FAMILIES, run_case

CASES = {"functions": 44, "misleading": 11, "applications": 23, "stacks": 100}

Case = tuple[str, int]  # its family and its seed


def table(answers: dict[tuple[str, str], list[Answer]]) -> str:
    """A row for each family of cases and question."""
    lines = [
        "| Cases | Question | Asked | Declined at first | Declined in the end | Wrong |",
        "|---|---|--:|--:|--:|--:|",
    ]
    everything = [answer for some in answers.values() for answer in some]
    for (family, question), some in [*answers.items(), (("All", ""), everything)]:
        at_first, in_the_end = sum(one.declined_at_first for one in some), sum(one.declined for one in some)
        wrong = sum(bool(one.faults) for one in some)
        lines.append(f"| {family.capitalize()} | {question} | {len(some)} | {at_first} | {in_the_end} | {wrong} |")
    return "\n".join(lines)


def answers_of(cases: list[Case], jobs: int, results: Path | None) -> Iterator[tuple[Case, list[Answer]]]:
    """Each case with its answers. Those that are in the file of `results` are not run again."""
    lines = results.read_text().splitlines() if results and results.exists() else []
    done = {(family, seed): [Answer(**one) for one in some] for family, seed, some in map(json.loads, lines)}
    yield from ((case, done[case]) for case in cases if case in done)
    left = [case for case in cases if case not in done]
    running = Parallel(jobs, return_as="generator")(delayed(run_case)(*case) for case in left)
    for case, answers in zip(left, running, strict=True):
        if results:
            with results.open("a") as file:
                print(json.dumps([*case, list(map(asdict, answers))], default=str), file=file)
        yield case, answers


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decisions", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--family", choices=FAMILIES, help="run only these cases")
    parser.add_argument("--cases", type=int, help=f"how many of each family; by default {CASES}")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--results", type=Path, help="a file that keeps each case's answers, so that a run can resume")
    arguments = parser.parse_args()
    cases = [
        (family, arguments.first + number)
        for family in ([arguments.family] if arguments.family else FAMILIES)
        for number in range(arguments.cases or CASES[family])
    ]
    answers = defaultdict(list)
    for (family, seed), result in answers_of(cases, arguments.jobs, arguments.results):
        for answer in result:
            answers[family, answer.question].append(answer)
            if answer.faults:
                print(family, seed, answer, flush=True)
    print(f"\n{table(answers)}")
    supplied = Counter(key for some in answers.values() for answer in some for key in answer.supplied)
    print("\nAsked for:", dict(supplied.most_common()))


if __name__ == "__main__":
    main()
