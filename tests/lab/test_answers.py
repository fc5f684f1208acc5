import json
import re
import subprocess
import sys
import tomllib

import numpy as np
import pytest

import lambdalab as ll
from lambdalab import engine, plot
from lambdalab.lab import source, timeline
from lambdalab.scenario_file.load_save import parse_scenario_file
from tests.lab.asking import API, PRESETS, ROOT, ask, controls_of, edited, read_fragment

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")

WHEELS = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / "book/_lab/wheels.txt").read_text(encoding="utf-8")))
SOURCES = """
horizon_s = 60
apis.shop = { rate_per_s = 10, burst = 10 }
[functions.worker]
duration_s = 0.1
[functions.worker.sources.orders]
trigger = { kind = "sqs", maximum_concurrency = 10 }
traffic = { kind = "burst", size = 500 }
[functions.worker.sources.admin]
trigger = { kind = "sync", gateway = "http", api = "shop" }
traffic = { kind = "steady", rate_per_s = 40 }
duration_s = 0.02
"""
SPELLINGS = {
    "sources": SOURCES,
    "dotted": 'functions.api.duration_s.kind = "exponential"\nfunctions.api.duration_s.mean = 1\n'
    'functions.api.traffic = { kind = "counts", counts = [5] }',
    "out of order": f"{API}[account]\nconcurrency = 2000\n[functions.api.trigger.retry]\nattempts = 2\n"
    '[functions.api.trigger]\nkind = "sync"',
    "mix, on Windows": '\ufeff[functions."a b"]\r\nunknown = ["timeout_s", "trigger"]\r\n'
    'duration_s = 1\r\ntraffic.kind = "mix"\r\n'
    'traffic.of = [{ kind = "burst", size = 3 }, { kind = "poisson", rate_per_s = 1 }]\r\n',
}


@pytest.mark.parametrize("name", [*PRESETS, *SPELLINGS])
def test_each_control_sets_its_own_setting_and_keeps_the_comments(name):
    toml = (PRESETS | SPELLINGS)[name]
    before = controls_of(toml)
    for path, control in before.items():
        if path[-1] in ("kind", "shape", "incident"):  # each replaces others, and has a test of its own
            continue
        values = control["stops"] or [True, False]
        place = next((i for i, one in enumerate(values) if one == control["value"]), len(values) // 2)
        value = values[place - 1 if place else 1]
        changed = edited(toml, path, value)
        assert [comment for comment in re.findall("#.*", toml) if comment not in changed] == []
        after = controls_of(changed)
        assert after[path]["value"] == value
        others = [key for key in before if key != path and not before[key]["unknown"]]
        assert [after[key]["value"] for key in others] == [before[key]["value"] for key in others]


@pytest.mark.parametrize("name", [*PRESETS, *SPELLINGS])
def test_each_choice_of_a_list_can_be_made_and_is_then_shown(name):
    toml = (PRESETS | SPELLINGS)[name]
    for path, control in controls_of(toml).items():
        if path[-1] == "kind" and name in ("application", "workflow"):  # their wiring decides their triggers
            continue
        for key, _ in (choice for choice in control["choices"] if choice[0] != control["value"]):
            assert controls_of(edited(toml, path, key))[path]["value"] == key


def test_the_traffics_shape_keeps_its_usual_rate():
    traffic, toml = ("functions", "api", "traffic"), PRESETS["api"]
    for shape in ("spike", "ramp", "daily", "burst", "schedule", "poisson"):
        toml = edited(toml, [*traffic, "shape"], shape)
        controls = controls_of(toml)
        assert (controls.get((*traffic, "rate_per_s")) or {"value": 20})["value"] == 20
        assert controls[("horizon_s",)]["value"] == (86_400 if shape == "daily" else 600)
    assert tomllib.loads(toml) == tomllib.loads(PRESETS["api"])


def test_an_outage_is_added_moved_marked_and_taken_out():
    toml = edited(f"horizon_s = 100\n{API}", ["incident"], "functions.api.error_rate")
    toml = edited(edited(toml, ["changes", 0, "at_s"], 70), ["changes", 0, "lasts_s"], 10)
    run = ask("run", toml=toml)
    assert run["marks"] == [{"from_s": 70, "to_s": 80, "label": "api is down from 70 s to 80 s"}]
    assert "20 failed (10%)" in run["said"]
    slow = edited(toml, ["incident"], "functions.api.duration_s")
    assert ask("run", toml=slow)["marks"][0]["label"] == "api takes 10 s from 70 s to 80 s"
    assert tomllib.loads(edited(slow, ["incident"], "")) == tomllib.loads(f"horizon_s = 100\n{API}")


def test_a_dependencys_outage_is_marked_on_the_charts_and_on_its_box():
    toml = f'{API}steps = [{{ uses = "db" }}]\n[dependencies.db]\noutages = [{{ start_s = 100, end_s = 160 }}]'
    run = ask("run", toml=edited(toml, ["dependencies", "db", "outages", 0, "start_s"], 200))
    assert run["marks"] == [{"from_s": 200, "to_s": 260, "label": "db is down from 200 s to 260 s"}]
    assert run["picture"].index(">db<") < run["picture"].index(">down from 200 s to 260 s<")


def test_an_edit_that_is_refused_does_not_lose_the_others():
    api = ["functions", "api"]
    found = ask("edit", toml=PRESETS["spike"], edits=[([*api, "traffic", "peak_times"], 1), ([*api, "reserved"], 7)])
    assert ("must be above" in found["refusal"], "reserved = 7" in found["toml"]) == (True, True)


def test_each_source_has_controls_and_a_line_in_the_picture():
    orders, admin = (("functions", "worker", "sources", name) for name in ("orders", "admin"))
    wanted = {(*orders, "trigger", "maximum_concurrency"), (*admin, "duration_s"), ("apis", "shop", "rate_per_s")}
    assert wanted <= controls_of(SOURCES).keys()
    answer = ask("run", toml=SOURCES, seed="0")
    for words in ("orders: SQS queue · 8.33/s", "admin: HTTP API · 40/s · 74.6% failed", "40/s at a throttle of 10/s"):
        assert words in answer["picture"]
    assert "worker.admin" in answer["summary"]
    assert ask("timeline", toml=SOURCES, seed="0", name="worker", start_s=0, span_s=1)["bars"]


def test_a_ramp_and_a_lognormal_keep_their_shape_and_a_guess_becomes_known():
    api = ["functions", "api"]
    toml = PRESETS["spike"] + 'unknown = ["duration_s", "timeout_s"]'
    toml = edited(edited(toml, [*api, "traffic", "rate_per_s"], 50), [*api, "duration_s", "median"], 2)
    settings = tomllib.loads(edited(toml, [*api, "reserved"], None))["functions"]["api"]
    assert settings["traffic"]["rate_per_s"] == [50, 50, 300, 300, 50]
    assert settings["duration_s"] == {"kind": "lognormal", "median": 2, "p99": 8}
    assert (settings["unknown"], "reserved" in settings) == (["timeout_s"], False)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("", "functions: is required"),
        ("horizon_s = ", "the scenario is not valid TOML"),
        ("a = " + "[" * 5_000, "not valid TOML"),
        ("horizon_s = " + "9" * 5_000, "not valid TOML"),
        (API + "memory = 5", "did you mean 'memory_mb'"),
        ('template = "stack.yaml"\n' + API, "template: the lab has no file named stack.yaml"),
        ('[functions.a]\ntraffic = { kind = "mix", of = [{ kind = "trace", file = "~a/day.csv" }] }', "reads no file"),
        (API + '[[changes]]\nat_s = 1\nset."api.traffic" = { kind = "trace", file = "day.csv" }', "reads no file"),
        (API + "#" * source.MAX_CHARACTERS, "the lab takes up to 1,000,000 characters"),
        ("horizon_s = 1e9\n" + API.replace("= 2", "= 1e3"), "over the limit of"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_input_gets_a_message(toml, message):
    assert message in ask("run", toml=toml, seed="0")["error"]


def test_warnings_and_seeds():
    checked = ask("check", toml=API + 'timeout_s = 60\ntrigger = { kind = "sqs" }', seed="5")
    assert "visibility" in checked["warnings"][0]
    assert ask("run", toml=API, seed="1.5") == {"error": "seed: must be a whole number, not '1.5'"}


def test_a_notebooks_link_holds_its_scenario_or_says_why_not():
    scenario = ll.Scenario(**tomllib.loads(PRESETS["application"]))
    html = plot.lab_link(scenario, "<b>", seed=3)._repr_html_()
    toml, seed = read_fragment(re.search(r'#([^"]+)', html)[1].replace("&amp;", "&"))
    assert (ll.Scenario(**parse_scenario_file(toml).settings), seed, "<b>" in html) == (scenario, "3", False)
    long = scenario.replace({"api.traffic": ll.Times(at_s=np.linspace(0, 99, 20_000))})
    assert "too long for a link" in repr(plot.lab_link(long))


def test_charts_of_a_case_worked_by_hand():
    """Two requests a second of 1 s each, with room for one: every other one is throttled."""
    [(_, shown)] = ask("run", toml=f"horizon_s = 300\n{API}reserved = 1", seed="0")["functions"]
    charts = {chart["title"]: chart for chart in shown["charts"]}
    lines = {line["label"]: line["y"] for chart in charts.values() for line in chart["series"]}
    assert charts["Invocations"]["x"][:3] == [0, 2, 4]
    assert [set(lines[label][1:-2]) for label in ("invocations", "throttles", "busy", "latency")] == [{1}] * 4
    assert {one["label"]: one["share"] for one in shown["headlines"]}["Throttles"] == "50%"


def test_a_long_drain_is_drawn_in_few_points_that_add_up():
    toml = 'horizon_s = 10\n[functions.a]\nduration_s = 1\nreserved = 1\ntraffic = { kind = "burst", size = 500 }\n'
    run = ask("run", toml=toml + 'trigger = { kind = "stream", batch_size = 1 }', seed="0")
    chart = run["functions"][0][1]["charts"][0]
    assert len(chart["x"]) <= 401
    assert sum(chart["series"][0]["y"][:-1]) * chart["x"][1] == pytest.approx(500)


@pytest.mark.parametrize("name", PRESETS)
def test_a_window_holds_the_rows_of_the_whole_run(name):
    scenario = ll.Scenario(**tomllib.loads(PRESETS[name]))
    function, window_s = [*scenario.functions][-1], (scenario.horizon_s * 0.3, scenario.horizon_s * 0.4)
    whole = ll.simulate(scenario, 2, record=True).tallies[function].invocations
    within = (whole["end_s"] >= window_s[0]) & (whole["start_s"] < window_s[1])
    rows, end_s = engine.invocations_between(scenario, 2, function, window_s, most=10**6)
    assert (end_s, within.any()) == (window_s[1], True)
    for key, column in rows.items():
        np.testing.assert_array_equal(column, whole[key][within])


def test_timeline_of_a_case_worked_by_hand():
    toml = '[functions.a]\nduration_s = 1\ninit_s = 2\ntraffic = { kind = "times", at_s = [0, 1, 8] }'
    bars = ask("timeline", toml=toml, seed="0", name="a", start_s=0, span_s=10)["bars"]
    expected = {"init": [[0, 0, 2], [1, 1, 3]], "warm": [[1, 8, 9]], "cold or reset": [[0, 2, 3], [1, 3, 4]]}
    assert {one["label"]: one["at"] for one in bars} == expected
    assert {one["colour"] for one in bars} <= set(plot.COLOURS)
    assert ask("timeline", toml=toml, seed="0", name="a", start_s=50, span_s=10)["bars"] == []


def test_a_crowded_timeline_is_cut_short_and_says_so():
    found = ask("timeline", toml=API.replace("= 2", "= 500"), seed="0", name="api", start_s=10, span_s=3_000)
    assert (found["lanes"], found["to_s"] < 200) == (timeline.MOST_ENVIRONMENTS, True)
    assert sum(len(one["at"]) for one in found["bars"]) <= timeline.MOST_BARS
    assert re.search(r"60 of 5\d\d environments.*too crowded", found["caption"])


def test_the_lab_needs_only_its_wheels():
    """Everything up to the compiled engine, with any other installed package refused."""
    allowed = {name.replace("-", "_") for name in WHEELS} | {
        "lambdalab",
        "tests",
        "yaml",
        "tree_sitter",
        "tree_sitter_hcl",
    }
    code = f"""
import os, sys

class OnlyWheels:
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] not in {allowed} | sys.stdlib_module_names and not name.startswith("_sysconfig"):
            raise ModuleNotFoundError(name + " is not in the lab")

import xopen  # which wants a backport on this Python, and none on the lab's
sys.meta_path.insert(0, OnlyWheels)
os.environ["NUMBA_DISABLE_JIT"] = "1"
from tests.lab.asking import ROOT, as_files, ask
for question in ("check", "run", "advise"):
    assert "error" not in ask(question, toml=sys.argv[1])
assert "error" not in ask("timeline", toml=sys.argv[1], name="api", start_s=0, span_s=1)
assert "error" not in ask("open", toml="", files=as_files(ROOT / "lambdalab/examples/template.yaml"))
"""
    toml = 'horizon_s = 9\nfunctions.api = { duration_s = 1, reserved = 2, traffic = { kind = "burst", size = 3 } }'
    done = subprocess.run([sys.executable, "-c", code, toml], capture_output=True, text=True, cwd=ROOT)
    assert done.stderr == ""


def test_the_wheels_have_the_versions_that_are_tested():
    pinned = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / "constraints.txt").read_text(encoding="utf-8")))
    assert [name for name, version in WHEELS.items() if pinned[name] != version] == ["numpy"]


def test_a_request_that_passes_through_two_functions_is_not_counted_twice():
    chain = f'horizon_s = 10\n{API}steps = [{{ calls = "auth" }}]\n[functions.auth]\nduration_s = 0.1\nerror_rate = 1\n'
    said = ask("run", toml=chain, seed="0")["said"]
    assert said == "Simulated 2 functions: 20 failed in api (100%)."


TABLE = """
horizon_s = 60
dependencies.Orders.table = { write_units = 5, read_units = 5 }
functions.audit = { per_record_s = 0.01, trigger = { kind = "stream", table = "Orders" } }
functions.api = { traffic = { kind = "steady", rate_per_s = 2 }, steps = [{ uses = "Orders", write_units = 2 }] }
"""


def test_a_table_has_controls_and_is_drawn_with_its_load():
    table = ask("check", toml=TABLE, seed="0")["last"][0]
    assert [control["path"][-1] for control in table["controls"]] == ["write_units", "read_units", "keys"]
    edited = ask("edit", toml=TABLE, edits=[[table["controls"][0]["path"], 8]])["toml"]
    drawn = ask("run", toml=edited, seed="0")["picture"]
    assert "mean 4 of 8 write units" in drawn
    assert drawn.index(">api<") < drawn.index(">Orders<") < drawn.index(">audit<")


def test_a_function_with_no_outside_callers_has_no_controls_for_them():
    def labels(toml):
        return {control["label"] for control in controls_of(toml).values()}

    assert "Caller's tries" in labels(API) - labels(PRESETS["workflow"])


def test_the_line_about_a_run_counts_requests_that_never_finished():
    stuck = edited(PRESETS["queue"], ["functions", "worker", "trigger", "kind"], "stream")
    assert ask("run", toml=stuck)["said"].startswith("Simulated 50,000 requests: 50,000 never finished")


def test_the_line_about_a_run_counts_double_writes():
    run = ask("run", toml=edited(PRESETS["application"], ["dependencies", "db", "connections"], 200))
    double_writes = json.loads(run["json"])["functions"]["worker"]["double_writes"]
    assert (double_writes > 100, f"{double_writes:,} wrote twice" in run["said"]) == (True, True)
    assert "nothing failed" not in run["said"]
