"""Simulated against observed: to choose a function's traffic, and to show how close the fitted scenario comes."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from lambdalab.fitting.logged_traffic import Candidate
from lambdalab.fitting.window import Window
from lambdalab.model.replay import Times
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import Traffic
from lambdalab.simulation.simulate import simulate_variant
from lambdalab.support import checks
from lambdalab.support.display import TextTable, as_text
from lambdalab.support.formats import counted, listed, number, printable, seconds
from lambdalab.support.progress import progress

BUDGET, MAX_REPLICATIONS = 2_000_000, 40  # for each kind of arrivals: as many runs as give this many requests
CHOICE_BUDGET, CHOICE_REPLICATIONS = 300_000, (2, 10)  # the same, when choosing the traffic
MAX_COMPARED = 5_000_000  # requests; in more, so many run at once that clumps add little
RUN_COST = 10_000  # setting a run up takes as long as this many requests
MISS_SHARE, MISS_Z = 0.25, 3.0  # a figure misses if it is out by this share, and by so many standard deviations
CLOSE_SHARE = 0.1  # traffic that takes the place of the simplest must come this close
BURSTINESS = ("invocations", "throttles", "cold_starts", "peak_concurrency")  # the figures that show it


class Backtest(NamedTuple):
    """Over the `window`, a function's `recorded` or its `fitted` traffic should give the `logged` figures."""

    window: Window
    recorded: Traffic | np.ndarray  # or the times of the arrivals
    fitted: Traffic
    logged: dict[str, float]


def simulated_figures(
    scenario: Scenario, name: str, traffic: Traffic | np.ndarray, window: Window, seeds: Iterable[int]
) -> pd.DataFrame:
    """A row for each run of one of the scenario's functions, alone and with this traffic."""
    traffic = Times(at_s=traffic) if isinstance(traffic, np.ndarray) else traffic
    alone = Scenario(
        functions={name: scenario.functions[name].replace({"traffic": traffic})},
        horizon_s=window.span_s,
        start_hour_utc=window.start_hour_utc,
        account=scenario.account,
        platform=scenario.platform,
    )
    rows = []
    for seed in seeds:
        result = simulate_variant(alone, seed, period_s=alone.horizon_s + alone.drain_s)
        totals, running_s = result.totals()[name], result.tallies[name].periods["duration_s"].sum()
        first_invocations = totals["cold_starts"] + totals["preinitialised"]
        mean_duration_s = running_s / totals["invocations"] if totals["invocations"] else np.nan
        rows.append(totals | {"first_invocations": first_invocations, "mean_duration_s": mean_duration_s})
    return pd.DataFrame(rows)


def closest_traffic(
    scenario: Scenario, candidates: Iterable[Candidate], window: Window, wanted: Mapping[str, float] | np.ndarray
) -> Candidate:
    """The simplest of the candidates under which the scenario's one function gives the `wanted` figures.

    In place of figures, `wanted` may be the arrivals, whose replay gives them. If all miss, the closest is chosen.
    """
    (name,), candidates = scenario.functions, iter(candidates)
    best = next(candidates)
    if (requests := best[0].expected_requests(window.span_s)) > MAX_COMPARED:
        return best
    seeds = range(int(np.clip(CHOICE_BUDGET // (requests + RUN_COST), *CHOICE_REPLICATIONS)))

    def runs(traffic: Traffic | np.ndarray) -> pd.DataFrame:
        return simulated_figures(scenario, name, traffic, window, seeds)[list(BURSTINESS)]

    target = runs(wanted).mean() if isinstance(wanted, np.ndarray) else pd.Series(wanted).reindex(BURSTINESS)

    def error(figures: pd.DataFrame) -> float:
        """The largest error, as a share of its figure or of 10."""
        return float(((figures.mean() - target).abs() / target.clip(lower=1 / CLOSE_SHARE)).max())

    figures = runs(best[0])
    # A few runs may agree by chance, and traffic that is wild in the wrong way must not be excused by it.
    scatter = figures.std().clip(np.sqrt(target) / 3, np.sqrt(target)).clip(lower=0.5)
    if not ((figures.mean() - target).abs() > np.maximum(MISS_SHARE * target, MISS_Z * scatter)).any():
        return best
    least = error(figures) / 2  # another must do clearly better
    for candidate in candidates:
        if (found := error(runs(candidate[0]))) < least:
            least, best = found, candidate
        if found <= CLOSE_SHARE:
            break
    return best


def backtest(scenario: Scenario, tests: Mapping[str, Backtest], replications: int | None, seed: int) -> pd.DataFrame:
    """Simulated against logged figures. Each function runs alone, for as long as it was watched."""
    if replications is None:
        work = sum(test.logged.get("invocations", 0) + RUN_COST for test in tests.values())
        replications = int(np.clip(BUDGET // max(work, 1), 1, MAX_REPLICATIONS))
    checks.whole(1, replications=replications)
    tables, seeds = {}, range(seed, seed + int(replications))
    with progress(len(tests), "Backtesting", "function") as bar:
        for name, test in tests.items():
            tables[name] = pd.DataFrame({"logged": test.logged}, dtype=float)
            for label, traffic in (("replayed", test.recorded), ("fitted", test.fitted)):
                figures = simulated_figures(scenario, name, traffic, test.window, seeds)
                tables[name][label] = figures[list(test.logged)].astype(float).mean()
            bar.update()
    nothing = {"": pd.DataFrame(columns=["logged", "replayed", "fitted"], dtype=float)}
    table = pd.concat(tables or nothing, names=["function", "quantity"])
    for label in ("replayed", "fitted"):
        table[f"{label}_error"] = error_share(table[label], table["logged"])
    return table.round(4)


def error_share(simulated: pd.Series, logged: pd.Series) -> pd.Series:
    """The error as a share of what was logged. NaN if only the simulation has any."""
    return (simulated / logged.where(logged > 0) - 1).mask(simulated == logged, 0)


def backtest_text(table: pd.DataFrame) -> str:
    """For a terminal: the figures that are out by more than a quarter and, if they are counts, by more than chance."""
    if table.empty:
        return "It could not be tested against the exports, since none tells a function's sources apart."
    quantities = table.index.get_level_values("quantity")
    chance = MISS_Z * np.sqrt(table[["logged", "fitted"]].max(axis=1) + 1) * ~quantities.str.endswith("_s")
    missed = (table["fitted"] - table["logged"]).abs() > np.maximum(MISS_SHARE * table["logged"], chance)
    logged = table["logged"].unstack().reindex(columns=["cold_starts", "invocations"])
    on_the_edge = logged.index[(logged["cold_starts"] / logged["invocations"]).between(0.005, 0.02)]
    names = table.index.get_level_values("function")
    by_luck = missed & (quantities == "latency_p99_s") & names.isin(on_the_edge)
    missed &= ~by_luck
    replay = _replay_text(table[quantities.str.startswith("incident_")], missed)
    compared = f"The scenario was simulated, and compared with the exports on {counted(len(table), 'figure')}."
    if by_luck.any():
        compared += (
            f" The p99 of {listed([printable(name) for name in names[by_luck]])} is far off, but that can be chance. "
            "About 1% of its calls start cold, so a few more or fewer move the p99 between a warm call and a cold one."
        )
    if not missed.any():
        return f"{compared} {'The others' if by_luck.any() else 'All'} are close.{replay}"
    rows = [["Function", "Figure", "In the exports", "Simulated"]]
    for (name, quantity), *figures in table.loc[missed, ["logged", "fitted"]].itertuples():
        label = quantity.removesuffix("_s").replace("_", " ")
        rows.append([printable(name), label, *map(seconds if quantity.endswith("_s") else number, figures)])
    heading = f"{compared} Do not rely on an answer that depends on these, which are far off:"
    return as_text([heading, TextTable(rows, left=range(2))]) + replay


def _replay_text(rows: pd.DataFrame, missed: pd.Series) -> str:
    """Whether the replay of the incidents gives their errors and throttles."""
    if rows.empty:
        return ""
    verdict = "does not match, so do not rely on it" if missed[rows.index].any() else "matches"
    only_calls = not rows.query("quantity != 'incident_invocations'")[["logged", "fitted"]].any(axis=None)
    lines = [
        f"  {printable(name)}: {number(row.logged)} {quantity.removeprefix('incident_')}, replayed as {row.fitted:,.0f}"
        for (name, quantity), row in rows.iterrows()
        if (row.logged or row.fitted) and (quantity != "incident_invocations" or missed[name, quantity] or only_calls)
    ]
    return "\n".join(["", "", f"The replay of the incident {verdict}.", *lines])
