"""What the findings read of a run is what they would read of its tables, though it is made without pandas."""

import numpy as np
import pytest
from scipy.stats import binom

import lambdalab as ll
from lambdalab.advice.experiment import Experiment
from lambdalab.advice.findings.data import metrics_by_function
from lambdalab.advice.findings.from_run import data_from_run
from lambdalab.aws.prices import Prices
from lambdalab.observations.calls import Calls
from lambdalab.support.binomial import chance_of_at_least


def test_calls_and_metrics_are_those_of_the_tables():
    busy = {"duration_s": 0.5, "init_s": 1, "error_rate": 0.1, "deploy_at_s": [30], "traffic": ll.Poisson(rate_per_s=5)}
    functions = {
        "api": ll.Function(**busy, provisioned=2, memory_used_mb=60),
        "worker": ll.Function(**busy, trigger=ll.SQS()),
        "idle": ll.Function(duration_s=1, traffic=ll.Poisson(rate_per_s=0)),
    }
    scenario = ll.Scenario(functions=functions, horizon_s=60)
    run = data_from_run(Experiment(scenario, 0, {}), ll.simulate(scenario), Prices(), None)
    calls, metrics = dict(Calls.of(run.result.invocations()).by("function")), metrics_by_function(run.result.metrics())
    *used, idle = run.functions
    assert (len(idle.calls), idle.metrics) == (0, {})
    for data in used:
        theirs = calls[data.name]
        for key in vars(theirs).keys() - {"table", "labels", "row", "function", "version", "environment", "request_id"}:
            np.testing.assert_array_equal(getattr(data.calls, key), getattr(theirs, key), key)
        assert np.ptp(theirs.environment - data.calls.environment) == 0
        assert [(name, len(own)) for name, own in data.calls.by("version")] == [
            (name, len(own)) for name, own in theirs.by("version")
        ]
        np.testing.assert_equal(dict(data.metrics), metrics[data.name])


@pytest.mark.parametrize(
    ("count", "trials", "chance"),
    [(0, 0, 0.5), (3, 2, 0.5), (2, 2, 1), (1, 5, 0), (30, 60, 0.25), (50_600, 10**5, 0.5)],
)
def test_the_binomial_tail_is_scipys(count, trials, chance):
    assert chance_of_at_least(count, trials, chance) == pytest.approx(binom.sf(count - 1, trials, chance), rel=1e-6)
