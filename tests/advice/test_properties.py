"""Properties of the advice as a whole, on seeded applications whose limits are drawn near their demand."""

from functools import cache

import numpy as np
import pytest

import lambdalab as ll
from benchmarks.decisions.applications import SHAPES, draw_application
from benchmarks.decisions.steady_state import steady_state

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")

QUICK_SHAPES = [shape for shape in SHAPES if shape not in ("shop", "fan-out")]  # the decision trial has those too
each_application = pytest.mark.parametrize("shape", QUICK_SHAPES)


@cache
def application(shape):
    return draw_application(np.random.default_rng(SHAPES.index(shape)), shape)


@cache
def report_on(shape):
    return ll.diagnose(application(shape))


def test_the_applications_include_both_verdicts():
    verdicts = [report_on(shape).copes for shape in QUICK_SHAPES]
    assert verdicts.count(True) >= 3
    assert verdicts.count(False) >= 3


@each_application
def test_report_and_headroom_agree_on_the_verdict_and_the_cause(shape):
    report, headroom = report_on(shape), ll.headroom(application(shape))
    assert report.copes == headroom.copes == (headroom.multiple >= 1)
    if not report.copes:
        assert headroom.bottleneck in {finding.cause for finding in report.findings if finding.level == "problem"}


@each_application
def test_the_plan_copes_on_other_seeds(shape):
    """Each of these applications is held back by a setting, so each has a plan."""
    report = report_on(shape)
    assert report.copes_with_plan
    assert steady_state(application(shape).replace(report.set)).copes is not False


def test_the_report_says_when_no_setting_copes():
    too_slow = ll.Function(duration_s=10_000, timeout_s=900, traffic=ll.Poisson(rate_per_s=0.01))
    report = ll.diagnose(ll.Scenario(functions={"job": too_slow}))
    assert (report.copes, report.copes_with_plan) == (False, False)


@each_application
def test_each_key_has_one_value(shape):
    report = report_on(shape)
    for finding in report.findings:
        assert finding.set.items() <= report.set.items()


@pytest.mark.parametrize("shape", ["api", "queue"])
def test_steady_traffic_is_judged_alike_at_any_horizon(shape):
    for horizon_s in (30, 86_400):
        report = ll.diagnose(application(shape).replace({"horizon_s": horizon_s}))
        assert (report.copes, report.set) == (report_on(shape).copes, report_on(shape).set)


def queue(rate_per_s, timeout_s, dependencies=None, **work):
    trigger = ll.SQS(batch_size=10, visibility_timeout_s=120, max_receive_count=3)
    traffic = ll.Clumps(rate_per_s=rate_per_s, size=10)
    worker = ll.Function(traffic=traffic, trigger=trigger, timeout_s=timeout_s, **work)
    return ll.Scenario(functions={"worker": worker}, dependencies=dependencies or {})


@pytest.mark.parametrize("seed", range(2))
def test_a_record_s_time_gets_one_plan_however_it_is_written(seed):
    rng = np.random.default_rng(seed)
    rate_per_s, record_s = rng.uniform(0.5, 3), round(rng.uniform(0.6, 2), 1)
    ways = [
        {"per_record_s": record_s},
        {"steps": [ll.Step(latency_s=record_s)]},
        {"steps": [ll.Step(latency_s=record_s / 4, count=4)]},
    ]
    first, *others = (ll.diagnose(queue(rate_per_s, 5, **work)).set for work in ways)
    assert first
    assert others == [first, first]


@pytest.mark.parametrize("seed", range(2))
def test_a_rate_limit_gets_one_plan_on_a_step_and_on_a_dependency(seed):
    rng = np.random.default_rng(seed)
    rate_per_s = rng.uniform(2, 4)
    limited = {"latency_s": 0.1, "rate_limit_per_s": round(rate_per_s * rng.uniform(0.5, 0.9), 1)}
    on_step = ll.diagnose(queue(rate_per_s, 20, steps=[ll.Step(**limited)])).set
    on_dependency = ll.diagnose(queue(rate_per_s, 20, {"db": ll.Dependency(**limited)}, steps=[ll.Step(uses="db")])).set
    assert on_step
    renamed = {path.replace("worker.steps.0", "dependencies.db"): value for path, value in on_step.items()}
    assert renamed == on_dependency
