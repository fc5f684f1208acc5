"""The lab in Chromium. Python takes seconds to load there, so the tests share one page."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import lambdalab as ll
from lambdalab.lab.link import MAX_LINK_CHARACTERS
from lambdalab.scenario_file.load_save import toml_of
from lambdalab.simulation.result import json_of
from tests.book.lab_page import BUILT, LabPage, served
from tests.book.page_rules import CUT_OFF, FRAMES, PHONE, TOO_WIDE, chromium
from tests.engine.scenarios import scenarios
from tests.engine.test_application_properties import applications
from tests.lab.asking import read_fragment

pytestmark = [
    pytest.mark.book,
    pytest.mark.xdist_group("lab"),
    pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning"),
]

expect.set_options(timeout=120_000)  # for a loaded computer

ROOT = Path(__file__).parents[2]
PRESETS = {path.stem[2:]: path for path in sorted(ROOT.glob("book/_lab/presets/*.toml"))}
CHAPTERS = re.findall(r"file: (notebooks/\S+)", (ROOT / "_toc.yml").read_text(encoding="utf-8"))
TEMPLATES = ROOT / "tests/lab/templates"
DESKTOP = {"width": 1280, "height": 900}
SMALL = """horizon_s = 10
[functions.api]
duration_s = 1  # a comment
reserved = 5
traffic = { kind = "burst", size = 8 }
"""
ENDLESS = SMALL.replace("horizon_s = 10", "horizon_s = 1e7").replace('"burst", size = 8', '"poisson", rate_per_s = 9e3')
COPES, DOES_NOT_COPE = "It copes with its traffic.", "It does not cope with its traffic."
SLOW_TO_JUDGE = PRESETS["application"].read_text(encoding="utf-8").replace("rate_per_s = 20", "rate_per_s = 200")
RECORD_VERDICTS = """() => {
    const verdict = document.getElementById('lab-verdict');
    window.verdicts = [];
    new MutationObserver(() => verdicts.push(verdict.textContent)).observe(verdict, {childList: true});
}"""
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.getElementById('lab').dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}));
}"""
# The colour just under the top of the first chart, at each share of its width.
TOP_OF_CHART = """shares => {
    const canvas = document.querySelector('#lab-charts canvas'), area = document.querySelector('#lab-charts .u-over');
    const pixel = x => [...canvas.getContext('2d').getImageData(x, area.offsetTop + 2, 1, 1).data];
    return shares.map(share => pixel(area.offsetLeft + share * area.offsetWidth));
}"""
BACKLOG = """[functions.worker]
duration_s = { kind = "exponential", mean = 0.2 }
error_rate = 0.01
traffic = { kind = "burst", size = 5_000_000 }
trigger = { kind = "sqs", max_receive_count = 2 }
"""


@pytest.fixture(scope="module")
def address():
    with served() as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def lab(browser, address):
    with browser.new_context(viewport=DESKTOP, permissions=["clipboard-read", "clipboard-write"]) as context:
        lab = LabPage(context, f"{address}book/lab.html#toml={quote(SMALL)}&seed=7")
        lab.opened_with = lab.toml(), lab.page.get_by_label("Seed").input_value(), lab.numbers()
        yield lab
        assert lab.script_errors == []
        assert [one.url for one in lab.requested if not one.url.startswith((address, "data:", "blob:"))] == []


def assert_same(ours, theirs):
    """Counts are equal. Other numbers may differ in their last bits, as two C libraries' exp and log do."""
    assert {table: list(rows) for table, rows in ours.items()} == {table: list(rows) for table, rows in theirs.items()}
    for table, rows in theirs.items():
        for name, row in rows.items():
            close = {key: pytest.approx(one, rel=1e-9) if isinstance(one, float) else one for key, one in row.items()}
            assert ours[table][name] == close, f"{table}.{name}"


def command_line(path, seed):
    command = [Path(sys.executable).with_name("lambdalab"), "simulate", path, "--seed", str(seed), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_a_link_opens_its_scenario_and_runs_it(lab):
    toml, seed, numbers = lab.opened_with
    assert (toml, seed) == (SMALL, "7")
    assert [numbers["functions"]["api"][key] for key in ("requests", "succeeded", "throttles")] == [8, 5, 3]


@pytest.mark.parametrize("name", PRESETS)
def test_presets_give_the_command_lines_numbers(lab, name):
    """They have every trigger, and an application."""
    lab.open(PRESETS[name].read_text(encoding="utf-8"), seed=3)
    assert_same(lab.numbers(), command_line(PRESETS[name], seed=3))
    assert lab.page.locator("#lab-picture svg", has_text="worker").count() == (name == "application")
    assert lab.page.locator("#lab-charts canvas").count() >= 4
    assert re.match(r"[1-9][\d,]* invocations on", lab.text("caption"))


def test_a_large_backlog_gives_the_command_lines_numbers(lab, tmp_path):
    (tmp_path / "backlog.toml").write_text(BACKLOG)
    lab.open(BACKLOG, seed=1)
    assert_same(lab.numbers(), command_line(tmp_path / "backlog.toml", seed=1))


@settings(max_examples=40, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(scenario=scenarios(drain_s=1e4) | applications(drain_s=1e4), seed=st.integers(0, 2**64))
def test_random_scenarios_give_the_same_numbers(lab, scenario, seed):
    lab.open(toml_of(scenario), seed)
    assert_same(lab.numbers(), json.loads(json_of(ll.simulate(scenario, seed))))


def test_every_listed_example_runs(lab):
    examples = lab.page.locator("#lab-examples optgroup:not([label=Presets]) option")
    for fragment in examples.evaluate_all("options => options.map(option => option.value)"):
        lab.page.get_by_label("Start from").select_option(fragment)
        lab.wait()
        assert lab.toml() == read_fragment(fragment)[0]
        assert lab.numbers()["functions"]


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_chapter_links_to_a_scenario_that_the_lab_lists(lab, chapter):
    page = (BUILT / f"{chapter}.html").read_text(encoding="utf-8")
    links = re.findall(r'<a href="\.\./book/lab\.html#([^"]+)">Open in the lab</a>', page)
    listed = lab.page.locator("#lab-examples option").evaluate_all("options => options.map(option => option.value)")
    assert links
    assert {link.replace("&amp;", "&") for link in links} <= set(listed)
    assert "127.0.0.1:8000" not in page


def test_controls_and_toml_stay_in_step_by_keyboard(lab):
    lab.open(SMALL)
    page, reserved = lab.page, lab.page.get_by_role("spinbutton", name="Reserved concurrency")
    reserved.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    lab.wait()
    assert lab.toml() == SMALL.replace("reserved = 5", "reserved = 7")
    assert lab.numbers()["functions"]["api"]["throttles"] == 1
    expect(page.get_by_role("slider", name="Reserved concurrency")).to_be_focused()

    page.get_by_label("The scenario, as TOML").fill(SMALL.replace("reserved = 5", "reserved = 2"))
    expect(reserved).to_have_value("2")
    lab.wait()
    assert lab.numbers()["functions"]["api"]["throttles"] == 6

    page.get_by_label("Invoked by").focus()
    page.keyboard.type("SQS")
    expect(page.get_by_role("slider", name="Batch size")).to_be_visible()
    expect(page.get_by_label("Invoked by")).to_be_focused()
    lab.wait()


def test_a_mistake_gets_the_packages_message_and_a_control_can_undo_it(lab):
    lab.open(SMALL)
    lab.page.get_by_text("Timeout, memory and errors").click()
    for value, message in (("0.5", "functions.api.timeout_s: must be at least 1, not 0.5"), ("2", "")):
        lab.enter("Timeout (s)", value)
        assert lab.text("error") == message
    assert lab.numbers()["functions"]["api"]["succeeded"] == 5


def test_typing_a_value_and_pressing_run_gives_its_results(lab):
    lab.open(SMALL)
    lab.type("Reserved concurrency", "7")
    lab.page.locator("#lab-run").click(delay=30)
    lab.wait()
    assert lab.text("status").startswith("Simulated")
    assert lab.numbers()["functions"]["api"]["throttles"] == 1


def test_a_box_that_cannot_be_empty_gets_its_value_back(lab):
    lab.open(SMALL)
    size = lab.page.get_by_role("spinbutton", name="Requests together")
    size.fill("")
    size.press("Tab")
    expect(size).to_have_value("8")
    lab.wait()
    assert lab.toml() == SMALL
    lab.enter("Requests together", "9")
    assert lab.numbers()["functions"]["api"]["throttles"] == 4


def test_back_and_undo_restore_what_another_example_trigger_or_shape_replaced(lab):
    page, text = lab.page, lab.page.get_by_label("The scenario, as TOML")
    own = SMALL + 'trigger = { kind = "sync", retry = { attempts = 3 } }\n'
    lab.open(SMALL)
    text.fill(own)
    lab.wait()
    undos = {
        "Start from": page.go_back,
        "Invoked by": lambda: lab.press("Undo"),
        "Traffic": lambda: page.keyboard.press("Control+z"),
    }
    for label, undo in undos.items():
        page.get_by_role("combobox", name=label, exact=True).select_option(index=2)
        expect(text).not_to_have_value(own)
        undo()
        expect(text).to_have_value(own)
        lab.wait()


def test_undo_takes_back_each_number_slider_and_text_in_turn(lab):
    lab.open(SMALL)
    page, text = lab.page, lab.page.get_by_label("The scenario, as TOML")
    lab.enter("Reserved concurrency", "12")
    lab.type("Requests together", "30")
    page.keyboard.press("Tab")  # to its slider, before the 30 has reached the text
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    lab.wait()
    text.press("Control+End")
    page.keyboard.type("# a note")
    reserved = SMALL.replace("reserved = 5", "reserved = 12")
    for earlier in (reserved.replace("= 8", "= 50"), reserved.replace("= 8", "= 30"), reserved, SMALL):
        lab.press("Undo")
        expect(text).to_have_value(earlier)
        lab.wait()
    expect(page.get_by_role("spinbutton", name="Reserved concurrency")).to_have_value("5")
    page.go_forward()
    expect(text).to_have_value(reserved)
    lab.wait()
    lab.press("Undo")
    expect(page.locator("#lab-notice")).to_contain_text("To redo it")
    lab.wait()
    lab.enter("Reserved concurrency", "6")
    assert lab.text("notice") == ""


def test_a_p99_target_is_judged_and_is_kept_in_the_link(lab):
    lab.open(SMALL.replace("reserved = 5", "reserved = 9"))
    lab.page.get_by_label("p99 target (s)").press_sequentially("0.5")
    assert lab.answer() == f"{COPES} It misses the p99 target of 500 ms, in api."
    lab.page.wait_for_url(re.compile(r"p99=0\.5"))
    fragment = lab.page.url.partition("#")[2]
    lab.open(SMALL)
    expect(lab.page.get_by_label("p99 target (s)")).to_have_value("")
    lab.follow(fragment)
    expect(lab.page.get_by_label("p99 target (s)")).to_have_value("0.5")
    lab.wait()


def test_the_traffics_shape_and_an_outage_have_controls_and_the_outage_is_marked(lab):
    lab.open(PRESETS["application"].read_text(encoding="utf-8"))
    steady = lab.numbers()["functions"]["api"]["requests"]
    lab.page.get_by_label("Incident").select_option(label="db has an outage")
    lab.enter("Starts at (s)", "300")
    assert lab.text("marks") == "Shaded: db is down from 300 s to 380 s."
    expect(lab.page.locator("#lab-picture")).to_contain_text("down from 300 s to 380 s")
    assert lab.numbers()["functions"]["api"]["failed"] == pytest.approx(20 * 80, rel=0.1)
    before, during = lab.page.evaluate(TOP_OF_CHART, [0.25, 0.56])
    assert (before[3], during[3] > 0) == (0, True)

    lab.page.get_by_role("combobox", name="Traffic", exact=True).select_option(label="A spike")
    lab.enter("Peak, times the usual", "3")  # for a quarter of the run
    assert lab.numbers()["functions"]["api"]["requests"] == pytest.approx(1.5 * steady, rel=0.05)


def test_the_answer_is_the_command_lines_and_its_plan_can_be_applied(lab):
    lab.open(SMALL)
    scenario = ll.Scenario(**tomllib.loads(SMALL))
    reserved = ll.check(scenario).set["api.reserved"]
    assert lab.answer() == DOES_NOT_COPE
    assert lab.text("headroom") == "Headroom. " + ll.headroom(scenario).headline.replace("`", "")
    expect(lab.page.locator("#lab-advice summary").first).to_contain_text("cause api:")
    lab.press("Apply the plan")
    assert lab.answer() == COPES
    assert lab.toml() == SMALL.replace("reserved = 5", f"reserved = {reserved}")
    expect(lab.page.locator("#lab-compared dd")).to_have_text([re.compile("3 failed"), re.compile("nothing failed")])


def test_an_answer_goes_with_the_first_key_and_a_slow_one_holds_up_nothing(lab):
    lab.open(SMALL.replace("reserved = 5", "reserved = 9"))
    assert lab.answer() == COPES
    lab.type("Reserved concurrency", "2")
    assert ("cope" in lab.text("answer"), "Headroom" in lab.text("answer")) == (False, False)
    assert lab.answer() != COPES

    lab.open(SLOW_TO_JUDGE)
    lab.page.wait_for_timeout(1_000)
    assert lab.text("verdict") == "Working out the verdict…"
    lab.page.evaluate(RECORD_VERDICTS)
    lab.open(SMALL.replace("reserved = 5", "reserved = 9"))
    assert lab.answer() == COPES
    assert DOES_NOT_COPE not in lab.page.evaluate("verdicts")


def test_a_template_is_checked_and_filled_in_and_stays_in_the_browser(lab):
    page, first_request = lab.page, len(lab.requested)
    with page.expect_file_chooser() as chooser:
        lab.press("Open your template")
    chooser.value.set_files(TEMPLATES / "template.yaml")
    expect(page.locator("#lab-picture")).to_contain_text("traffic and duration unknown")
    assert lab.text("headlines") == ""
    for name, label, value in (
        ("Orders", "Requests a second", "0.2"),
        ("Orders", "Duration", "5"),
        ("Nightly", "Duration", "9"),
    ):
        box = page.locator("details", has_text=f"Workload of {name}").get_by_role("spinbutton", name=label)
        expect(box).to_have_attribute("placeholder", "unknown")
        box.press_sequentially(value)
    page.keyboard.press("Enter")
    expect(page.locator("#lab-verdict")).to_have_text(DOES_NOT_COPE)
    assert "ReservedConcurrentExecutions" in lab.text("plan")

    numbers = lab.numbers()
    lab.press("Pin this run")
    lab.press("Copy link")
    expect(page.locator("#lab-notice")).to_contain_text("not your file")
    link = page.evaluate("navigator.clipboard.readText()")
    assert not re.search(r"PRIVATE|template\.yaml", link + page.url, re.IGNORECASE)
    lab.follow(link.partition("#")[2])
    lab.wait()
    assert lab.numbers() == numbers
    for request in lab.requested[first_request:]:  # only the lab's own scripts, with nothing attached
        assert request.url.startswith("blob:") or re.fullmatch(r"[^?]*/_static/[^?]*", request.url)
        assert (request.method, request.post_data) == ("GET", None)


def test_a_dropped_terraform_file_gets_the_command_lines_findings(lab):
    """The browser has another build of the parser."""
    lab.open(SMALL)
    lab.page.evaluate(DROP, ["notes.txt", "Not a template"])
    expect(lab.page.locator("#lab-notice")).to_contain_text("Not opened")
    assert lab.toml() == SMALL
    lab.page.evaluate(DROP, ["main.tf", (TEMPLATES / "main.tf").read_text(encoding="utf-8")])
    expect(lab.page.locator("#lab-notice")).to_contain_text("Opened main.tf")
    lab.answer()
    findings = [one for one in ll.check(TEMPLATES / "main.tf").findings if one.level != "note"]
    expect(lab.page.locator("#lab-advice summary:has(.lab-level)")).to_contain_text([one.title for one in findings])
    assert f"In main.tf, line {findings[0].line}." in lab.text("advice")
    assert "memory_mb%20%3D%201024" in lab.page.url


def test_a_first_visit_with_a_failed_load_and_then_a_reload(browser, address):
    """One page for all of this, since each load takes seconds."""
    with browser.new_context(viewport=DESKTOP) as context:
        context.route("**/packages.zip", lambda route: route.abort())
        lab = LabPage(context, f"{address}book/lab.html")
        page = lab.page
        assert "Press Run to try again" in lab.text("error")
        context.unroute("**/packages.zip")
        lab.press("Run")
        lab.wait()
        assert lab.toml().startswith("# A plain API")
        settings = {
            "Requests a second": "50",
            "Duration, median (s)": "0.3",
            "Init (s)": "2",
            "Reserved concurrency": "20",
        }
        for label, value in settings.items():
            lab.type(label, value)
        lab.press("Run")
        lab.wait()
        assert lab.numbers()["functions"]["api"]["throttle_share"] == pytest.approx(0.103, abs=0.01)

        page.get_by_label("Start from").select_option(label="An application whose database slows down")
        lab.wait()
        page.get_by_role("combobox", name="Function").select_option("worker")
        lab.press("Pin this run")
        lab.enter("Connections", "200")
        compared = lab.text("compared")
        assert len(set(re.findall(r"(\d+) wrote twice", compared))) == 2
        page.wait_for_url(re.compile("connections%20%3D%20200"))
        link, text = page.url, page.get_by_label("The scenario, as TOML")

        text.press("Control+End")
        page.keyboard.type("a mistake")
        typed = lab.toml()
        page.locator("section section .headerlink").first.dispatch_event("click")
        page.reload()
        lab.wait()
        assert (lab.toml(), "not valid TOML" in lab.text("error")) == (typed, True)
        text.fill(typed.removesuffix("a mistake"))
        for _ in ("after the reload", "from the link"):
            expect(page.locator("#lab-compared")).to_have_text(compared)
            expect(page.get_by_role("combobox", name="Function")).to_have_value("worker")
            lab.open(SMALL)
            assert lab.text("compared") == ""
            lab.follow(link.partition("#")[2])
        assert lab.script_errors == []


def test_an_exception_in_a_callback_ends_the_run_and_the_next_one_works(lab):
    """The engine asks Python for more arrivals, and Python finds that there are too many."""
    crowd = SMALL.replace('"burst", size = 8', '"clumps", rate_per_s = 1e7, size = 1e6, spread_s = 1e6')
    with pytest.raises(ll.InputError, match="open clumps") as refusal:
        ll.simulate(ll.Scenario(**tomllib.loads(crowd)))
    lab.open(crowd)
    assert lab.text("error") == str(refusal.value)
    lab.open(SMALL)
    assert lab.numbers()["functions"]["api"]["succeeded"] == 5


def test_a_pinned_run_is_compared_with_the_next(lab):
    lab.open(SMALL)
    lab.page.get_by_role("button", name="Pin this run").press("Enter")
    lab.enter("Requests together", "20")
    expect(lab.page.locator("#lab-headlines div", has_text="Throttles")).to_have_text(re.compile("15 75%pinned: 3"))
    expect(lab.page.locator("#lab-charts")).to_contain_text("throttles, pinned")
    lab.page.get_by_role("button", name="Unpin").press("Enter")
    expect(lab.page.locator("#lab-pinned")).to_be_hidden()
    assert "pinned" not in lab.text("headlines") + lab.text("charts")


def test_the_link_and_the_download_hold_the_scenario(lab, address):
    toml = SMALL + "# 100% & more + ü #\n"
    lab.open(toml, seed=12)
    lab.page.get_by_role("button", name="Copy link").click()
    expect(lab.page.locator("#lab-notice")).to_have_text("The link is copied.")
    page, _, fragment = lab.page.evaluate("navigator.clipboard.readText()").partition("#")
    assert (page, *read_fragment(fragment)) == (f"{address}book/lab.html", toml, "12")
    with lab.page.expect_download() as download:
        lab.page.get_by_role("button", name="Download TOML").click()
    assert download.value.path().read_text(encoding="utf-8") == toml


def test_a_link_is_only_data(lab):
    name = "<img src=x onerror=ran=1>`<b>`"
    steps = f'steps = [{{ uses = "{name}" }}]\n[dependencies."{name}"]'
    lab.open(SMALL.replace("api", f'"{name}f"') + steps)
    assert f"{name}f" in lab.numbers()["functions"]
    lab.page.get_by_label("Incident").select_option(index=2)
    expect(lab.page.locator("#lab-marks")).to_contain_text(name)
    expect(lab.page.locator("#lab-advice")).to_contain_text("<img src=x onerror=ran=1>")
    assert lab.page.locator("#lab :is(img, b)").count() == 0
    lab.open(f'"{name}" = 1')
    assert name in lab.text("error")
    assert lab.page.locator("#lab :is(img, b)").count() == 0
    lab.open(SMALL + "#" + "x" * MAX_LINK_CHARACTERS)
    assert "This link is too long" in lab.text("notice")
    lab.follow("toml=%C3")
    assert "This link is damaged" in lab.text("notice")


def test_stop_ends_a_run_and_so_does_a_change(lab):
    page = lab.page
    for stop in (page.get_by_role("button", name="Stop").click, lambda: lab.open(SMALL)):
        lab.follow(f"toml={quote(ENDLESS)}")
        page.wait_for_selector("#lab-progress[value]", state="attached")
        stop()
        lab.wait()
        assert lab.text("status") == "Stopped." or lab.toml() == SMALL
    assert lab.numbers()["functions"]["api"]["succeeded"] == 5


def test_on_a_phone_the_throttles_stay_in_view_while_the_reservation_is_edited(lab):
    lab.open(SMALL)
    lab.page.set_viewport_size(PHONE)
    lab.enter("Reserved concurrency", "2")
    expect(lab.page.get_by_role("spinbutton", name="Reserved concurrency")).to_be_in_viewport(ratio=1)
    expect(lab.page.locator("#lab-status", has_text="6 throttles")).to_be_in_viewport(ratio=1)
    lab.page.set_viewport_size(DESKTOP)


def test_on_a_phone_the_control_in_use_stays_put_while_the_answer_above_it_grows(lab):
    lab.page.set_viewport_size(PHONE)
    lab.open(SMALL.replace("reserved = 5", "reserved = 9"))
    lab.answer()
    lab.page.evaluate("scrollTo({top: 0, behavior: 'instant'})")
    box = lab.page.get_by_role("spinbutton", name="Requests together")
    lab.type("Requests together", "20")
    top = box.bounding_box()["y"]
    assert lab.answer() == DOES_NOT_COPE
    lab.page.evaluate(FRAMES)
    assert box.bounding_box()["y"] == pytest.approx(top, abs=3)
    lab.page.set_viewport_size(DESKTOP)


def test_it_fits_a_phone_and_follows_dark_mode(lab):
    page = lab.page
    lab.open(PRESETS["application"].read_text(encoding="utf-8"))
    ink = "() => document.querySelector('#lab-timeline canvas').toDataURL()"
    page.set_viewport_size(PHONE)
    page.evaluate(FRAMES)
    assert page.evaluate(TOO_WIDE) + page.evaluate(CUT_OFF) == []
    light = page.evaluate(ink)
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("html[data-theme=dark]")
    assert page.evaluate(ink) != light
    page.set_viewport_size(DESKTOP)


def test_from_disk_it_says_to_serve_it(browser):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(f"{(BUILT / 'book' / 'lab.html').as_uri()}#toml=x")
        expect(page.get_by_role("alert").filter(has_text="make serve")).to_be_visible()
        expect(page.get_by_role("link", name="open the lab there")).to_have_attribute("href", re.compile("#toml=x$"))


def test_no_other_page_loads_it():
    loads = re.compile(r"""["'][./]*_static/(lab|vendor/(pyodide|uplot))/""")
    pages = [page.name for page in BUILT.rglob("*.html") if loads.search(page.read_text(encoding="utf-8"))]
    assert pages == ["lab.html"]
