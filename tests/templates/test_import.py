import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

import lambdalab as ll
from lambdalab.logs import write_log
from lambdalab.scenario_file import load_save
from lambdalab.templates.deployed_names import match_names
from lambdalab.templates.reading import read_template
from tests.templates.stacks import command, sam, saved, worker

pytestmark = pytest.mark.usefixtures("here")

API = """
    Api:
      Type: AWS::Serverless::Function
      Properties:
        Timeout: 9
        MemorySize: 512
        Architectures: [arm64]
        Policies: [{SQSSendMessagePolicy: {QueueName: !GetAtt Jobs.QueueName}}]
        Events: {Get: {Type: HttpApi}}
"""
SHOP = sam(worker() + API, "Parameters: {Free: {Type: Number}}")
TIMED = """
template = "template.yaml"
horizon_s = 100
functions.Api = { duration_s = 0.1, traffic = { kind = "steady", rate_per_s = 2 } }
[functions.Worker]
duration_s = 0.2
"""


def loaded(text, template=SHOP):
    saved(Path(), template)
    return ll.load_scenario(saved(Path(), text, "app.toml"))


def test_import_repeats_nothing_and_the_scenario_follows_the_template():
    saved(Path(), SHOP, "infra/template.yaml")
    Path("out").mkdir()
    command("import", "infra/template.yaml", "-o", "out/app.toml", "--parameter", "Free=4")
    text = Path("out/app.toml").read_text()
    assert tomllib.loads(text) == {
        "format": 1,
        "template": "../infra/template.yaml",
        "parameters": {"Free": "(withheld)"},
        "functions": {"Worker": {}, "Api": {}},
    }
    with pytest.warns(ll.SetupWarning, match="add duration_s and traffic to"):
        assert set(ll.load_scenario("out/app.toml").functions["Api"].unknown) == {
            "duration_s",
            "init_s",
            "traffic",
            "steps",
        }

    saved(Path(), text.replace("# duration_s", "duration_s").replace("# traffic", "traffic"), "out/app.toml")
    saved(Path(), SHOP.replace("Timeout: 9", "Timeout: !Ref Free"), "infra/template.yaml")
    assert "Free is withheld" in ll.check("out/app.toml").functions["Api"]["why_unknown"]["timeout_s"]
    Path("out/app.toml").write_text(Path("out/app.toml").read_text().replace('"(withheld)"', "4"))
    api = ll.load_scenario("out/app.toml").functions["Api"]
    assert (api.timeout_s, api.trigger, api.unknown) == (4, ll.Sync(gateway="http"), ("init_s", "steps"))
    with pytest.raises(ll.InputError, match="--force"):
        command("import", "infra/template.yaml", "-o", "out/app.toml")


def test_an_inferred_link_carries_traffic_until_the_file_overrules_it():
    def requests(more):
        return ll.simulate(loaded(TIMED + more), seed=0).totals()["Worker"]["requests"]

    assert requests("") == 200
    assert requests('traffic = { kind = "burst", size = 7 }') == 7


def test_a_finding_says_when_its_traffic_is_inferred():
    loaded(TIMED + "error_rate = 0.5")
    assert "Its traffic is inferred: one for each request of Api." in ll.diagnose("app.toml").findings[0].evidence


def test_the_file_wins_over_the_template_unless_it_lists_a_guess():
    own = 'timeout_s = 20\nmemory_mb = 999\ntrigger.batch_size = 2\nunknown = ["memory_mb"]'
    found = loaded(TIMED + own).functions["Worker"]
    assert (found.timeout_s, found.memory_mb, found.unknown) == (20, 128, ("init_s",))
    assert found.trigger == ll.SQS(batch_size=2, visibility_timeout_s=180)
    schema = Path(load_save.__file__).with_name("schema.json").read_text()
    jsonschema.validate(tomllib.loads(TIMED + own), json.loads(schema))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TIMED.replace("Worker", "Workr"), "did you mean 'Worker'"),
        (TIMED.replace("template.yaml", "gone.yaml"), "gone.yaml"),
        ("parameters = { Fre = 1 }" + TIMED, "did you mean 'Free'"),
        ("parameters = { a = 1 }", "name it, as in template"),
        ("template = 1", "a path in quotes"),
    ],
    ids=range(5),
)
def test_slips_are_named(text, message):
    with pytest.raises(ll.InputError, match=message):
        loaded(text)


NAMED = """
Resources:
  Worker: {Type: AWS::Lambda::Function}
  WorkerTwo: {Type: AWS::Lambda::Function}
  Resize11F36D0F: {Type: AWS::Lambda::Function}
  AVeryLongLogicalIdThatIsCutShortFunction: {Type: AWS::Lambda::Function}
  AVeryLongLogicalIdThatIsAlike1: {Type: AWS::Lambda::Function}
  AVeryLongLogicalIdThatIsAlike2: {Type: AWS::Lambda::Function}
  Fixed: {Type: AWS::Lambda::Function, Properties: {FunctionName: billing}}
  Staged: {Type: AWS::Lambda::Function, Properties: {FunctionName: !Sub "${AWS::StackName}-mail"}}
  Bulk: {Type: AWS::Lambda::Function, Properties: {FunctionName: !Sub "${AWS::StackName}-bulk-mail"}}
"""


def test_logs_are_matched_to_logical_ids():
    template = read_template(saved(Path(), NAMED))
    expected = {
        "shop-prod-Worker-1A2B3C4D5E6F": "Worker",
        "worker_two": "WorkerTwo",
        "Shop-Resize11F36D0F-aB3dE6gH9jK2": "Resize11F36D0F",
        "a-long-stack-name-cu-AVeryLongLogicalIdThatIsCutSho-aB3dE6gH9jK2": "AVeryLongLogicalIdThatIsCutShortFunction",
        "billing": "Fixed",
        "shop-mail": "Staged",
        "shop-bulk-mail": "Bulk",
    }
    assert match_names(template, [*expected, "shop-Work-1A2B3C4D5E6F", "other"]) == expected
    with pytest.raises(ll.InputError, match="could be of AVeryLongLogicalIdThatIsAlike1 or"):
        match_names(template, ["a-long-stack-name-is-cut-AVeryLongLogicalIdThatIsAl-aB3dE6gH9jK2"])
    with pytest.raises(ll.InputError, match="both match Worker"):
        match_names(template, ["dev-Worker-1A2B3C4D5E6F", "prod-Worker-1A2B3C4D5E6F"])


def test_logs_give_only_what_the_template_cannot():
    saved(Path(), SHOP)
    api = ll.Function(duration_s=0.25, init_s=1, memory_mb=512, traffic=ll.Steady(rate_per_s=1))
    queue = ll.Function(duration_s=0.5, trigger=ll.SQS(), traffic=ll.Poisson(rate_per_s=3))
    truth = ll.Scenario(functions={"shop-Api-1A2B3C4D5E6F": api, "shop-Worker-1A2B3C4D5E6F": queue}, horizon_s=300)
    for name, calls in ll.simulate(truth, seed=0, record=True).invocations().groupby("function"):
        write_log(calls, f"{name}.log")
    logs = sorted(Path().glob("*.log"))
    command("import", "template.yaml", *logs, "-o", "a.toml")
    command("fit", *logs, "--template", "template.yaml", "-o", "b.toml")
    assert Path("a.toml").read_text() == Path("b.toml").read_text()
    written = tomllib.loads(Path("a.toml").read_text())["functions"]["Api"]
    assert not {"timeout_s", "memory_mb", "architecture", "trigger"} & set(written)

    with pytest.warns(ll.SetupWarning, match="Worker: .* traffic.rate_per_s"):
        scenario = ll.load_scenario("a.toml")
    assert scenario == ll.fit(ll.read_logs(*logs), template="template.yaml")
    api = scenario.functions["Api"]
    assert (api.duration_s, api.timeout_s, api.architecture) == (0.25, 9, "arm64")
    assert not {"timeout_s", "architecture", "reserved", "trigger"} & set(api.unknown)
    assert list(ll.check("a.toml").to_dict()["simulated"]) == ["Api"]  # a log does not count a queue's messages


@pytest.mark.parametrize("logs", [False, True])
def test_only_parameters_that_a_setting_depends_on_are_written(tmp_path, logs):
    top = "Parameters: {Size: {Type: Number, Default: 256}, Key: {Type: String}, Word: {Type: String, NoEcho: true}}"
    properties = "{MemorySize: !Ref Size, Environment: {Variables: {A: !Ref Key, B: !Ref Word}}}"
    path = saved(tmp_path, sam(f"Orders: {{Type: AWS::Serverless::Function, Properties: {properties}}}", top))
    given = [f"--parameter={one}" for one in ("Size=256", "Key=hunter2", "Word=hunter2")]
    line = "2026-01-01T00:00:{:02}.000Z REPORT RequestId: {:08}-0000-0000-0000-000000000000\tDuration: 9.00 ms\t"
    line += "Billed Duration: 9 ms\tMemory Size: 256 MB\tMax Memory Used: 70 MB\n"
    log = [saved(tmp_path, "".join(line.format(i, i) for i in range(60)), "Orders.log")] * logs
    ran = command("import", path, *log, "-o", tmp_path / "app.toml", *given)
    text = (tmp_path / "app.toml").read_text()
    assert tomllib.loads(text)["parameters"] == {"Size": "256", "Key": "(withheld)", "Word": "(withheld)"}
    assert "hunter2" not in text + ran.output


@pytest.mark.parametrize(
    ("written", "runtime"),
    [("python3.12", "python3.12"), ("provided.al2023", "provided.al2023"), ("hunter2", None), ("!ImportValue r", None)],
)
def test_the_runtime_reaches_the_scenario_and_an_unknown_one_stops_no_run(written, runtime):
    saved(Path(), sam(worker(f"Runtime: {written}")))
    table = '[functions.Worker]\nduration_s = 1\ntraffic = { kind = "poisson", rate_per_s = 1 }'
    function = ll.load_scenario(saved(Path(), f'template = "template.yaml"\n{table}', "app.toml")).functions["Worker"]
    assert (function.runtime, function.unknown) == (runtime, ("init_s",))
