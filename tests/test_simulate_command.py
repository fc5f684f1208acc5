"""`lambdalab simulate` as a user runs it, and the limits on a run."""

import json
import signal
import subprocess
import sys
import tracemalloc

import pytest

import lambdalab as ll
from lambdalab import engine
from lambdalab.engine import size

COMMAND = [sys.executable, "-c", "from lambdalab.cli import main; main()", "simulate"]
API = '[functions.api]\nduration_s = 0.1\ntraffic = { kind = "poisson", rate_per_s = 40 }\n'


def command(tmp_path, text, *options):
    (tmp_path / "api.toml").write_text(text)
    return subprocess.run([*COMMAND, "api.toml", *options], cwd=tmp_path, capture_output=True, text=True)


def poisson(rate_per_s, horizon_s, **settings):
    function = ll.Function(duration_s=0.1, traffic=ll.Poisson(rate_per_s=rate_per_s), **settings)
    return ll.Scenario(functions={"f": function}, horizon_s=horizon_s)


def test_json_is_the_summary_that_python_gives(tmp_path):
    printed = json.loads(command(tmp_path, API, "--json", "--seed", "7").stdout)
    result = ll.simulate(ll.load_scenario(tmp_path / "api.toml"), seed=7)
    tables = {"functions": result.totals(), "flows": result.flows().to_dict("index")}
    assert printed == tables | {"sources": result.source_totals(), "dependencies": {}, "workflows": {}}


def test_the_answer_is_in_plain_words_and_the_columns_come_with_verbose(tmp_path):
    eight_at_once = '[functions.api]\nduration_s = 1\nreserved = 5\ntraffic = { kind = "burst", size = 8 }\n'
    lines = command(tmp_path, eight_at_once).stdout.splitlines()
    assert lines[0] == "api: 3 of 8 requests (37.5%) failed."
    assert (lines[3].split()[:4], lines[4].split()[:4]) == (
        ["Function", "Requests", "Failed", "Throttles"],
        ["api", "8", "3", "3"],
    )
    assert "_" not in "".join(lines)
    assert "throttles_reserved" in command(tmp_path, eight_at_once, "--verbose").stdout


def test_what_cannot_be_told_is_null(tmp_path):
    assert (
        json.loads(command(tmp_path, API + "reserved = 0", "--json").stdout)["functions"]["api"]["latency_p99_s"]
        is None
    )


def test_other_traffic_leaves_out_an_incident_and_says_so(tmp_path):
    text = API + '[[changes]]\nat_s = 0\nuntil_s = 60\nincident = true\nset = { "api.error_rate" = 1 }\n'
    as_given, doubled = command(tmp_path, text), command(tmp_path, text, "--traffic", "2")
    assert (as_given.stdout.startswith("api: "), as_given.stderr) == (True, "")
    assert doubled.stdout.startswith("No request failed")
    assert "leaves out the incidents" in doubled.stderr


def test_burst_capacity_is_mentioned_only_where_there_is_some(tmp_path):
    assert "burst" not in command(tmp_path, API).stdout
    assert "used up its burst" in command(tmp_path, API + 'trigger = { kind = "sync", gateway = "rest" }').stdout


def test_advice_is_one_line_and_the_run_goes_on(tmp_path):
    done = command(tmp_path, API + 'timeout_s = 60\ntrigger = { kind = "sqs" }')
    assert (done.returncode, done.stderr.count("\n")) == (0, 1)
    assert done.stderr.startswith("warning: api: visibility_timeout_s, 30, is below timeout_s, 60")
    assert "Requests" in done.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (API.replace("40", "-40"), "functions.api.traffic.rate_per_s: must be at least 0"),
        (API.replace("40", "nan"), "functions.api.traffic.rate_per_s: must be a finite number"),
        (API + "provisoned = 1", "did you mean 'provisioned'?"),
        (API + "provisioned = 2\nreserved = 1", "lower it or raise reserved"),
        (API + "timeout_s = 3 s", "not valid TOML"),
        ("format = 2\n" + API, "reads format 1, not 2"),
        ("", "functions: is required"),
    ],
)
def test_bad_input_is_one_line_with_no_traceback(tmp_path, text, message):
    done = command(tmp_path, text)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (poisson(1e6, 1e9), {}, "traffic: .* over the limit"),
        (poisson(100, 1e6), {"period_s": 0.01}, "period_s: the metrics would pass the limit"),
        (poisson(100, 1e6), {"record": True}, "record: the run would pass the limit"),
        (
            poisson(1, 1e9, provisioned=900).replace({"platform.lifetime_s": 1}),
            {"period_s": 1e6},
            "provisioned: .* replaced",
        ),
        (poisson(1, 1, trigger=ll.SQS()).replace({"f.traffic": ll.Burst(size=10**9)}), {}, "f: a backlog may hold"),
        (poisson(1, 1), {"period_s": 0}, "period_s: must be"),
        (poisson(1, 1), {"seed": 0.5}, "seed: must be a whole number"),
    ],
)
def test_a_run_past_a_limit_is_refused_by_name(scenario, options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.simulate(scenario, **options)


def test_a_backlog_past_its_limit_stops_the_run(monkeypatch):
    monkeypatch.setattr(size, "MAX_IN_FLIGHT", 10_000)
    with pytest.raises(ll.InputError, match="the backlog passed the limit of 10,000"):
        ll.simulate(poisson(1000, 3600, trigger=ll.SQS(maximum_concurrency=2)))


def test_a_run_just_under_a_limit_is_not_refused(monkeypatch):
    monkeypatch.setattr(size, "MAX_PERIODS", 20 * 60)
    functions = {f"f{i}": ll.Function(duration_s=0.1, traffic=ll.Steady(rate_per_s=1 / 60)) for i in range(20)}
    assert len(ll.simulate(ll.Scenario(functions=functions)).metrics()) == 20 * 60


def test_rows_need_a_recorded_run():
    with pytest.raises(ll.InputError, match="record=True"):
        ll.simulate(poisson(1, 1)).invocations()


@pytest.mark.parametrize("trigger", [ll.Sync(retry={"attempts": 2}), ll.Async(), ll.SQS(), ll.Stream(shards=50)])
def test_memory_does_not_grow_with_the_number_of_requests(trigger):
    engine.warm_up()
    peaks = []
    for horizon_s in (400, 2000):
        tracemalloc.start()
        ll.simulate(poisson(500, horizon_s, trigger=trigger, error_rate=0.01))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_ctrl_c_reaches_the_compiled_loop():
    reached_s = []

    def report(now_s):
        reached_s.append(now_s)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        engine.run(poisson(1000, 1e7), 0, 60.0, False, report)
    assert reached_s == [pytest.approx(2, abs=1)]
