"""Run a scenario."""

from collections.abc import Callable

from lambdalab.model.lint import warn_of_setup
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.result import Result
from lambdalab.simulation.stopping import check_not_stopped
from lambdalab.support import checks
from lambdalab.support.errors import InputError

LEAST_PERIOD_S = 0.001


def simulate(
    scenario: Scenario,
    seed: int = 0,
    period_s: float = 60,
    record: bool = False,
    progress: bool = True,
    warmup_s: float = 0,
) -> Result:
    """Simulate every request of a scenario, one by one.

    Parameters
    ----------
    scenario
        What to simulate.
    seed
        One seed gives one result. Two scenarios run with the same seed meet the same traffic.
    period_s
        The period of `Result.metrics`.
    record
        Keep a row for each invocation and each request, for `Result.invocations` and `Result.requests`.
    progress
        Show a bar during a long run, on a terminal or in a live notebook.
    warmup_s
        Leave the time before this out of the totals, the latencies and the bill. Requests and invocations that are
        under way at that time are counted, but such an invocation is not billed. The metrics and the recorded rows
        cover the whole run.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=1, provisioned=10, traffic=ll.Burst(size=11))
    >>> ll.simulate(ll.Scenario(functions={"api": api})).summary()[["requests", "preinitialised", "cold_starts"]]
              requests  preinitialised  cold_starts
    function...
    api             11              10            1
    """
    if not isinstance(scenario, Scenario):
        raise InputError(
            f"scenario: must be a Scenario, not {type(scenario).__name__}; "
            "use Scenario(functions={name: function}) or load_scenario(path)"
        )
    checks.require(lambda value: value % 1 == 0, "a whole number", seed=seed)
    wanted = f"a finite number of at least {LEAST_PERIOD_S}"
    checks.require(lambda value: LEAST_PERIOD_S <= value < 1e300, wanted, period_s=period_s)
    checks.require(lambda value: 0 <= value < scenario.horizon_s, "at least 0 and below horizon_s", warmup_s=warmup_s)
    warn_of_setup(scenario)
    return simulate_variant(scenario, seed, period_s, record, progress, warmup_s)


def simulate_variant(
    scenario: Scenario,
    seed: int,
    period_s: float = 60,
    record: bool = False,
    progress: bool = False,
    warmup_s: float = 0,
) -> Result:
    """Simulate a scenario that lambdalab made itself, without the warnings about set-up."""
    from lambdalab import engine
    from lambdalab.support.progress import progress as progress_bar  # loads tqdm

    engine.check_size(scenario, period_s, record)
    engine.warm_up()
    with progress_bar(100, "Simulating", "%", show=progress) as bar:

        def report(now_s: float) -> None:
            check_not_stopped()
            # Past the horizon there is no telling how much work is left, so the bar waits just short of its end.
            bar.update(min(99, int(100 * now_s / scenario.horizon_s)) - bar.n)

        return simulate_checked(scenario, int(seed), float(period_s), record, report, float(warmup_s))


def simulate_checked(
    scenario: Scenario,
    seed: int,
    period_s: float,
    record: bool,
    report: Callable[[float], None],
    warmup_s: float = 0,
) -> Result:
    """Simulate a run that `engine.check_size` has accepted. `report` is called now and then with the simulated time."""
    from lambdalab import engine

    try:
        return Result(
            scenario, seed, period_s, *engine.run(scenario, seed, period_s, record, report, warmup_s), warmup_s
        )
    except MemoryError:
        raise InputError(
            "memory ran out for this run's backlog, metrics or rows; shorten horizon_s, or use a longer period_s"
        ) from None
