"""The scenario file, the command, and input that cannot be fitted."""

import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import lambdalab as ll
from lambdalab.cli import app
from lambdalab.logs import write_log
from tests.fitting.fitting import run

SAMPLES = sorted(
    path for path in (Path(__file__).parents[1] / "logs" / "samples").glob("[!.]*") if path.stem != "expected"
)
UNTIMED = {"legacy-100ms.txt", "raw-tabs.txt", "sam-local.txt"}


def command(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)], catch_exceptions=False)


def reopened(found, folder):
    (folder / "again.toml").write_text(found.toml(), encoding="utf-8")
    return ll.load_scenario(folder / "again.toml")


@pytest.fixture
def log(tmp_path):
    write_log(run(600).invocations(), tmp_path / "api.log")
    return tmp_path / "api.log"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_each_sample_gives_a_scenario_or_a_plain_statement(sample, tmp_path):
    assert len(SAMPLES) == 22
    if sample.name in UNTIMED:
        with pytest.raises(ll.InputError, match="no timestamps"):
            ll.fit(ll.read_logs(sample))
        return
    found = ll.explain_fit(ll.read_logs(sample))
    assert reopened(found, tmp_path) == found.scenario
    assert found.backtest(1).xs("invocations", level="quantity")["replayed"].min() > 0
    assert found.scenario.platform == ll.Platform()  # a few minutes cannot tell
    assert all("traffic" in function.unknown for function in found.scenario.functions.values())


def test_the_command_writes_a_short_marked_file_and_prints_the_backtest(log, tmp_path):
    output = command(log, "-o", tmp_path / "api.toml", "--timeout", "api=20", "--architecture", "ARM64").stdout
    expected = ll.fit(ll.read_logs(log), timeout_s=20, architecture="arm64")
    assert ll.load_scenario(tmp_path / "api.toml") == expected
    assert (expected.functions["api"].timeout_s, expected.functions["api"].architecture) == (20, "arm64")
    lines = (tmp_path / "api.toml").read_text().splitlines()
    settings = [line for line in lines if re.match(r"[\w.]+ = ", line) and not line.startswith("format")]
    assert len(lines) < 50
    assert len(settings) > 8
    assert all(re.search(r"  # (fitted|assumed)", line) for line in settings)
    assert "compared with the exports on 8 figures. All are close." in output


def test_options_supply_a_whole_trigger_a_records_time_and_the_rest_of_the_day(log, tmp_path):
    options = ["--trigger", 'api={kind="sqs", batch_size=5}', "--per-record", "0.05", "--rest-of-day", "idle"]
    command(log, "-o", tmp_path / "api.toml", *options)
    scenario = ll.load_scenario(tmp_path / "api.toml")
    api = scenario.functions["api"]
    assert (api.trigger, api.timeout_s, scenario.horizon_s) == (ll.SQS(batch_size=5), 30, 86_400)
    assert not {"trigger", "trigger.batch_size", "per_record_s", "traffic"} & set(api.unknown)
    with pytest.raises(ll.InputError, match="write it in quotes"):
        command(log, "-o", tmp_path / "other.toml", "--trigger", "{kind=sqs}")


def test_no_log_or_edited_file_is_overwritten(log, tmp_path):
    edited, disguised, other = tmp_path / "api.toml", tmp_path / "link.toml", tmp_path / "other.log"
    edited.write_text("# mine")
    other.write_text("another log")
    disguised.symlink_to(log)
    before = log.read_bytes()
    for output, force, message in [
        (edited, [], "--force"),
        (log, ["--force"], "one of the logs"),
        (disguised, ["--force"], "one of the logs"),
        (other, [], "--force"),
        (tmp_path / "no" / "api.toml", [], "folder that exists"),
    ]:
        with pytest.raises(ll.InputError, match=message):
            command(log, "-o", output, *force)
    assert (log.read_bytes(), edited.read_text(), other.read_text()) == (before, "# mine", "another log")
    command(log, "-o", edited, "--force")
    assert "api" in ll.load_scenario(edited).functions


def test_text_from_a_log_stays_text(tmp_path):
    rows = run(60).invocations()
    names = ["a.b", "a_b", 'q"]\n[account]\nconcurrency = 1', "<img src=x>$é\\ \x7f", "platform"]
    versions = ["1\nhorizon_s = 1"] * 20 + ["<b>\x1b[2J\r2"] * (len(rows) - 20)
    found = ll.explain_fit(*(rows.assign(function=name, version=versions) for name in names))
    assert reopened(found, tmp_path) == found.scenario
    assert len(found.scenario.functions) == 5
    assert {"a_b", "a_b_2", names[3]} < set(found.scenario.functions)
    assert not re.search("<img|<b>|\x1b", found._repr_html_())


@pytest.mark.parametrize("bursts", [1, 3])
def test_long_values_are_wrapped_and_still_load(bursts, tmp_path):
    steps = ll.Ramp(at_s=sorted(2 * list(range(100, 3000, 100))), rate_per_s=[1, 9, 9, 1] * 14 + [1, 9])
    found = ll.explain_fit(
        run(traffic=ll.Mix(of=[steps, *(ll.Burst(size=300, at_s=777 * (n + 1)) for n in range(bursts))])).invocations()
    )
    assert max(map(len, found.toml().splitlines())) <= 120
    assert reopened(found, tmp_path) == found.scenario


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows[:0], {}, "no rows"),
        (lambda rows: rows[:3], {}, "3 requests cannot show a rate"),
        (lambda rows: rows[["start_s"]], {}, "read_logs"),
        (lambda rows: rows, {"rest_of_day": "busy"}, "must be idle or same"),
        (lambda rows: rows, {"timeout_s": 0}, "timeout_s: must be at least 1"),
        (lambda rows: rows, {"reserved": {"ap": 2}}, "did you mean 'api'"),
        (lambda rows: rows, {"trigger": "kafka"}, "must be sync, async, sqs or stream"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.fit(change(run(60).invocations()), **options)


def test_one_request_id_on_every_call_is_still_traffic():
    rows = run(600).invocations().assign(request_id="test-invoke")
    assert ll.fit(rows).functions["api"].traffic.rate_per_s == pytest.approx(len(rows) / 600, rel=0.02)


def test_a_function_that_is_left_out_is_named():
    result = run(60)
    with pytest.warns(ll.SetupWarning, match="Left out: other, because the metrics lack Duration"):
        scenario = ll.fit(result.invocations(), result.metrics().assign(function="other").drop(columns="Duration"))
    assert list(scenario.functions) == ["api"]
