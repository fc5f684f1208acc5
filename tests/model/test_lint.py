"""A set-up that AWS advises against gets its warning once, when the user runs it."""

import pytest

import lambdalab as ll
from lambdalab.model.lint import lint

WORKER = ll.Function(duration_s=1, trigger=ll.SQS(visibility_timeout_s=30), traffic=ll.Poisson(rate_per_s=0.1))
SOUND = ll.Scenario(functions={"worker": WORKER}, horizon_s=60)
RUNS = {
    "simulate": ll.simulate,
    "sweep": lambda scenario: ll.sweep(scenario, {"worker.memory_mb": [128, 256]}, replications=2),
    "sweep of a function": lambda scenario: ll.sweep(lambda point: scenario, {"point": [1]}),
    "headroom": ll.headroom,
    "diagnose": lambda scenario: ll.diagnose(scenario).to_html(),
    "recommend": ll.recommend,
}


@pytest.mark.parametrize("run", RUNS)
def test_each_way_to_run_a_scenario_warns_once(run):
    scenario = SOUND.replace({"worker.timeout_s": 60})
    with pytest.warns(ll.SetupWarning, match="worker: visibility_timeout_s, 30, is below timeout_s, 60") as caught:
        RUNS[run](scenario)
    assert len(caught) == 1


def test_an_issue_that_only_a_change_brings_is_found():
    assert lint(SOUND) == []
    (issue,) = lint(SOUND.replace({"changes": [ll.Change(at_s=10, set={"worker.timeout_s": 60})]}))
    assert (issue.path, issue.reason[:20]) == ("worker", "visibility_timeout_s")
