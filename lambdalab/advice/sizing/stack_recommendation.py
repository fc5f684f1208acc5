"""What `recommend` gives back for a whole stack, and how it is shown."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from pydantic_core import to_jsonable_python

from lambdalab.advice.sizing.recommendation import Recommendation
from lambdalab.model.scenario import Scenario
from lambdalab.support.display import TextTable, as_html, as_text
from lambdalab.support.formats import counted, dollars, number, percent, seconds, some_of

SAVING_COLUMNS = ["name", "changes", "saving_usd", "today_p99_s", "latency_p99_s", "caution"]
MOST_TRIALS = 5  # that are shown one by one
MOST_NAMES = 8  # in one sentence
_HOW_TO_FIND = {
    "cpu_share": "To find a function's cpu_share, run AWS Lambda Power Tuning on it, over those sizes. Give the result "
    "to `lambdalab fit --cpu-share`.",
    "memory_used_mb": "A function's memory_used_mb is the greatest Max Memory Used in its log.",
}


class MemoryTrial(NamedTuple):
    """A function that may have too much memory. `most_saved_usd` is for a month at `least_mb`, were it no slower."""

    function: str
    memory_mb: int
    least_mb: int
    most_saved_usd: float
    needs: tuple[str, ...]


class FurtherSaving(NamedTuple):
    """A kind of change that only the code's owner can judge, and what it would save in a month beyond the plan."""

    name: str
    description: str
    saving_usd: float
    functions: dict[str, float]  # each one's part of the saving


@dataclass(frozen=True, repr=False, eq=False)
class StackRecommendation:
    """The cheapest settings for every function, table and workflow of a scenario.

    Attributes
    ----------
    p99_s, traffic
        The question. With no `p99_s`, each function's p99 is held within 5% of today's.
    functions
        Each function's own `Recommendation`. It is sized with the changes to the dearer functions already made.
    met
        Whether every function could be sized, and all meet their targets together within today's shared limits.
    set
        The whole plan, as dotted paths for `Scenario.replace`.
    today_usd, monthly_usd, saving_usd
        A month without the plan, a month with it, and the difference. The first two are None if a part of the
        scenario cannot be run.
    savings
        A row for each function, table or workflow that changes, the greatest saving first.
    memory_trials
        The functions whose memory is left alone until more is known, with the most that each could save.
    further
        What arm64, less logging, a schedule, SnapStart, or Express with idempotent writes would save. The plan has
        none of them.
    notes
        What was left alone or taken for granted.
    basis
        The runs and prices behind the figures.
    scenario
        The scenario with the plan and the traffic in it.

    Examples
    --------
    >>> import lambdalab as ll
    >>> traffic = ll.Poisson(rate_per_s=1)
    >>> waits = ll.Function(memory_mb=2048, duration_s=1, cpu_share=0, memory_used_mb=200, traffic=traffic)
    >>> ll.recommend(ll.Scenario(functions={"api": waits})).set
    {'api.memory_mb': 256}
    """

    p99_s: float | None
    traffic: float
    functions: dict[str, Recommendation]
    met: bool
    set: dict[str, Any]
    today_usd: float | None
    monthly_usd: float | None
    saving_usd: float
    savings: pd.DataFrame
    memory_trials: tuple[MemoryTrial, ...]
    further: tuple[FurtherSaving, ...]
    notes: tuple[str, ...]
    basis: str
    scenario: Scenario

    @property
    def needs(self) -> tuple[str, ...]:
        """The unknowns that keep some function from being sized, as dotted paths."""
        paths = (
            f"{name}.{key}" if key in self.scenario.functions[name].unknown else key
            for name, advice in self.functions.items()
            for key in advice.needs
        )
        return tuple(dict.fromkeys(paths))

    @property
    def headline(self) -> str:
        """The answer in a sentence or two."""
        unmet = [name for name, advice in self.functions.items() if not advice.met]
        target = "within 5% of what it is today" if self.p99_s is None else f"within {seconds(self.p99_s)}"
        target += "" if self.traffic == 1 else f", at {number(self.traffic)} times today's traffic"
        left = f"{len(unmet):,} of {counted(len(self.functions), 'function')} could not be sized." if unmet else ""
        supply = f" The answer depends on {some_of(self.needs, MOST_NAMES)}." if self.needs else ""
        left += supply
        if len(unmet) == len(self.functions) and not self.set:
            whom = unmet[0] if len(unmet) == 1 else f"the {len(unmet):,} functions"
            return f"There is no plan, because {whom} could not be sized.{supply}"
        whose = "each sized function's p99 latency" if unmet else "each function's p99 latency"
        if not self.set:
            price = "" if self.today_usd is None else f" A month costs {dollars(self.today_usd)}."
            nothing = f"nothing cheaper is known to keep {whose} {target}.{price}"
            return f"{left} So far, {nothing}".strip() if left else f"Keep today's settings: {nothing}"
        amount = f"{'saves' if self.saving_usd >= 0 else 'adds'} {dollars(abs(self.saving_usd))} a month"
        if self.today_usd and self.monthly_usd is not None:
            share = percent(abs(self.saving_usd) / self.today_usd)
            amount += f" ({share}), from {dollars(self.today_usd)} to {dollars(self.monthly_usd)}"
        return f"The plan {amount}. It keeps {whose} {target}. {left}".strip()

    def to_dict(self) -> dict[str, Any]:
        """Everything but the scenario, as plain data for JSON. What is unknown is None."""
        fields: dict[str, Any] = {"headline": self.headline, "needs": self.needs}
        fields |= {name: value for name, value in vars(self).items() if name != "scenario"} | {
            "functions": {name: advice.to_dict() for name, advice in self.functions.items()},
            "savings": self.savings.reset_index().to_dict("records"),
            "memory_trials": [one._asdict() for one in self.memory_trials],
            "further": [one._asdict() for one in self.further],
        }
        return to_jsonable_python(fields, inf_nan_mode="null")

    def text(self, verbose: bool = False) -> str:
        """What `lambdalab recommend` prints. `verbose` adds the runs and prices behind the figures."""
        parts = [self.headline, *self._parts()]
        return as_text([*parts, self.basis] if verbose else parts)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return as_html([*self._parts(), self.basis], self.headline)

    def _parts(self) -> Iterator[str | TextTable]:
        if len(self.savings):
            yield _savings_table(self.savings)
            yield from _by_text(self.savings["caution"].items())
        yield from _by_text((name, advice.reason) for name, advice in self.functions.items() if not advice.met)
        # Sized alone, such a function might well be cheaper, so it would otherwise seem to be overlooked.
        kept = (one for one in self.functions.values() if one.met and not one.set and one.binding == "others")
        yield from _by_text(
            (one.function, f"Keep its settings, because a change would hurt other functions. {one.reason}")
            for one in kept
        )
        if self.memory_trials:
            yield from _trial_parts(self.memory_trials)
        if self.further:
            yield "These would save more. They are not in the plan, because only you can judge them:"
        for one in self.further:
            saved = dollars(one.saving_usd)
            yield f"- {one.description}. That saves {saved} a month, of which {_dearest(one)} saves the most."
        yield from self.notes


def _savings_table(savings: pd.DataFrame) -> TextTable:
    def signed(usd: float) -> str:
        return dollars(usd) if usd >= 0 else f"-{dollars(-usd)}"

    rows = [
        [
            str(name),
            row["changes"],
            signed(row["saving_usd"]),
            *("" if pd.isna(row[column]) else seconds(row[column]) for column in ("today_p99_s", "latency_p99_s")),
        ]
        for name, row in savings.to_dict("index").items()
    ]
    total = ["Total", "", signed(savings["saving_usd"].sum()), "", ""]
    return TextTable([["", "Change", "Saves a month", "p99 today", "p99 after"], *rows, total], left=(0, 1))


def _trial_parts(trials: tuple[MemoryTrial, ...]) -> Iterator[str | TextTable]:
    yield (
        f"Less memory might save up to {dollars(sum(one.most_saved_usd for one in trials))} a month more, in "
        f"{counted(len(trials), 'function')}. It is not in the plan, because less memory also means less CPU, and it "
        "is not known how much slower that would be."
    )
    rows = (
        [
            one.function,
            f"{one.memory_mb:,} MB",
            f"{one.least_mb:,} MB",
            dollars(one.most_saved_usd),
            ", ".join(one.needs),
        ]
        for one in trials[:MOST_TRIALS]
    )
    yield TextTable([["", "Today", "Try down to", "Saves at most", "Needs"], *rows], left=(0, 4))
    needed = {key for one in trials[:MOST_TRIALS] for key in one.needs}
    if ways := [way for key, way in _HOW_TO_FIND.items() if key in needed]:
        yield " ".join(ways)


def _dearest(saving: FurtherSaving) -> str:
    return max(saving.functions, key=lambda name: saving.functions[name])


def _by_text(texts: Iterable[tuple[Any, str]]) -> list[str]:
    """Each text once, after the names that it is said of."""
    names: dict[str, list[str]] = {}
    for name, text in texts:
        names.setdefault(text, []).append(name)
    return [f"{some_of(own, MOST_NAMES)}: {text}" for text, own in names.items() if text]
