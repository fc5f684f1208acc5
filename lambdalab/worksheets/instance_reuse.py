"""How much a function's environments are reused, and what misplaced set-up and a leak then cost."""

import lambdalab as ll
from lambdalab import plot, theory
from lambdalab.aws.limits import MAX_TMP_MB, MIN_TMP_MB
from lambdalab.support import checks
from lambdalab.support.formats import number, percent, seconds
from lambdalab.worksheets.answers import LONG_TIMEOUT_S, UNLIMITED, Answer, Duration, mean_duration_s

_LEAST_S = 8 * 3600  # several lifetimes of an environment
_MOST_PER_S = 50
_SIZES_MB = (MIN_TMP_MB, 1024, 2048, 4096, MAX_TMP_MB)
_SIZE = "Size of /tmp or memory (MB)"
_PLACES = {"In /tmp": ("api.tmp_mb", "api.tmp_leak_mb"), "In memory": ("api.memory_mb", "api.memory_leak_mb")}


def answer(rate_per_s: float, duration_s: Duration, setup_s: Duration, leak_mb: float, seed: int = 0) -> Answer:
    """The share of calls that find a used environment, and the share that a leak fails at each size."""
    checks.within(1e-6, 1e9, rate_per_s=rate_per_s)
    rate = min(rate_per_s, _MOST_PER_S)
    api = ll.Function(
        duration_s=duration_s, init_s=setup_s, timeout_s=LONG_TIMEOUT_S, traffic=ll.Poisson(rate_per_s=rate)
    )
    scenario = ll.Scenario(functions={"api": api}, account=UNLIMITED, horizon_s=min(max(_LEAST_S, 5000 / rate), 1e8))
    healthy = ll.simulate(scenario, seed, period_s=scenario.horizon_s).totals()["api"]
    reused = 1 - (healthy["cold_starts"] + healthy["preinitialised"]) / healthy["invocations"]

    def leaking(place: str, size_mb: int) -> ll.Result:
        changes = dict(zip(_PLACES[place], (size_mb, leak_mb), strict=True))
        return ll.simulate(scenario.replace(changes), seed, period_s=scenario.horizon_s)

    runs = ll.sweep(leaking, {"place": list(_PLACES), "size_mb": _SIZES_MB}, jobs=1)
    runs["leaked"] = (runs.errors - runs.timeouts) / runs.invocations
    rows = runs.pivot(index="size_mb", columns="place", values="leaked").rename_axis(_SIZE)
    on_disk = rows["In /tmp"]

    sentences = [
        f"At {number(rate)} requests a second, {percent(reused)} of requests run in an environment that has already "
        "served another request.",
        "This page does not simulate a higher rate. With more traffic, reuse and failures generally rise."
        if rate < rate_per_s
        else "",
    ]
    if setup_s and reused:
        warm_s, more_s = mean_duration_s(duration_s), mean_duration_s(setup_s)
        sentences.append(
            f"If the set-up were inside the handler, each of these requests would take about "
            f"{seconds(warm_s + more_s)} instead of {seconds(warm_s)}."
        )
    leak = f"A leak of {number(leak_mb)} MB a request"
    if not leak_mb:
        sentences.append("Nothing leaks, so nothing fills up.")
    elif not on_disk.any():
        sentences.append(
            f"{leak} fills the default `/tmp` after {theory.calls_until_full(MIN_TMP_MB, leak_mb):,} requests. "
            "No environment served more requests than that in this simulation, so no request failed."
        )
    else:
        fits = on_disk.index[on_disk == 0]
        sentences += [
            f"{leak} makes {percent(on_disk.iloc[0])} of requests fail in the default `/tmp` of {MIN_TMP_MB} MB.",
            f"With a `/tmp` of {fits[0]:,} MB, no simulated request failed, but heavier traffic could still fill it."
            if len(fits)
            else f"Even with the largest `/tmp`, {percent(on_disk.iloc[-1])} of requests fail, so delete the files.",
        ]

    figure = plot.show(
        plot.series(rows, _SIZE, "Requests that fail", style=["o-", "s-"], percent=True),
        alt="The share of calls that the leak fails, against the room that it has on disk or in memory.",
        caption="One line is for a leak in `/tmp`, and the other is for a leak of the same size in memory. Both assume "
        f"that nothing else uses the space. Simulated, for {seconds(scenario.horizon_s)} of requests at random times.",
    )
    headings = {place: f"Requests that fail with the leak {place.lower()}" for place in _PLACES}
    return Answer(sentences, figure, [plot.table(rows, percent, columns=headings)], rows)
