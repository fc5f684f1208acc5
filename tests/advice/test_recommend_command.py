"""`lambdalab recommend`."""

import json

import pytest
from typer.testing import CliRunner

import lambdalab as ll
from lambdalab.cli import app

FILE = """
[functions.api]
memory_mb = 1024
init_s = 5
duration_s = { kind = "uniform", low = 0.1, high = 0.3 }
traffic = { kind = "clumps", rate_per_s = 0.001, size = 3 }
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "api.toml").write_text(FILE)
    return tmp_path / "api.toml"


def run(*arguments):
    return CliRunner().invoke(app, ["recommend", *map(str, arguments)], catch_exceptions=False)


def test_it_writes_a_scenario_that_meets_the_targets(file, tmp_path):
    options = ["--throttles", "0.1%", "--traffic", 2, "--cpu-share", "50%", "--memory-used", 200]
    done = run(file, "--p99", 0.5, *options, "-o", tmp_path / "better.toml")
    better = ll.load_scenario(tmp_path / "better.toml")
    api = better.functions["api"]
    assert (api.memory_mb, api.measured_at_mb, api.provisioned, api.traffic.rate_per_s) == (448, 1024, 3, 0.002)
    assert "use 448 MB of memory and a provisioned" in " ".join(done.stdout.split())
    assert ll.simulate(better.replace({"horizon_s": 1e6})).totals()["api"]["latency_p99_s"] <= 0.5


def test_your_own_prices(file, tmp_path):
    (tmp_path / "prices.toml").write_text("[x86_64]\nprovisioned_held_usd_per_gb_s = 1e-6")
    answer = json.loads(run(file, "--p99", 1, "--prices", tmp_path / "prices.toml", "--json").stdout)
    assert answer["bill"]["recommended"]["provisioned_held"] == pytest.approx(3 * 730 * 3600 * 1e-6)


def test_with_no_answer_nothing_is_written(file, tmp_path):
    done = run(file, "--p99", 0.1, "-o", tmp_path / "better.toml")
    assert done.exit_code == 1
    assert "no setting gives" in done.stdout
    assert not (tmp_path / "better.toml").exists()


def test_it_does_not_write_over_its_input(file):
    with pytest.raises(ll.InputError, match="cannot write"):
        run(file, "--p99", 1, "-o", file)


def test_it_does_not_write_over_a_log(file, tmp_path):
    log = tmp_path / "api.log"
    log.write_text("precious")
    with pytest.raises(ll.InputError, match="--force"):
        run(file, "--p99", 1, "-o", log)
    assert log.read_text() == "precious"


def test_a_cluster_gives_the_same_answer(file):
    distributed = pytest.importorskip("distributed")
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    here = run(file, "--p99", 1, "--json").stdout
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **on_loopback) as cluster:
        assert run(file, "--p99", 1, "--json", "--scheduler", cluster.scheduler_address).stdout == here
        assert cluster.scheduler.n_tasks > 0


def test_a_time_and_a_multiple_may_carry_their_units(file):
    advice = json.loads(run(file, "--p99", "500ms", "--traffic", "2x", "--json").stdout)
    assert (advice["p99_s"], advice["traffic"]) == (0.5, 2)
    assert "such as 0.5 or 500ms" in run(file, "--p99", "soon").stderr


@pytest.mark.parametrize(
    ("command", "count"),
    [
        (["simulate"], lambda out: out["functions"]["api"]["invocations"]),
        (["report"], lambda out: out["invocations"]),
        (["sweep", "--vary", "api.init_s=1"], lambda out: out[0]["invocations"]),
    ],
)
def test_the_other_commands_multiply_traffic_too(file, command, count):
    file.write_text('[functions.api]\nduration_s = 0.1\ntraffic = { kind = "steady", rate_per_s = 1 }')
    done = CliRunner().invoke(app, [*command, str(file), "--traffic", "10", "--json"], catch_exceptions=False)
    assert count(json.loads(done.stdout)) == 36_000


def test_a_sweep_of_memory_says_when_it_cannot_change_the_speed(file):
    options = ["sweep", str(file), "--vary", "api.memory_mb=512,1024"]
    assert "no cpu_share" in CliRunner().invoke(app, options).stderr
    assert not CliRunner().invoke(app, [*options, "--vary", "api.cpu_share=0.5"]).stderr


def test_a_log_in_place_of_a_scenario_leads_to_fit():
    with pytest.raises(ll.InputError, match="lambdalab fit"):
        run(ll.example("orders.log.gz"), "--p99", 1)
