"""The traffic of all functions, on the scenario's one clock."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from lambdalab.fitting.backtest import Backtest
from lambdalab.fitting.estimates import Estimates, Given
from lambdalab.fitting.function import FunctionFit
from lambdalab.fitting.traffic import fit_traffic, requests_s, window_for
from lambdalab.fitting.window import Window, in_whole_days, over_horizon
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import DAY_S, Burst, Poisson
from lambdalab.observations.coverage import WHOLE_DAY_SHARE, union
from lambdalab.support.progress import progress


def fit_on_one_clock(
    functions: Mapping[str, FunctionFit],
    given: Mapping[str, Given],
    shared: Mapping[str, Any],
    several_sources: Collection[str],
) -> tuple[Estimates, dict[str, Backtest]]:
    """Fit each function's traffic. Returns the scenario's clock, and the backtests.

    Time 0 is the start of the exports. Exports that do not overlap in time each start at time 0. `shared` are the
    account and the platform. The traffic of a function with `several_sources` is left at none.
    """
    arrivals_s = np.sort(np.concatenate([requests_s(one.observed.calls, one.trigger) for one in functions.values()]))
    windows = {name: window_for(function, arrivals_s) for name, function in functions.items()}
    exports = union((window.start_s, window.start_s + window.span_s) for window in windows.values())
    horizon_s = in_whole_days(max(last_s - first_s for first_s, last_s in exports))
    origins_s = {name: max(s for s, _ in exports if s <= window.start_s) for name, window in windows.items()}
    for name, function in functions.items():
        if function.observed.share_of_day >= WHOLE_DAY_SHARE:
            continue
        if "rest_of_day" not in given[name]:
            function.estimates.notes.append("Only part of a day is covered; give --rest-of-day idle or same.")
        elif given[name]["rest_of_day"] == "idle":
            horizon_s = max(horizon_s, DAY_S)
            windows[name] = Window(origins_s[name], horizon_s)

    backtests = {}
    with progress(len(functions), "Fitting", "function") as bar:
        for name, function in functions.items():
            function.estimates.revise("traffic", Poisson(rate_per_s=0))
            if name not in several_sources:
                alone = Scenario(functions={name: function.estimates.settings()}, **shared)
                backtests[name] = fit_traffic(function, alone, windows[name], horizon_s)
            bar.update()
    traffics = {name: function.estimates.settings()["traffic"] for name, function in functions.items()}
    for traffic in traffics.values():
        if isinstance(traffic, Burst) and traffic.every_s and horizon_s < DAY_S:  # the last burst has its pause too
            horizon_s = traffic.every_s * math.ceil(horizon_s / traffic.every_s)
    for name, function in functions.items():
        offset_s = windows[name].start_s - origins_s[name]
        function.estimates.revise("traffic", over_horizon(traffics[name], offset_s, windows[name].span_s, horizon_s))
        if function.observed.share_of_day < WHOLE_DAY_SHARE and "rest_of_day" not in given[name]:
            function.estimates.unknown.append("traffic")

    clock = Estimates()
    clock.fitted("horizon_s", round(horizon_s, 3), "the time that the traffic covers")
    clock.fitted("start_hour_utc", Window(exports[0][0], horizon_s).start_hour_utc, "when the exports start")
    return clock, backtests
