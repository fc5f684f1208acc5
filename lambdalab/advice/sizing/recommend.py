"""`recommend`: check the question, and size one function or all of them."""

import math
from dataclasses import replace
from typing import TypeVar

from lambdalab.advice.assessment import at_traffic
from lambdalab.advice.sizing.application import ApplicationSizing, Asked, requests_by_function
from lambdalab.advice.sizing.recommendation import Recommendation
from lambdalab.advice.sizing.stack import size_stack
from lambdalab.advice.sizing.stack_recommendation import StackRecommendation
from lambdalab.advice.unknowns import cannot_be_run
from lambdalab.advice.workload import RUN_REQUESTS
from lambdalab.aws.prices import Prices
from lambdalab.model.lint import warn_of_setup
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.workers import check_jobs
from lambdalab.support import checks
from lambdalab.support.errors import InputError, unknown
from lambdalab.support.progress import counting_runs

Advice = TypeVar("Advice", Recommendation, StackRecommendation)

LEAST_RUN_REQUESTS = 8_000  # sixteen such runs have over a thousand requests beyond the p99


def recommend(
    scenario: Scenario,
    p99_s: float | None = None,
    throttle_share: float = 0.001,
    traffic: float = 1,
    function: str | None = None,
    cpu_share: float | None = None,
    memory_used_mb: float | None = None,
    prices: Prices | None = None,
    seed: int = 0,
    jobs: int | None = None,
    timeout_s: float | None = None,
) -> Recommendation | StackRecommendation:
    """The cheapest settings that are no slower than today, or that meet a target; or why none does.

    It chooses memory, provisioned and reserved concurrency, and a trigger's maximum concurrency and batch size. For a
    whole stack it also weighs each table's capacity, and Express for each workflow. It keeps to settings that are
    safe whatever the values of `unknown` keys. A setting cannot win by timing out, running out of memory or starving
    its neighbours. The answer is for functions that are already running, and is confirmed on seeds that the search
    did not use.

    Parameters
    ----------
    scenario
        The workload, with today's settings.
    p99_s
        The longest that 99% of requests may take, from arrival to success. By default, 5% more than today.
    throttle_share
        The largest share of tries that may be throttled: 0.001 is one in a thousand.
    traffic
        Multiplies the traffic of every function.
    function
        Whose settings to choose. By default, those of every function.
    cpu_share, memory_used_mb, timeout_s
        In place of one function's own. Without a `cpu_share`, memory is left alone; without `memory_used_mb`,
        or with the timeout unknown, it is never lowered.
    prices
        See `load_prices`. By default, those of the scenario's Region.
    seed, jobs
        As for `sweep`. Inside `joblib.parallel_config(backend="dask")` the runs go to the cluster.

    Returns
    -------
    A `Recommendation` for one `function`, or for a `p99_s` in a scenario that has only one. Otherwise a
    `StackRecommendation`.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.2, init_s=5, traffic=ll.Burst(size=20, every_s=1800))
    >>> advice = ll.recommend(ll.Scenario(functions={"api": api}), p99_s=1)
    >>> advice.provisioned, advice.binding
    (20, 'p99')
    """
    with counting_runs("Searching"):
        given, scenario = scenario, at_traffic(scenario, traffic).ordinary()
        warn_of_setup(scenario)
        if p99_s is not None:
            checks.require(lambda value: 0 < value < math.inf, "a number of seconds above 0", p99_s=p99_s)
        checks.require(
            lambda value: 0 <= value < 1, "at least 0 and below 1; 0.1% is 0.001", throttle_share=throttle_share
        )
        checks.whole(0, seed=seed)
        check_jobs(jobs)
        if not isinstance(prices := prices if prices is not None else Prices.of(scenario.region), Prices):
            raise InputError(f"prices: must be Prices, not {type(prices).__name__}; use load_prices")
        # Those who size many functions at once wait for all of them, so each gets shorter runs.
        requests = RUN_REQUESTS if function else max(RUN_REQUESTS / len(scenario.functions), LEAST_RUN_REQUESTS)
        asked = Asked(p99_s and float(p99_s), float(throttle_share), float(traffic), requests, prices, seed, jobs)
        stated = {"cpu_share": cpu_share, "memory_used_mb": memory_used_mb, "timeout_s": timeout_s}
        for key, value in stated.items():
            if value is not None:
                scenario = scenario.replace({f"functions.{_one_name(scenario, function, key)}.{key}": value})
        if function is None and (p99_s is None or len(scenario.functions) > 1):
            return _noting_incidents(size_stack(scenario, asked), given)
        name = _one_name(scenario, function, "p99_s")
        if not cannot_be_run(scenario) and not requests_by_function(scenario)[name]:
            raise InputError(f"{name}: gets no request before horizon_s, so there is nothing to size; give it traffic")
        return _noting_incidents(ApplicationSizing(scenario, asked, [name]).size_one(name), given)


def _noting_incidents(advice: Advice, scenario: Scenario) -> Advice:
    """What `fit` took for an incident may be a job that runs every night."""
    if not advice.set or scenario.ordinary() is scenario:
        return advice
    note = (
        "The plan is for ordinary days, so it leaves out the incidents under [[changes]]. If one of them comes back, "
        "as a nightly job does, delete its `incident = true` and run recommend again."
    )
    return replace(advice, notes=(note, *advice.notes))


def _one_name(scenario: Scenario, function: str | None, key: str) -> str:
    """The function that an argument is about."""
    names = list(scenario.functions)
    if function is None and len(names) > 1:
        raise InputError(
            f"{key}: is for one function, and the scenario has {len(names):,}. Write it in the scenario, or choose "
            f"one with --function, or function= in Python: {', '.join(names[:40])}"
        )
    if function is not None and function not in names:
        raise InputError(f"function: {unknown('function', function, names)}")
    return function or names[0]
