"""A quick slice of the decision trial, and checks that its judge can tell a wrong answer."""

import dataclasses

import pytest

import lambdalab as ll
from benchmarks.decisions.stacks.outcomes import ordinary_outcome
from benchmarks.decisions.stacks.planting import Planted
from benchmarks.decisions.stacks.questions import what_happened
from benchmarks.decisions.steady_state import steady_state
from benchmarks.decisions.trial import run_case


def faults(family, seed):
    return [f"{answer.question} {fault}" for answer in run_case(family, seed) for fault in answer.faults]


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        *(("functions", seed) for seed in (0, 1, 3, 4, 5)),
        *(("misleading", seed) for seed in (2, 3)),
        *(("applications", seed) for seed in (1, 6)),
    ],
)
def test_answers_hold_on_the_truth(family, seed):
    answers = run_case(family, seed)
    assert [answer for answer in answers if answer.faults or answer.declined] == []


def test_a_log_s_trigger_is_asked_for_and_then_supplied():
    """The log is of a quiet queue, and the questions are about traffic that its cap cannot take."""
    verdict, recommendation = run_case("misleading", 4)
    assert verdict.said is False
    for answer in (verdict, recommendation):
        assert {"trigger", "per_record_s"} <= set(answer.supplied)
        assert (answer.declined, answer.faults) == (False, [])


@pytest.mark.parametrize(("reserved", "copes"), [(5, False), (7, None), (12, True)])
def test_the_judge_agrees_with_erlang_b(reserved, copes):
    """At a load of 1.6 environments, these limits refuse 1.8%, 0.11% and next to none of the calls."""
    api = ll.Function(duration_s=0.16, reserved=reserved, traffic=ll.Poisson(rate_per_s=10))
    assert steady_state(ll.Scenario(functions={"api": api})).copes is copes


def test_the_judge_sees_a_backlog_grow():
    queue = ll.SQS(batch_size=1, maximum_concurrency=9, visibility_timeout_s=120)
    worker = ll.Function(duration_s=10, timeout_s=20, trigger=queue, traffic=ll.Poisson(rate_per_s=1))
    found = steady_state(ll.Scenario(functions={"worker": worker}))
    assert found.copes is False
    assert found.backlog_growth == pytest.approx(0.1, abs=0.02)


def test_the_trial_catches_a_wrong_price(monkeypatch):
    recommend = ll.recommend
    faster = {"f.duration_s": 0.001, "f.init_s": 0, "f.first_call_s": 0, "f.unknown": []}
    monkeypatch.setattr(ll, "recommend", lambda fitted, *args, **kw: recommend(fitted.replace(faster), *args, **kw))
    assert any(fault.startswith("recommend prices") for fault in faults("functions", 0))


@pytest.mark.parametrize(("factor", "words"), [(1.5, "at which"), (0.4, "yet it copes")])
def test_the_trial_catches_a_wrong_headroom(monkeypatch, factor, words):
    headroom = ll.headroom

    def scaled(scenario):
        found = headroom(scenario)
        return dataclasses.replace(found, multiple=factor * found.multiple)

    monkeypatch.setattr(ll, "headroom", scaled)
    assert any(words in fault for fault in faults("applications", 6))


SMALL_STACK = 37  # a seed that draws three functions and a spike of traffic


def test_a_whole_stack_s_answers_hold_on_the_truth():
    answers = run_case("stacks", SMALL_STACK)
    assert {answer.question for answer in answers} >= {"incident", "prevention", "headroom", "recommend", "patch"}
    assert [answer for answer in answers if answer.faults or answer.declined] == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, ""),
        ({"start_utc": "2027-01-04T01:10Z"}, "did not happen; misses"),
        ({"function": "worker"}, "does not blame"),
        ({"cause": "traffic_spike"}, "does not blame"),
        ({"end_utc": "2027-01-04T01:50Z"}, "does not end"),
    ],
)
def test_the_trial_catches_a_wrong_incident(changes, words):
    planted = Planted("deployment", "api", 3_600, 5_400, {})
    found = {"start_utc": "2027-01-04T01:01Z", "end_utc": "2027-01-04T01:30Z", "function": "api", "metric": "Errors"}
    said = "; ".join(what_happened("", planted, [found | {"cause": "deployment"} | changes]).faults)
    assert words in said if words else not said


@pytest.mark.parametrize(("reserved", "copes"), [(5, False), (12, True)])
def test_the_judge_of_stacks_agrees_with_erlang_b(reserved, copes):
    api = ll.Function(duration_s=0.16, reserved=reserved, traffic=ll.Poisson(rate_per_s=10))
    assert ordinary_outcome(ll.Scenario(functions={"api": api})).copes is copes


def test_the_judge_of_stacks_sees_a_backlog_grow():
    queue = ll.SQS(batch_size=1, maximum_concurrency=9, visibility_timeout_s=120)
    worker = ll.Function(duration_s=10, timeout_s=20, trigger=queue, traffic=ll.Poisson(rate_per_s=1))
    assert ordinary_outcome(ll.Scenario(functions={"worker": worker})).backlog_growth == pytest.approx(0.1, abs=0.02)
