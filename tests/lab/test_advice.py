"""The lab's verdict, plan and headroom, for a scenario and for the reader's own template."""

import json
import re
import shutil
import tomllib
from threading import Event

import pytest

import lambdalab as ll
from lambdalab.lab.editing import with_plan
from lambdalab.lab.source import ScenarioSource
from tests.lab.asking import API, PRESETS, ROOT, as_files, ask, controls_of, edited

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")

SAM, TERRAFORM = (ROOT / "tests/lab/templates" / name for name in ("template.yaml", "main.tf"))
ORDERS = ("functions", "Orders")
WORKLOAD = {
    (*ORDERS, "traffic", "rate_per_s"): 0.2,
    (*ORDERS, "duration_s"): 5,
    (*ORDERS, "uses", "Stock", "write_units"): 1,
    ("functions", "Nightly", "duration_s"): 20,
}


def filled_in(files):
    toml = ask("open", toml="", files=files)["toml"]
    for path, value in WORKLOAD.items():
        toml = edited(toml, path, value, files)
    return toml


def test_the_lab_opens_on_an_api_that_copes():
    assert next(iter(PRESETS)) == "api"
    advice = ask("advise", toml=PRESETS["api"])
    assert (advice["copes"], advice["findings"], advice["planned"]) == (True, [], None)


def test_an_outage_is_no_matter_of_load_but_gets_no_all_clear():
    down = edited(PRESETS["api"], ["incident"], "functions.api.error_rate")
    scenario, verdict = ll.Scenario(**tomllib.loads(down)), ask("advise", toml=down)["verdict"]
    assert re.match(r"(19|20)[.\d]*% of api's requests fail because of the outage of api at 4 min\.", verdict)
    assert ll.diagnose(scenario).headline.startswith(verdict)
    rare = ask("advise", toml=f"{PRESETS['api']}error_rate = 0.005")
    assert (rare["copes"], rare["has_caveat"]) == (True, True)


def test_a_p99_target_is_judged_as_headroom_judges_it():
    toml = f"{API}reserved = 9"  # every call takes 1 s
    scenario = ll.Scenario(**tomllib.loads(toml))
    for p99, copes, words in (("2", True, "It meets the p99 target of 2 s."), ("0.5", False, "It misses the p99")):
        advice, theirs = ask("advise", toml=toml, p99=p99), ll.headroom(scenario, float(p99))
        assert advice["copes"] is theirs.copes is copes
        assert words in advice["verdict"]
        assert ("--p99 0.5" in advice["for_target"]) is not copes
        assert ask("headroom", toml=toml, p99=p99)["headline"] == theirs.headline
    for wrong in ("0", "-1", "nan", "fast"):
        assert "number of seconds above 0" in ask("advise", toml=toml, p99=wrong)["error"]


def test_a_daily_schedule_is_shown_as_one():
    files, traffic = as_files(SAM), ("functions", "Nightly", "traffic")
    toml = ask("open", toml="", files=files)["toml"]
    shown = {path[3]: one["value"] for path, one in controls_of(toml, files).items() if path[:3] == traffic}
    assert shown == {"shape": "schedule", "size": 1, "every_s": 86_400, "at_s": 18 * 3_600}  # 03:00 in Tokyo
    hourly = edited(toml, (*traffic, "every_s"), 3_600, files)
    assert controls_of(hourly, files)[*traffic, "every_s"]["value"] == 3_600


def test_the_answers_are_those_of_check():
    toml = f"{API}reserved = 1"
    scenario = ll.Scenario(**tomllib.loads(toml))
    check, advice = ll.check(scenario, seed=2), ask("advise", toml=toml, seed="2")
    assert (advice["copes"], advice["set"]) == (False, check.set)
    assert advice["findings"][0]["level"] == "cause"
    assert check.findings[0].title in advice["findings"][0]["title"]
    assert ask("headroom", toml=toml, seed="2")["headline"] == ll.headroom(scenario, seed=2).headline
    assert ll.Scenario(**tomllib.loads(advice["planned"])) == scenario.replace(check.set)


@pytest.mark.parametrize(
    ("name", "plan"),
    [
        ("spike", {"api.reserved": 1_500, "account.concurrency": 2_000}),
        ("spike", {"api.trigger.retry.attempts": 3, "api.provisioned": 4}),
        ("retry-storm", {"api.trigger.retry.timeout_s": None, "api.reserved": None}),
        ("queue", {"worker.trigger.maximum_concurrency": None, "worker.trigger.visibility_timeout_s": 60}),
        ("application", {"worker.steps.0.idempotency_key": True, "dependencies.db.proxy": {}}),
        ("application", {"changes.0.set.dependencies.db.latency_s": 0.1}),
        ("workflow", {"workflows.Import.states.EachRow.MaxConcurrency": 5}),
    ],
)
def test_a_plan_is_written_into_the_readers_own_text(name, plan):
    toml = PRESETS[name]
    planned = with_plan(ScenarioSource(toml), plan)
    assert ll.Scenario(**tomllib.loads(planned)) == ll.Scenario(**tomllib.loads(toml)).replace(plan)
    assert re.findall("#.*", planned) == re.findall("#.*", toml)


def test_a_search_and_a_run_can_be_stopped():
    (stop := Event()).set()
    busy = API.replace("= 2", "= 900")
    for question in ("advise", "run"):
        assert ask(question, stop, toml=busy) == {"stopped": True}
    assert ask("timeline", stop, toml=busy, name="api", start_s=3_000, span_s=1) == {"stopped": True}


def test_a_template_has_a_picture_and_empty_controls_but_no_made_up_results():
    files = as_files(SAM)
    toml = ask("open", toml="", files=files)["toml"]
    unknown = {path for path, one in controls_of(toml, files).items() if one["unknown"] and one["value"] is None}
    inits = {("functions", name, "init_s") for name in ("Orders", "Nightly")}
    assert unknown == {*WORKLOAD, *inits, (*ORDERS, "uses", "Stock", "read_units")}
    run = ask("run", toml=toml, files=files)
    assert (dict(run["functions"]), run["summary"]) == ({"Orders": None, "Nightly": None}, "")
    assert "traffic and duration unknown" in run["picture"]
    assert "Nightly is not simulated. It lacks duration_s" in dict(run["left_out"])["Nightly"]
    advice = ask("advise", toml=toml, files=files)
    assert (advice["copes"], advice["needs"][0][:20]) == (None, "Fill in the controls")


def test_a_template_does_not_cope_while_only_its_schedule_is_simulated():
    files = as_files(SAM)
    toml = ask("open", toml="", files=files)["toml"]
    assert "`Orders.traffic`" in ask("advise", toml=toml, files=files)["needs"][0]
    toml = edited(toml, ("functions", "Nightly", "duration_s"), 0.1, files)
    advice = ask("advise", toml=toml, files=files)
    assert advice["copes"] is None
    assert "`Orders.duration_s`" in advice["needs"][0]
    assert "Nightly" not in advice["needs"][0]
    assert advice["verdict"].startswith("Whether it copes with its traffic is unknown")
    assert ask("headroom", toml=toml, files=files) == {"headline": ""}


def test_a_plan_that_rests_on_an_unknown_points_to_its_control():
    files = as_files(SAM)
    toml = ask("open", toml="", files=files)["toml"]
    for path in [*WORKLOAD][:3]:
        toml = edited(toml, path, WORKLOAD[path], files)
    advice = ask("advise", toml=toml, files=files)
    assert "depends on Nightly.duration_s." in advice["effect"]
    assert advice["needs"] == ["Fill in the controls that are marked unknown: `Nightly.duration_s`."]
    assert "in the scenario" not in advice["effect"]


def test_a_terraform_files_findings_are_those_of_check():
    files = as_files(TERRAFORM)
    advice = ask("advise", toml=ask("open", toml="", files=files)["toml"], files=files)
    theirs = [one for one in ll.check(TERRAFORM).findings if one.level != "note"]
    assert [one["title"] for one in advice["findings"]] == [f"{one.function}: {one.title}" for one in theirs]
    assert advice["findings"][0]["paragraphs"][0] == f"In main.tf, line {theirs[0].line}."
    assert "visibility_timeout_seconds" in advice["edits"][0]
    # The fault is the file's, so it stays. The page then tells that the plan has nothing left to apply.
    assert ask("advise", toml=advice["planned"], files=files)["planned"] == advice["planned"]


def test_a_filled_in_template_gets_the_answer_of_check_and_its_plan_cures_it(tmp_path):
    files = as_files(SAM)
    toml = filled_in(files)
    shutil.copy(SAM, tmp_path)
    (tmp_path / "app.toml").write_text(toml, encoding="utf-8")
    advice, check = ask("advise", toml=toml, files=files), ll.check(tmp_path / "app.toml")
    assert (advice["copes"], advice["set"]) == (False, check.set)
    assert any("ReservedConcurrentExecutions" in edit for edit in advice["edits"])
    assert 'template = "template.yaml"' in advice["planned"]
    assert ask("advise", toml=advice["planned"], files=files)["copes"]


def test_every_unknown_of_a_stack_with_a_workflow_and_a_table_has_a_control():
    files = as_files(ll.example("store.yaml"))
    toml = ask("open", toml="", files=files)["toml"]
    while unknown := [path for path, control in controls_of(toml, files).items() if control["unknown"]]:
        toml = edited(toml, unknown[0], 0.25, files)
    assert tomllib.loads(toml)["workflows"]["Returns"]["branches"] == {
        "IsAccepted": {"PayBack": 0.25, "Declined": 0.75}
    }
    assert ask("run", toml=toml, files=files)["left_out"] == []


def test_a_link_has_a_templates_settings_and_nothing_else_of_it():
    sam, terraform = as_files(SAM), as_files(TERRAFORM)
    for files, toml in ((sam, filled_in(sam)), (terraform, ask("open", toml="", files=terraform)["toml"])):
        shared = ask("check", toml=toml, files=files)["shareable"]
        assert not re.search(r"PRIVATE|template\.yaml|main\.tf|123456789012", shared, re.IGNORECASE)
        assert json.loads(ask("run", toml=shared)["json"]) == json.loads(ask("run", toml=toml, files=files)["json"])


def test_a_new_version_of_a_template_keeps_what_was_filled_in_and_another_template_does_not():
    toml = filled_in(as_files(SAM))
    assert ask("open", toml=toml, files=as_files(SAM))["toml"] == toml
    assert "functions.Fulfil" in ask("open", toml=toml, files=as_files(ll.example("template.yaml")))["toml"]


def test_a_scenario_file_opens_as_it_is_and_any_other_file_gets_a_message(tmp_path):
    assert ask("open", toml="", files=as_files(ll.example("api.toml")))["toml"] == ll.example("api.toml").read_text()
    for name, content in (("photo.png", b"\x89PNG\0\xff"), ("empty.yaml", b""), ("bad.tf", b"resource {{")):
        (tmp_path / name).write_bytes(content)
        assert ask("open", toml="", files=as_files(tmp_path / name))["error"].startswith(name)
