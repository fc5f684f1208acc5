"""How far a function's traffic can grow before its database gives way, with and without a proxy."""

import pandas as pd

import lambdalab as ll
from lambdalab import plot
from lambdalab.aws.limits import ACCOUNT_CONCURRENCY, UNRESERVED_FLOOR
from lambdalab.support import checks
from lambdalab.support.formats import counted, number, percent, seconds
from lambdalab.worksheets.answers import LONG_TIMEOUT_S, MOST_REQUESTS, Answer, Duration

_MOST_PER_S = 100_000
_LIMITS = {
    "dependencies.db.connections": "the database's limit on connections",
    "dependencies.db.workers": "the database's limit on queries at a time",
    "account.concurrency": "the account's concurrency limit",
}


def answer(
    rate_per_s: float,
    growth: float,
    duration_s: Duration,
    queries: int,
    query_s: Duration,
    workers: int,
    connections: int,
    pool_size: int,
    seed: int = 0,
) -> Answer:
    """Find the headroom of one function that queries a database, and try each remedy at `growth`."""
    checks.positive(rate_per_s=rate_per_s, growth=growth)
    checks.within(0, _MOST_PER_S / rate_per_s, growth=growth)
    checks.whole(1, 1000, queries=queries)
    checks.whole(1, connections=connections)
    checks.whole(1, connections, pool_size=pool_size)
    api = ll.Function(
        traffic=ll.Poisson(rate_per_s=rate_per_s),
        duration_s=duration_s,
        steps=[ll.Step(uses="db", count=queries)],
        timeout_s=LONG_TIMEOUT_S,
    )
    db = ll.Dependency(
        latency_s=query_s, workers=workers, connections=connections, connections_per_environment=pool_size
    )
    today = ll.Scenario(functions={"api": api}, dependencies={"db": db}, horizon_s=600)
    found = ll.headroom(today, seed=seed)

    horizon_s = round(min(max(MOST_REQUESTS / (rate_per_s * growth * (1 + queries)), 60), today.horizon_s))
    grown = today.scaled(growth).replace({"horizon_s": horizon_s})
    fitting = min(connections // pool_size, ACCOUNT_CONCURRENCY - UNRESERVED_FLOOR)
    setups: dict[str, dict[str, object]] = {
        "No remedy": {},
        f"Reserved concurrency of {fitting}": {"api.reserved": fitting},
        "Add a proxy": {"db.proxy": ll.Proxy()},
    }
    rows = pd.DataFrame({name: _outcome(grown.replace(changes), seed) for name, changes in setups.items()}).T

    sentences = _verdict(found, growth)
    if found.bottleneck == "dependencies.db.connections":
        sentences.append(f"The database has enough connections for {counted(connections // pool_size, 'environment')}.")
    if found.bottleneck and found.next and found.next.bottleneck:
        sentences.append(
            f"If you remove that bottleneck, the next one is {_in_words(found.next.bottleneck)}, at "
            f"{number(found.next.multiple)} times today's traffic."
        )
    figure = plot.application(
        found,
        caption="The application at the most traffic that it can take. The bottleneck may not be quite full in this "
        "run, because the peak varies from run to run. Simulated with random arrivals, instant cold "
        "starts and the default account limits. Bursts of traffic and slow cold starts would leave less headroom.",
    )
    caption = (
        f"Each row simulates {seconds(horizon_s)} at {number(growth)} times today's traffic. The latency counts only "
        "the requests that succeed. Once the connections have run out, the share that fails is only a rough guide."
    )
    formats = {"Failed requests": percent, "p99 latency": seconds}
    table = plot.table(rows.rename_axis("Remedy"), formats, caption=caption)
    return Answer(sentences, figure, [table], rows)


def _outcome(scenario: ll.Scenario, seed: int) -> dict[str, float]:
    result = ll.simulate(scenario, seed)
    api = result.summary().iloc[0]
    peak = result.dependencies().peak_connections.iloc[0]
    return {"Failed requests": api.failed_share, "p99 latency": api.latency_p99_s, "Peak connections": peak}


def _verdict(found: ll.Headroom, growth: float) -> list[str]:
    times = f"{number(found.multiple)} times today's traffic"
    if not found.reason:
        return [f"The function can take at least {times}, which is the most that was tried."]
    enough = "enough for" if found.multiple >= growth else "short of"
    return [
        f"The function can take {times}, which is {enough} the {number(growth)} times that you need.",
        f"The bottleneck is {_in_words(found.bottleneck)}."
        if found.bottleneck
        else f"With more traffic, {found.symptom}.",
    ]


def _in_words(bottleneck: str) -> str:
    return _LIMITS.get(bottleneck, f"`{bottleneck}`")
