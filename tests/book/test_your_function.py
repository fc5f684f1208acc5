"""Each chapter's "Your function" part, on values far from the book's, against answers worked out another way."""

import math
import re
from pathlib import Path

import pytest

import lambdalab as ll
from tests.book.your_function import FOLDER, SENSIBLE, faults, run

SAMPLES = Path(__file__).parents[1] / "logs" / "samples"
SMALL_DATABASE = {"rate_per_s": 1, "duration_s": 0.8, "query_s": 0.1, "workers": 4, "connections": 30, "pool_size": 3}

# The chapter, its values, and words that the answer must have.
CASES = [
    ("backoff", {"reserved": 500}, "Of the policies that get every call through"),
    ("backoff", {"calls": 60}, "every call gets through"),
    ("backoff", {"duration_s": 2}, "of the calls fail"),
    ("backoff", {"calls": 20, "reserved": 2000}, "No call is throttled"),
    ("backoff", {"calls": 30, "reserved": 0}, "100% of the calls fail. No policy gets all the calls through"),
    ("backoff", {"calls": 900, "reserved": None}, "No call is throttled"),
    ("cold-starts", {"init_s": 12}, "takes about 22.1 s"),  # 10 s thrown away, 12 s again, and the handler
    ("cold-starts", {"init_s": 0.5}, "takes about 600 ms"),
    ("cold-starts", {"rate_per_s": 5000, "init_s": 2}, "about 10,000 more requests arrive"),
    ("cost", {"target_p99_s": 1, "rate_per_s": 0.1}, "no setting gives a p99 of 1 s"),
    ("cost", {"rate_per_s": 300, "duration_s": 0.02, "init_s": 0, "cpu_share": 0}, "use 256 MB"),
    ("cost", {"memory_mb": 128, "rate_per_s": 0.01, "init_s": 0, "target_p99_s": 60}, "use [\\d,]+ MB"),
    # Ten rounds of a second, after half a second of init.
    (
        "fan-out",
        {"files": 100, "file_s": 1, "failure_rate": 0, "at_once": 10},
        "thread pool is the fastest .* takes 10.5 s",
    ),
    ("fan-out", {"files": 4000, "at_once": 2}, "pool does not finish .out of time.* inline Map .*history"),
    ("fan-out", {"files": 20, "failure_rate": 1}, "No design gets any of 20 files done"),
    ("idempotency", {"messages": 10**10, "unacknowledged_rate": 0, "failure_rate": 1e-7}, "expect 1,000 double"),
    ("idempotency", {"failure_rate": 0, "unacknowledged_rate": 0, "timeout_s": 3}, "nothing is written twice"),
    ("incident", {"rate_per_s": 1, "slowdown": 2}, "If nobody responds, the worker has 0 timeouts"),
    ("incident", {"rate_per_s": 4, "latency_s": 1, "workers": 2}, "gets 2 times as many calls as it can"),
    ("incident", {"rate_per_s": 10, "latency_s": 0.9, "maximum_concurrency": 5}, "handles only 5 messages a second"),
    ("instance-reuse", {"leak_mb": 5}, "Even with the largest"),
    ("instance-reuse", {"leak_mb": 5, "rate_per_s": 0.001}, "after 102 requests. No environment served more"),
    ("instance-reuse", {"leak_mb": 0, "setup_s": 0, "rate_per_s": 1}, "Nothing leaks"),
    (
        "logs-to-decision",
        {"p99_s": 0.05, "growth": 1, "template": None, "trigger": "sync"},
        "no setting gives a p99 of 50 ms",
    ),
    ("logs-to-decision", {"logs": SAMPLES / "tail-detailed.txt"}, "take all this as a rough guide"),
    ("monitoring", {"rate_per_s": 200}, "Even before the spike"),
    ("monitoring", {"reserved": 5000, "error_rate": 0}, "Nothing is throttled in the spike"),
    ("monitoring", {"reserved": None, "init_s": 0}, "Nothing is throttled in the spike"),
    ("monitoring", {"reserved": 0}, "Every call in the five minutes with the spike is throttled"),
    ("queues-and-streams", {"duration_s": 0.5}, "Of 1,000 messages"),
    ("queues-and-streams", {"limit": 100}, "none is dead-lettered"),
    ("queues-and-streams", {"backlog": 50, "limit": 1, "duration_s": 40}, "gets 50 under reserved .* 100 of 100 inv"),
    ("queues-and-streams", {"max_receive_count": None}, "none is dead-lettered"),
    ("retry-maths", {"timeout_s": 3}, "do not fit in a timeout of 3 s"),
    ("retry-maths", {"timeout_s": 300}, "they fit in a timeout of 300 s"),
    ("retry-maths", {"requests": 10_000_000}, "Expect 200 errors .* in 24.3% of hours"),  # 1 - exp(-200 / 720)
    ("retry-maths", {"requests": 100, "calls": [ll.Retry()]}, "the count is 0\\. .* never end"),
    ("thread-pools", {"records": 8, "cpu_s": 0, "wait_s": 1}, "use 8 threads, which cut the batch from 8 s to 1 s"),
    ("thread-pools", {"cpu_s": 1, "wait_s": 0, "memory_mb": 10_240}, "threads are not worth having: .* 100 s"),
    ("thread-pools", {"records": 1, "cpu_s": 0, "wait_s": 0}, "threads are not worth having"),
    ("throttling", {"duration_s": 0.1}, "A limit of 8 keeps"),  # from a table of Erlang B, for a load of 2
    ("throttling", {"rate_per_s": 200, "target_share": 0.9}, "A limit of 19 keeps .* request rate limit"),
    ("throttling", {"rate_per_s": 0}, "A limit of 1 keeps"),
    ("throttling", {"rate_per_s": 30_000, "duration_s": 0.02}, "because of the request rate limit.* account quota"),
    ("validation", {"rate_per_s": 0.0001, "idle_limits_s": 600}, "over 1% of calls start cold at every"),
    ("validation", {"rate_per_s": 20, "duration_s": 2, "idle_limits_s": [300, 900]}, "too rare to show in the p99"),
    # Ten environments fit. By Erlang B, one call in ten million needs an eleventh at a load of 1, and 0.1% at 3.09.
    ("what-breaks-first", SMALL_DATABASE, r"take [12]\.\d+ times.* short of the 10 .*on connections.* for 10 env"),
    ("what-breaks-first", SMALL_DATABASE | {"growth": 1}, "enough for the 1 "),
]


@pytest.mark.parametrize(("chapter", "values", "words"), CASES, ids=[f"{one[0]} {list(one[1])}" for one in CASES])
def test_the_answer_holds_for_other_values(chapter, values, words):
    answer = run(chapter, **values)
    assert faults(answer) == []
    assert re.search(words, answer.text), answer.text


def test_every_chapter_has_other_values():
    assert {case[0] for case in CASES} == set(SENSIBLE) == {path.stem for path in FOLDER.glob("*.ipynb")}


@pytest.mark.parametrize(
    ("rate_per_s", "duration_s"), [(3000, 0.01), (400, 0.1), (2000, ll.LogNormal(median=2, p99=16))], ids=str
)
def test_the_advised_limit_meets_its_target_in_a_run(rate_per_s, duration_s):
    answer = run("throttling", rate_per_s=rate_per_s, duration_s=duration_s, target_share=0.005)
    limit = int(re.search(r"limit of ([\d,]+)", answer.text)[1].replace(",", ""))
    api = ll.Function(duration_s=duration_s, timeout_s=900, reserved=limit, traffic=ll.Poisson(rate_per_s=rate_per_s))
    scenario = ll.Scenario(functions={"api": api}, account=ll.Account(concurrency=10_000), horizon_s=1500)
    later = ll.simulate(scenario, seed=7).metrics().iloc[3:]
    assert later.Throttles.sum() / (later.Throttles + later.Invocations).sum() < 0.005 * 1.2


def test_a_quiet_function_is_cold_after_each_long_gap():
    answer = run("cold-starts", rate_per_s=0.002, init_s=0.1, idle_min=10)
    assert answer.numbers["Cold starts"][0.002] == pytest.approx(math.exp(-0.002 * 600), abs=0.015)


def test_a_leak_in_memory_fails_one_call_in_each_cycle():
    failing = run("instance-reuse", rate_per_s=1, leak_mb=200).numbers["In memory"]
    assert failing[[512, 1024]].tolist() == pytest.approx([1 / 3, 1 / 6], abs=0.01)


def test_the_dashboard_misses_just_the_throttles():
    # 100 a second for the whole period, through a limit that serves 10 a second.
    values = {"spike_per_s": 100, "spike_s": 900, "reserved": 10, "duration_s": 1, "error_rate": 0}
    spike = run("monitoring", **values).numbers.iloc[1]
    assert (spike["What callers get"], spike["What the dashboard shows"]) == (pytest.approx(0.1, abs=0.005), 1)


def test_the_table_of_settings_shows_snapstart_where_it_is_the_answer():
    answer = run("logs-to-decision", growth=1)
    assert "SnapStart." in answer.text
    assert "Fulfil" not in answer.text
    assert re.search(r"SnapStart +– +turn on", answer.tables[0].text)


def test_a_value_that_makes_no_sense_is_named():
    with pytest.raises(ll.InputError, match="target_share"):
        run("throttling", target_share=5)


def test_each_fault_of_an_answer_can_be_found():
    class Bare:
        text, figure = "Between 0% to 0%, or nan.", ""

        def _repr_html_(self):
            return self.text

    assert len(faults(Bare())) == 4
