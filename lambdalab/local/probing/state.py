"""`state`: a part of the answer that new environments all agree on, and that a used one always gets otherwise.

A clock or a random value cannot pass that test: it differs between new environments too, or agrees now and then in a
used one. A fair coin, the worst case, passes the ten trials about once in a million.
"""

from collections.abc import Collection, Iterator
from itertools import permutations
from typing import Any

from lambdalab.local.environment import Invocation
from lambdalab.local.probing.answers import Parts, Path, answer, contrasted, first_field, parts, shown
from lambdalab.local.probing.result import fault, shortened
from lambdalab.local.probing.runner import Runner, exhausted
from lambdalab.support.finding import Finding

TRIALS = 10  # so that a random answer seldom splits new environments from used ones by chance
_ALL_PAIRS = 4  # of so many given events, each is tried after each
History = tuple[int, ...]  # indices of the events that a new environment serves, in order
Answer = tuple[Invocation, Parts]


class Trials:
    """A record of histories of events, each run in a new environment. The given events come before the invented."""

    def __init__(
        self, runner: Runner, given: list[Any], invented: list[Any], warm: list[Invocation], ignore: Collection[str]
    ) -> None:
        self._runner, self.events, self.given, self._ignore = runner, [*given, *invented], len(given), ignore
        self._runs: list[tuple[History, list[Answer]]] = []
        self.remember(tuple(number % len(given) for number in range(len(warm))), warm)

    def remember(self, history: History, calls: list[Invocation]) -> list[Answer]:
        """A run counts up to its first reset or exhausted resource: those are other findings."""
        answers: list[Answer] = []
        roles: dict[str, str] = {}
        for call in calls:
            if _broke(call):
                break
            answers.append((call, parts(answer(call), roles | {call.request_id: "ThisRequestId"}, self._ignore)))
            roles[call.request_id] = "EarlierRequestId"
        self._runs.append((history[: len(answers)], answers))
        return answers

    def run(self, history: History, stall_s: float = 0) -> list[Answer]:
        calls = []
        checks, extra_s = ({"stall": stall_s}, stall_s + 1) if stall_s else ({}, 0)
        with self._runner.environment() as environment:
            for index in history:
                calls.append(self._runner.call(environment, self.events[index], checks, extra_s)[0])
                if _broke(calls[-1]):
                    break
        return self.remember(history, calls)

    def known(self, history: History) -> list[Answer]:
        """The answer at the end of this history, from each run that began with it."""
        return [answers[len(history) - 1] for ran, answers in self._runs if ran[: len(history)] == history]

    def age_s(self, history: History) -> float:
        """The longest that a run took to serve this history, after its init."""
        runs = [answers for ran, answers in self._runs if ran[: len(history)] == history]
        return max(run[len(history) - 1][0].end_s - run[0][0].end_s + run[0][0].duration_ms / 1000 for run in runs)

    def histories(self) -> list[History]:
        """Each start of a run that has a past, shortest first."""
        starts = {ran[:length] for ran, _ in self._runs for length in range(2, len(ran) + 1)}
        return sorted(starts, key=lambda history: (len(history), max(history), history))

    def suspects(self, history: History) -> list[Path]:
        new, used = ([found for _, found in self.known(past)] for past in (history[-1:], history))
        return [
            path
            for path in (new[0] | used[0] if new else ())
            if all(other.get(path) == new[0].get(path) for other in new)
            and all(other.get(path) != new[0].get(path) for other in used)
        ]


def _broke(call: Invocation) -> bool:
    return call.outcome not in ("success", "error") or exhausted(call) is not None or call.start_kind == "init_retried"


def state_findings(trials: Trials) -> Iterator[Finding]:
    """At most one."""
    events, given = trials.events, trials.given

    def confirmed(history: History) -> list[Path]:
        for count in range(2, TRIALS + 1):
            for past in (history[-1:], history):
                if not trials.suspects(history):
                    return []
                if len(trials.known(past)) < count and len(trials.run(past)) < len(past):
                    return []
        if trials.suspects(history):
            # Last of all, a new environment that is as old as the used ones, and slow: any clock has now moved.
            trials.run(history[-1:], stall_s=trials.age_s(history))
        return trials.suspects(history)

    def search() -> Iterator[Finding]:
        for history in trials.histories():
            if history[-1] >= given and any(call.error for call, _ in trials.known(history[-1:])):
                continue  # a made-up event that the handler rejects can be a cause, but its own answer proves nothing
            if paths := confirmed(history):
                new, used = trials.known(history[-1:])[0][0], trials.known(history)[0][0]
                yield _finding([events[index] for index in history], first_field(paths), new, used)
                return

    # Each other event before the first one, and after it. Without other events, the warm run has shown all there is.
    usable = [index for index in range(1, given) if trials.run((index, 0, index))]
    for pair in permutations(usable[: _ALL_PAIRS - 1], 2):
        trials.run(pair)
    if findings := list(search()):
        yield from findings
        return
    usable += [index for index in range(given, len(events)) if trials.run((index, 0))]
    for index in usable:
        trials.run((0, index))
    yield from search()


def _finding(history: list[Any], field: Path, new: Invocation, used: Invocation) -> Finding:
    past, (earlier, later) = history[:-1], contrasted(*history[-2:])
    name = ".".join(map(str, field))
    if all(event == history[-1] for event in past):
        before = "the same event " + ("once" if len(past) == 1 else f"{len(past)} times")
    else:
        before = earlier + (f" (the last of {len(past)} events)" if len(past) > 1 else "")
    values = [shortened(shown(answer(call), field)) for call in (new, used)]
    return fault(
        "state",
        "The answer to an event depends on what the environment served before.",
        f"For {later}, {f'`{shortened(name)}`' if name else 'the answer'} is {values[0]} in a new "
        f"environment, but {values[1]} in one that has served {before}."
        + " --json has the whole events."
        * any(text.startswith("...") or text.endswith("...") for text in (earlier, later)),
        "Create whatever belongs to one request inside the handler: look for a global, class attribute, default "
        "argument or file in /tmp that a request changes."
        + (f" If this field is meant to vary, pass --ignore {shortened(keys[-1])}." if (keys := _keys(field)) else ""),
        {"field": name, "events": history},
    )


def _keys(field: Path) -> list[str]:
    return [step for step in field if isinstance(step, str) and not step.startswith("error")]
