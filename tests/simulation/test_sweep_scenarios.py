"""Sweeps of scenarios, from Python and from the command line."""

import csv
import json
import socket
import sys
import threading

import pandas as pd
import pytest

import lambdalab as ll
from lambdalab.cli import main
from lambdalab.simulation import workers
from lambdalab.simulation.simulate import simulate_variant

FILE = """
format = 1
horizon_s = 200
[functions.api]
duration_s = 0.5
init_s = 0
reserved = 5
traffic = { kind = "poisson", rate_per_s = 10 }
[functions."=1+1"]
duration_s = 0.1
traffic = { kind = "steady", rate_per_s = 1 }
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "api.toml").write_text(FILE)
    return tmp_path / "api.toml"


@pytest.fixture
def scenario(file):
    return ll.load_scenario(file)


@pytest.fixture
def command(file, monkeypatch, capsys):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["lambdalab", "sweep", str(file), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return command


def test_each_row_is_the_simulation_of_its_point_and_seed(scenario):
    for row in ll.sweep(scenario, {"api.reserved": [3, 6]}, replications=2, seed=4, raw=True).to_dict("records"):
        alone = ll.simulate(scenario.replace({"api.reserved": row["api.reserved"]}), seed=row["seed"])
        assert row.items() >= alone.totals()[row["function"]].items()


def test_points_share_their_traffic_and_follow_erlang_b(scenario):
    table = ll.sweep(scenario, {"api.reserved": [3, 6, 9]}, replications=20).query("function == 'api'")
    assert table["requests"].nunique() == 1
    expected = [ll.theory.erlang_b(5, limit) for limit in (3, 6, 9)]
    assert (table["throttles"] / table["requests"]).tolist() == pytest.approx(expected, abs=0.01)


def test_an_interval_of_a_count_never_reaches_below_zero(scenario):
    table = ll.sweep(scenario, {"api.reserved": range(5, 16)}, replications=2)
    assert table["throttles_low"].min() == 0


def test_a_function_may_return_a_scenario_or_its_result(scenario):
    def changed(limit):
        return scenario.replace({"api.reserved": limit})

    direct = ll.sweep(scenario, {"api.reserved": [3, 6]}, 2).rename(columns={"api.reserved": "limit"})
    for target in (changed, lambda limit, seed: ll.simulate(changed(limit), seed=seed)):
        pd.testing.assert_frame_equal(ll.sweep(target, {"limit": [3, 6]}, 2), direct)


def test_workers_agree_and_compile_nothing(scenario):
    def compilations(limit):
        from numba.core import event

        with event.install_recorder("numba:compile") as recorder:
            ll.simulate(scenario.replace({"api.reserved": limit}))
        return len(recorder.buffer)

    grid = {"api.reserved": range(3, 9)}
    here = ll.sweep(scenario, grid, 2, jobs=1)
    assert not ll.sweep(compilations, {"limit": range(3, 9)}, jobs=2)["value"].any()
    pd.testing.assert_frame_equal(ll.sweep(scenario, grid, 2, jobs=2), here, check_exact=True)


def busy(horizon_s):
    api = ll.Function(duration_s=ll.Exponential(mean=0.2), error_rate=0.01, traffic=ll.Poisson(rate_per_s=2000))
    return ll.Scenario(functions={"api": api}, horizon_s=horizon_s)


def test_long_runs_agree_on_threads():
    grid = {"api.reserved": [350, 400, 450]}
    here = ll.sweep(busy(200), grid, 2, jobs=1)
    pd.testing.assert_frame_equal(ll.sweep(busy(200), grid, 2, jobs=2), here, check_exact=True)


def test_a_failure_stops_the_runs_on_other_threads():
    """The first point would take hours; the second is refused at once."""
    before = set(threading.enumerate())
    with pytest.raises(ll.SweepError, match=r"horizon_s=1e\+09|horizon_s=1000000000"):
        ll.sweep(busy(1), {"horizon_s": [4e7, 1e9]}, jobs=2)
    for thread in set(threading.enumerate()) - before:
        if type(thread).__name__ != "TMonitor":  # the progress bar's
            thread.join(60)
            assert not thread.is_alive()


def test_every_point_is_checked_before_any_runs(scenario, monkeypatch):
    monkeypatch.setattr("lambdalab.simulation.sweep.run_all", lambda *_, **__: pytest.fail("ran"))
    with pytest.raises(ll.InputError, match=r"^at api.provisioned=6: .*reserved"):
        ll.sweep(scenario, {"api.provisioned": [0, 5, 6]})


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("api.reserved=3, 5,", [3, 5]),
        ("api.reserved=none,10:50:20", [None, 10, 30, 50]),
        ("api.duration_s=0.1:0.3:0.1", [0.1, 0.2, 0.3]),
        ("api.reserved=9:4:-2", [9, 7, 5]),
        ("api.architecture=arm64,x86_64", ["arm64", "x86_64"]),
        ('api.init_s={kind="uniform", low=1, high=2}, 3', [{"kind": "uniform", "low": 1, "high": 2}, 3]),
    ],
)
def test_ways_to_write_values(command, option, values):
    status, out, _ = command("--vary", option, "--json")
    assert status == 0
    assert [row[option.partition("=")[0]] for row in json.loads(out) if row["function"] == "api"] == values


def test_the_file_holds_the_python_table_and_text_stays_text(command, scenario, tmp_path):
    command("--vary", "api.reserved=3,6", "--replications", 3, "--seed", 2, "-o", tmp_path / "out.csv")
    with open(tmp_path / "out.csv") as saved:
        rows = list(csv.DictReader(saved))
    assert [row["function"] for row in rows] == 2 * ["api", "'=1+1"]
    expected = ll.sweep(scenario, {"api.reserved": [3, 6]}, 3, seed=2)
    assert [float(row["throttles_high"]) for row in rows] == expected["throttles_high"].tolist()


def test_the_printed_table_shows_intervals(command):
    _, out, _ = command("--vary", "api.reserved=3,6", "--replications", 3)
    assert len(out.splitlines()) == 5
    assert "±" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["api.reserved"], "write NAME=VALUES"),
        (["api.reserved=1:5"], "FROM:TO:STEP"),
        (["api.reserved=1:5:0"], "FROM:TO:STEP"),
        (["api.reserved=5:1:1"], "FROM:TO:STEP"),
        (["api.reserved=0:inf:1"], "FROM:TO:STEP"),
        (["api.reserved=0:1e15:1"], "limit of 250,000"),
        (["api.reserved={"], "as in the scenario file"),
        (["api.reservd=1"], "reserved"),
        (["api.reserved=1", "--vary", "api.reserved=2"], "given twice"),
        (["api.reserved=1", "-o", "no/such/folder.csv"], "cannot write"),
    ],
)
def test_bad_options_get_one_line(command, arguments, message):
    status, out, error = command("--vary", *arguments)
    assert (status, out, len(error.splitlines())) == (2, "", 1)
    assert message in error


def test_a_log_is_never_overwritten(command, tmp_path):
    log = tmp_path / "api.log"
    log.write_text("precious")
    assert command("--vary", "api.reserved=1", "-o", log)[0] == 2
    assert log.read_text() == "precious"


def test_the_scenario_file_is_never_overwritten(command, file):
    assert command("--vary", "api.reserved=1", "-o", file)[0] == 2
    assert file.read_text() == FILE


@pytest.mark.parametrize(("stop", "status"), [(KeyboardInterrupt, 130), (MemoryError, 1)])
def test_finished_points_are_given_after_a_stop(command, monkeypatch, stop, status):
    def stopping(scenario, seed):
        if scenario.functions["api"].reserved == 3:
            raise stop
        return simulate_variant(scenario, seed)

    monkeypatch.setattr(sys.modules[simulate_variant.__module__], "simulate_variant", stopping)
    code, out, error = command("--vary", "api.reserved=1:4:1", "--json")
    assert (code, [row["api.reserved"] for row in json.loads(out)]) == (status, [1, 1, 2, 2])
    assert "only the finished points" in error


def test_a_scheduler_gives_the_local_results(command):
    distributed = pytest.importorskip("distributed")
    options = ("--vary", "api.reserved=3:8:1", "--replications", 2, "--json")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        assert command(*options, "--scheduler", cluster.scheduler_address)[:2] == command(*options)[:2]
        assert cluster.scheduler.n_tasks > 0


def test_a_scheduler_that_does_not_answer(command, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        status, _, error = command("--vary", "api.reserved=1", "--scheduler", f"127.0.0.1:{ours.getsockname()[1]}")
    assert status == 2
    assert "no Dask scheduler answers" in error


def test_a_sweep_multiplies_the_traffic(command, scenario):
    rows = json.loads(command("--vary", "traffic=1,2.5", "--json")[1])
    assert [(row["traffic"], row["requests"]) for row in rows if row["function"] == "=1+1"] == [(1, 200), (2.5, 500)]
    one = ll.sweep(scenario, {"=1+1.traffic": [1, 3]})["requests"].tolist()
    assert (one[0], one[1::2]) == (one[2], [200, 600])


def test_names_in_a_tuple_change_together():
    table = ll.sweep(lambda a, b, c: a + b + c, {("a", "b"): [(1, 2), (10, 20)], "c": [0, 100]})
    assert table["value"].tolist() == [3, 103, 30, 130]


APPLICATION = """
horizon_s = 100
dependencies.db = { latency_s = 1.5 }
platform.delivery_s = 0
functions.api = { traffic = { kind = "steady", rate_per_s = 1 }, duration_s = 0.5, steps = [{ sends = "worker" }] }
functions.worker = { trigger = { kind = "async", max_retries = 0 }, steps = [{ uses = "db" }] }
"""


@pytest.fixture
def application(file):
    file.write_text(APPLICATION)
    return ll.load_scenario(file)


def test_an_application_gives_its_flows_and_dependencies(application):
    table = ll.sweep(application, {"db.connections": [0, 2]}, replications=2)
    api, worker = (table[table.function == name] for name in ("api", "worker"))
    assert (api.failed.tolist(), api.flow_lost.tolist(), api.flow_lost_high.tolist()) == ([0, 0], [100, 0], [100, 0])
    assert api.flow_latency_p99_s.iloc[1] == 2
    assert api.flow_cost_usd.tolist() == pytest.approx(table.groupby("db.connections").cost_usd.sum().tolist())
    assert worker.flow_requests.isna().all()
    assert (table["db.refused"].tolist(), table["db.peak_connections"].tolist()) == ([100, 100, 0, 0], [0, 0, 2, 2])


def test_the_command_shows_them(application, file, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["lambdalab", "sweep", str(file), "--vary", "db.connections=0,2"])
    with pytest.raises(SystemExit):
        main()
    flows, db = capsys.readouterr().out.split("Flows, from end to end")[1].split("Dependency db")
    assert [line.split()[:4] for line in flows.strip().splitlines()[1:]] == [
        ["0", "api", "100", "100"],
        ["2", "api", "100", "0"],
    ]
    assert [line.split()[:4] for line in db.strip().splitlines()[1:]] == [
        ["0", "100", "100", "0"],
        ["2", "100", "0", "2"],
    ]


def test_a_multiple_of_one_functions_traffic_reaches_its_changes(application):
    spike = application.replace({"changes": [ll.Change(at_s=20, until_s=40, set={"api.traffic.rate_per_s": 5})]})
    assert ll.sweep(spike, {"api.traffic": [1, 2]}).flow_requests.dropna().tolist() == [180, 360]


def test_the_multiple_in_a_change_can_be_swept(application):
    spike = application.replace({"changes": [ll.Change(name="spike", at_s=20, until_s=40, set={"traffic": 1})]})
    assert ll.sweep(spike, {"changes.spike.set.traffic": [2, 5]}).flow_requests.dropna().tolist() == [120, 180]


def test_a_function_with_no_traffic_has_none_to_multiply(application):
    with pytest.raises(ll.InputError, match=r"worker\.traffic: there is no traffic from outside"):
        ll.sweep(application, {"worker.traffic": [1, 2]})


def test_the_command_shows_workflows_and_named_sources(tmp_path, monkeypatch, capsys):
    (tmp_path / "app.toml").write_text("""
        functions.f.duration_s = 1
        functions.f.sources.late = { traffic = { kind = "burst", size = 2, at_s = 60 } }
        [workflows.W]
        definition = { StartAt = "A", States.A = { Type = "Task", Resource = "f", End = true } }
        traffic = { kind = "burst", size = 3 }
    """)
    monkeypatch.setattr(sys, "argv", ["lambdalab", "sweep", str(tmp_path / "app.toml"), "--vary", "f.reserved=1,3"])
    with pytest.raises(SystemExit):
        main()
    blocks = capsys.readouterr().out.strip().split("\n\n")[1:]
    rows = {
        title: [row.split()[:3] for row in body.splitlines()[1:]]
        for title, body in zip(blocks[::2], blocks[1::2], strict=True)
    }
    assert rows["Source f.late"] == [["1", "2", "1"], ["3", "2", "0"]]
    assert rows["Workflow W"] == rows["Flows from W"] == [["1", "3", "2"], ["3", "3", "0"]]
    assert "Flows, from end to end" not in rows
