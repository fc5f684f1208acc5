import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import lambdalab as ll
from lambdalab.cli import app
from lambdalab.examples import EXAMPLES
from scripts import make_example_log as recipe


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def copy_out(monkeypatch):
    """`lambdalab examples`, without the time that the store takes."""
    monkeypatch.setattr(sys.modules["lambdalab.cli.examples"], "collect_store", lambda folder: folder)
    return lambda *arguments: run("examples", *arguments)


@pytest.fixture(scope="module")
def log():
    return ll.read_logs(ll.example("orders.log.gz"))


def test_every_bundled_file_is_listed_and_small():
    files = [path for path in ll.example("api.toml").parent.iterdir() if not path.name.startswith("_")]
    assert {path.name for path in files} == set(EXAMPLES)
    assert sum(path.stat().st_size for path in files) < 1_000_000


@pytest.mark.parametrize("name", ["orders.log", "", "../__init__.py"])
def test_an_unknown_name_lists_the_choices(name):
    with pytest.raises(ll.InputError, match=r"choose api\.toml or .*orders\.log\.gz"):
        ll.example(name)


def test_copies_go_to_the_current_folder_by_default(copy_out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "simulated" in copy_out()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        name: ll.example(name).read_bytes() for name in EXAMPLES
    }
    assert copy_out().count("Already there") == len(EXAMPLES)


def test_copies_from_a_read_only_install_can_be_edited(copy_out, tmp_path, monkeypatch):
    original = tmp_path / "original"
    original.write_text("text")
    original.chmod(0o444)
    monkeypatch.setattr(sys.modules["lambdalab.cli.examples"], "example", lambda name: original)
    copy_out(tmp_path / "new" / "folder")
    assert (tmp_path / "new" / "folder" / "api.toml").stat().st_mode & 0o200


@pytest.mark.parametrize("kind", ["file", "folder", "dangling link"])
def test_nothing_is_overwritten(copy_out, tmp_path, kind):
    mine = tmp_path / "api.toml"
    if kind == "file":
        mine.write_text("mine")
    elif kind == "folder":
        mine.mkdir()
    else:
        mine.symlink_to(tmp_path / "elsewhere")
    assert f"Left alone: {mine}" in copy_out(tmp_path)
    assert sorted(os.listdir(tmp_path)) == sorted(EXAMPLES)
    assert kind != "file" or mine.read_text() == "mine"


def test_a_file_in_place_of_the_folder_is_named(copy_out, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(ll.InputError, match=r"taken.*name another folder"):
        copy_out(tmp_path / "taken")


def test_finding_an_example_loads_no_heavy_library():
    code = "import sys, lambdalab; lambdalab.example('api.toml'); print({'numpy', 'pydantic'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert done.stdout.strip() == "set()"


def test_the_scenario_throttles_far_above_its_mean_load():
    scenario = ll.load_scenario(ll.example("api.toml"))
    summary = ll.simulate(scenario).summary().loc["api"]
    assert round(scenario.functions["api"].reserved / summary.mean_concurrency) == 5
    assert 0.01 < summary.throttle_share < 0.03


def test_the_log_says_that_it_is_simulated():
    with gzip.open(ll.example("orders.log.gz"), "rt") as file:
        assert file.readline().startswith("SIMULATED")


def test_the_script_makes_a_log_like_the_bundled_one(log, tmp_path):
    # Not byte for byte: NumPy does not promise the same draws from one release to the next.
    text = recipe.log_text()
    assert text == recipe.log_text()
    (tmp_path / "again.log").write_bytes(text)
    again = ll.read_logs(tmp_path / "again.log")
    assert len(again) == pytest.approx(len(log), rel=0.1)
    medians = [table.groupby("memory_mb").duration_ms.median().to_dict() for table in (again, log)]
    assert medians[0] == pytest.approx(medians[1], rel=0.05)


def test_the_log_has_things_worth_finding(log):
    assert (log.function.unique().tolist(), log.attrs["unreadable"]) == (["orders"], 0)
    kinds = {finding.kind for finding in ll.diagnose(log).findings}
    assert kinds >= {"cold_starts", "inits_done_ahead", "errors", "timeouts", "memory_oversized"}


def test_fitting_the_log_recovers_what_made_it(log):
    fitted, true = ll.fit(log).functions["orders"], recipe.ORDERS
    assert (fitted.memory_mb, fitted.timeout_s, fitted.traffic.kind) == (true.memory_mb, true.timeout_s, "daily")
    assert fitted.cpu_share is None  # its two sizes are two versions, whose code may differ
    one_version = ll.fit(log.assign(version="1")).functions["orders"]
    assert one_version.cpu_share == pytest.approx(true.cpu_share, abs=0.03)
    assert fitted.traffic.rate_per_s == pytest.approx(true.traffic.rate_per_s, rel=0.1)
    assert fitted.traffic.peak_hour == pytest.approx(true.traffic.peak_hour, abs=0.5)


def test_the_report_says_that_the_log_is_simulated_and_blames_no_version_for_chance():
    report = ll.diagnose(ll.example("orders.log.gz")).text(verbose=True)
    assert "orders.log.gz is simulated" in report
    assert "the worst" not in report  # its two versions have one error rate


def test_the_store_goes_from_its_folder_to_a_patch_of_its_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Wrote store," in run("examples")
    assert "Left alone: store exists" in run("examples")
    report = json.loads(run("report", "store", "--json"))
    (incident,) = report["incidents"]
    # Payment runs about once a second, for 0.65 s at 2 GB. A month leaves its incident out.
    compute = next(line for line in report["bill"] if (line["function"], line["item"]) == ("Payment", "compute"))
    assert compute["month_usd"] == pytest.approx(730 * 3_600 * 0.65 * 2 * 0.0000166667, rel=0.1)
    assert (incident["start_utc"][11:16], incident["end_utc"][11:16]) == ("14:05", "14:40")
    assert (incident["function"], incident["limit"]) == ("Payment", "account.concurrency")

    fitted = ll.explain_fit("store")
    assert not any("START but no report" in note for note in fitted.notes)  # no two logs share a request id
    fitted.save("app.toml")
    scenario, truth = ll.load_scenario("app.toml"), ll.load_scenario("store-truth.toml")
    assert (len(scenario.changes), scenario.ordinary().changes) == (1, ())
    assert scenario.functions["CreateOrder"].steps == truth.functions["CreateOrder"].steps
    assert scenario.functions["Catalog"].cpu_share == pytest.approx(truth.functions["Catalog"].cpu_share, abs=0.01)

    advice = json.loads(run("recommend", "app.toml", "--json", "--patch", "plan.patch", "--template", "store.yaml"))
    assert advice["met"]  # on an ordinary day
    subprocess.run(["git", "apply", "plan.patch"], check=True)
    patched, planned = ll.load_scenario("store-truth.toml"), truth.replace(advice["set"])
    assert patched.functions == planned.functions != truth.functions
    assert patched.dependencies == planned.dependencies != truth.dependencies
