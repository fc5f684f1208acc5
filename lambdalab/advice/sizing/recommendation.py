"""What `recommend` gives back, and how it is shown."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
from pydantic_core import to_jsonable_python

from lambdalab.advice.wording import more_with_verbose
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.cost import ITEMS
from lambdalab.support.display import TextTable, as_html, as_text
from lambdalab.support.formats import IF_AS_BUSY, IF_IDLE, dollars, listed, number, percent, seconds

_MAIN_ROWS = ["Memory", "Provisioned", "Reserved", "p99 of successes", "Throttled", "Failed", "A month"]
FRONTIER_ROWS = 8
SAME_PRICE_SHARE = 0.97  # of the answer's price: a point above this was passed over for its speed, not for its margin
_OFFERS = {"snapstart": "if it runs on Java, SnapStart", "schedule": "provisioning on a schedule"}


class Provisioning(NamedTuple):
    """What provisioned concurrency costs and buys in a month. `extra_usd` is negative if it saves money."""

    provisioned: int
    busy_share: float
    extra_usd: float
    cold_starts_avoided: float
    usd_per_cold_start: float
    break_even_busy_share: float
    break_even_requests: float  # at the least, since uneven traffic spills over; infinite if it never does


class Alternative(NamedTuple):
    """A change that the simulation favours, but that rests on what a scenario does not say, such as the runtime."""

    name: str
    set: dict[str, Any]
    monthly_usd: float
    latency_p99_s: float
    description: str


@dataclass(frozen=True, repr=False, eq=False)
class Recommendation:
    """The cheapest settings that meet the targets, or why there are none.

    Attributes
    ----------
    function, p99_s, throttle_share, traffic, unknown
        The question, and the function's keys that are guesses. `p99_s` is None if it was to follow from today's p99,
        and there is none to hold.
    holds_p99
        Whether the targets follow from today's figures. `throttle_share` is then allowed on top of today's share.
    met
        Whether the targets can be met within the account's present concurrency limit.
    binding, reason
        The limit that binds, as a name and as a sentence. The reference manual lists the names.
    memory_mb, provisioned, reserved, account_concurrency, monthly_usd
        The answer. If only the account's limit is in the way, `met` is false and `account_concurrency` is the limit
        to ask for. If nothing would do, all are None. `reserved` is also None where no reservation is needed.
    month_range_usd
        If only part of a day is known: the answer's month with the rest idle, and at the same pace. Otherwise None.
    needs
        If unknowns stand in the way of a safe answer, the keys to supply. Another function's are dotted paths.
    set
        Every change, the trigger's too, as dotted paths for `Scenario.replace`. Empty if there is none.
    today_usd, saving_usd
        A month at today's settings, and how much less the answer costs; both at the traffic asked for.
    alternatives
        SnapStart, a schedule and arm64, where they would do better: each has `name`, `set`, `monthly_usd`,
        `latency_p99_s` and `description`.
    scenario
        The scenario with the answer and the traffic in it, opening warm; or None.
    summary
        Settings and results, on seeds that the search did not use: a row for `today` and one for `recommended`.
    bill
        US dollars a month, line by line, with a column for each of those rows.
    frontier
        Cost against p99, cheapest first, with no concurrency limit in the way.
    provisioning
        For each of those rows that has provisioned concurrency: what it costs and buys, and where it breaks even.
    notes
        What was left alone or taken for granted.
    basis
        The runs and prices behind the figures.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=2, traffic=ll.Poisson(rate_per_s=1))
    >>> advice = ll.recommend(ll.Scenario(functions={"api": api}), p99_s=1)
    >>> advice.met, advice.binding
    (False, 'duration')
    """

    function: str
    p99_s: float | None
    throttle_share: float
    traffic: float
    unknown: tuple[str, ...]
    holds_p99: bool = False
    met: bool = False
    binding: str = "unknown"
    reason: str = ""
    needs: tuple[str, ...] = ()
    memory_mb: int | None = None
    provisioned: int | None = None
    reserved: int | None = None
    account_concurrency: int | None = None
    monthly_usd: float | None = None
    month_range_usd: tuple[float, float] | None = None
    today_usd: float | None = None
    saving_usd: float | None = None
    set: dict[str, Any] = field(default_factory=dict)
    alternatives: tuple[Alternative, ...] = ()
    scenario: Scenario | None = None
    summary: pd.DataFrame = field(default_factory=pd.DataFrame)
    bill: pd.DataFrame = field(default_factory=pd.DataFrame)
    frontier: pd.DataFrame = field(default_factory=pd.DataFrame)
    provisioning: dict[str, Provisioning] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    basis: str = ""

    def to_dict(self) -> dict[str, Any]:
        """Everything but the scenario, as plain data for JSON. What is unknown or infinite is None."""
        fields: dict[str, Any] = {"headline": self.headline, "cheaper": self.cheaper and self.cheaper._asdict()}
        fields |= {name: value for name, value in vars(self).items() if name != "scenario"} | {
            "summary": self.summary.to_dict("index"),
            "bill": self.bill.to_dict(),
            "frontier": self.frontier.to_dict("records"),
            "alternatives": [one._asdict() for one in self.alternatives],
            "provisioning": {label: one._asdict() for label, one in self.provisioning.items()},
        }
        return to_jsonable_python(fields, inf_nan_mode="null")

    @property
    def headline(self) -> str:
        """The answer in a sentence."""
        offers: list[str] = []
        for one in sorted(self.alternatives, key=lambda one: one.monthly_usd):
            if one.name in _OFFERS:
                targets = "them" if offers else "the targets"
                offers.append(f"{_OFFERS[one.name]} would meet {targets} for {dollars(one.monthly_usd)}")
        return _headline(self) + (f" But {'; '.join(offers)}." if offers else "")

    @property
    def cheaper(self) -> Alternative | None:
        """The cheapest alternative that meets the targets another way, by SnapStart or a schedule."""
        offers = [one for one in self.alternatives if one.name in _OFFERS]
        return min(offers, key=lambda one: one.monthly_usd, default=None)

    def text(self, verbose: bool = False) -> str:
        """What `lambdalab recommend` prints. `verbose` adds the bill's lines, and what other targets would cost."""
        return as_text([self.headline, *_parts(self, verbose)])

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return as_html(_parts(self, verbose=True), self.headline)


def _parts(advice: Recommendation, verbose: bool) -> Iterator[str | TextTable]:
    yield advice.reason
    if advice.summary.empty:
        return
    yield _comparison(advice, verbose)
    yield from (one.description for one in advice.alternatives)
    yield from advice.notes
    if not verbose:
        yield from more_with_verbose(["the lines of the bill", "what other targets would cost"])
        return
    for label, one in advice.provisioning.items():
        yield _provisioning_text(label, one)
    if len(advice.frontier) > 1:
        yield "What other targets would cost:"
        yield _frontier_table(advice)
    yield advice.basis


def _headline(advice: Recommendation) -> str:
    if advice.p99_s is None:
        return f"{advice.function} could not be sized." + (
            f" Supply {', '.join(advice.needs)}." if advice.needs else ""
        )
    share = percent(advice.throttle_share)
    if advice.holds_p99:
        targets = f"a p99 of {seconds(advice.p99_s)} with a throttled share at most {share} above today's"
    else:
        targets = f"a p99 of {seconds(advice.p99_s)} with at most {share} of requests throttled"
    targets += "" if advice.traffic == 1 else f" at {number(advice.traffic)} times today's traffic"
    if advice.needs:
        return f"For {advice.function}, no setting is known to give {targets}. Supply {', '.join(advice.needs)}."
    if advice.monthly_usd is None:
        return f"For {advice.function}, no setting gives {targets}."
    counts = {"provisioned": advice.provisioned, "reserved": advice.reserved}
    parts = [f"{advice.memory_mb:,} MB of memory"]
    parts += [f"a {name} concurrency of {count:,}" for name, count in counts.items() if count]
    parts += [f"no {name} concurrency" for name in counts if not counts[name] and _had(advice, name)]
    for path, value in advice.set.items():
        if (key := path.removeprefix(f"{advice.function}.")).startswith(("trigger.", "snapstart")):
            name = key.removeprefix("trigger.")
            if isinstance(value, dict):
                parts.append("SnapStart")
            else:
                parts.append(f"no {name}" if value is None else f"a {name} of {_count(value)}")
    answer, price = listed(parts), f"{dollars(advice.monthly_usd)} a month"
    if advice.month_range_usd:
        idle, as_busy = dollars(advice.month_range_usd[0]), dollars(advice.monthly_usd)
        price = f"{idle} a month {IF_IDLE}, and {as_busy} {IF_AS_BUSY}"
    elif "traffic" in advice.unknown:
        price += f" {IF_IDLE}"
    elif abs(saving_usd := advice.saving_usd or 0) >= max(0.01 * advice.monthly_usd, 0.01):
        price += f", {'down' if saving_usd > 0 else 'up'} from {dollars(advice.today_usd or 0)} with today's settings"
    gives = f"That meets the target: {targets}. It costs {price}."
    if not advice.met:
        limit = f"an account concurrency limit of {advice.account_concurrency:,}"
        return f"Ask AWS for {limit}. Then for {advice.function}, use {answer}. {gives}"
    settings = advice.summary[["memory_mb", "provisioned", "reserved"]]
    keep = all(value is None and path.endswith(".reserved") for path, value in advice.set.items())
    keep = keep and settings.duplicated().any()
    return f"For {advice.function}, {'keep' if keep else 'use'} {answer}. {gives}"


def _had(advice: Recommendation, concurrency: str) -> bool:
    """Whether the function has "provisioned" or "reserved" concurrency today."""
    return bool(advice.summary[concurrency].fillna(0).get("today", 0))


def _count(value: Any) -> str:
    return "none" if pd.isna(value) else f"{value:,.0f}"


def _comparison(advice: Recommendation, verbose: bool) -> TextTable:
    def ranged(row: dict[Any, Any], column: str, spell: Callable[[float], str]) -> str:
        low, high = row[f"{column}_low"], row[f"{column}_high"]
        wide = verbose and high - low > 0.02 * row[column] and spell(low) != spell(high)
        return spell(row[column]) + (f" ({spell(low)} to {spell(high)})" if wide else "")

    columns = {}
    for label, row in advice.summary.to_dict("index").items():
        heading = "today's settings" if label == "today" else label
        guessed = label == "today" and "reserved" in advice.unknown
        columns[heading] = {
            "Memory": f"{row['memory_mb']:,} MB",
            "Provisioned": _count(row["provisioned"] or None),
            "Reserved": "unknown" if guessed else _count(row["reserved"]),
            "Account limit": _count(row["account_concurrency"]),
            "Peak concurrency": _count(row["peak_concurrency"]),
            "p99 of successes": ranged(row, "latency_p99_s", seconds),
            "Throttled": ranged(row, "throttle_share", percent),
            "Failed": percent(row["failed_share"]),
            "Cold starts": percent(row["cold_share"]),
            "A month": ranged(row, "monthly_usd", dollars),
            **{
                f"- {ITEMS[str(item)].label}": f"${usd:,.2f}"
                for item, usd in advice.bill[str(label)].drop("total").items()
            },
        }
    cells = pd.DataFrame(columns)
    cells = cells if verbose else cells.loc[_MAIN_ROWS]
    return TextTable([["", *cells.columns], *cells.itertuples()])


def _provisioning_text(label: str, one: Provisioning) -> str:
    whose = "Today's" if label == "today" else "The recommended"
    words = f"{whose} {one.provisioned:,} provisioned: busy {percent(one.busy_share)} of the time, "
    if one.extra_usd <= 0:
        return words + f"which saves {dollars(-one.extra_usd)} a month against running on demand."
    words += f"for {dollars(one.extra_usd)} a month more than on demand. "
    if one.cold_starts_avoided > 0:
        avoided = number(one.cold_starts_avoided)
        words += f"That avoids {avoided} cold starts, at {dollars(one.usd_per_cold_start)} each. "
    else:
        words += "That avoids no cold start. "
    if one.break_even_requests == math.inf:
        return words + "With calls this short, or at these prices, it never pays for itself."
    return words + (
        f"It pays for itself when {percent(one.break_even_busy_share)} busy, which takes at least "
        f"{number(float(f'{one.break_even_requests:.2g}'))} requests a month."
    )


def _frontier_table(advice: Recommendation) -> TextTable:
    frontier = advice.frontier
    spaced = {round(step * (len(frontier) - 1) / (FRONTIER_ROWS - 1)) for step in range(FRONTIER_ROWS)}
    rows = frontier[frontier.index.isin(spaced) | frontier["recommended"]].reset_index()
    cheaper = rows["monthly_usd"] < SAME_PRICE_SHARE * (advice.monthly_usd or 0)
    unsure = cheaper & (rows["latency_p99_s"] <= (advice.p99_s or 0)) & (advice.binding == "p99")
    marks = rows["recommended"].map({True: "recommended", False: ""}).mask(unsure, "too little margin")
    cells = (
        [seconds(row.latency_p99_s), dollars(row.monthly_usd), f"{row.memory_mb:,} MB", f"{row.provisioned:,}", mark]
        for row, mark in zip(rows.to_records(index=False), marks, strict=True)
    )
    return TextTable([["p99", "A month", "Memory", "Provisioned", ""], *cells], left=(4,))
