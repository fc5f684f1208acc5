"""What a reader takes from the first lines of an answer must be true."""

import re

import pytest

import lambdalab as ll
from lambdalab.support.formats import percent

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")

API = ll.Scenario(functions={"api": ll.Function(duration_s=0.1, traffic=ll.Poisson(rate_per_s=20))}, horizon_s=100)
OUTAGE = [{"at_s": 30, "until_s": 70, "set": {"api.error_rate": 1}}]
TABLE = """Transform: AWS::Serverless-2016-10-31
Resources:
  Api:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.13
      Events:
        Get: { Type: HttpApi }
  Stock:
    Type: AWS::DynamoDB::Table
    Properties:
      ProvisionedThroughput:
        ReadCapacityUnits: 5
        WriteCapacityUnits: 5
"""
WORKLOAD = """[functions.Api]
duration_s = 0.1
init_s = 0.1
traffic = { kind = "poisson", rate_per_s = 20 }
steps = [{ uses = "Stock", write_units = 1, read_units = 0 }]
"""


def in_one_line(answer):
    return " ".join(str(answer).split())


def failed(scenario):
    return percent(ll.simulate(scenario, seed=0).totals()["api"]["failed_share"])


@pytest.mark.parametrize("command", [ll.diagnose, ll.check])
@pytest.mark.parametrize(
    ("changes", "opening"),
    [
        ({"changes": OUTAGE}, "{} of api's requests fail because of the outage of api at 30 s."),
        ({"api.error_rate": 0.2}, "{} of api's requests fail, and not because of the load."),
        (
            {"changes": OUTAGE, "api.error_rate": 0.1},
            "{} of api's requests fail. Without the outage of api at 30 s, ",
        ),
        ({"api.init_s": 5, "api.reserved": 15}, "In one run from a cold start, {} of api's requests fail."),
    ],
)
def test_failures_that_the_verdict_does_not_count_come_before_it(command, changes, opening):
    scenario = API.replace(changes)
    answer = command(scenario)
    assert answer.copes is True
    assert in_one_line(answer).startswith(opening.format(failed(scenario)))
    assert "It copes" not in in_one_line(answer)


def test_a_plan_that_leaves_an_outage_says_so():
    said = in_one_line(ll.diagnose(API.replace({"changes": OUTAGE, "api.reserved": 3})))
    assert re.search(r"With these changes it copes\..* The (39|40)[.\d]*% that still fail are not caused by", said)


@pytest.mark.parametrize("verbose", [False, True])
def test_the_headroom_is_said_once(verbose):
    shop = ll.load_scenario(ll.example("shop.toml")).replace(horizon_s=60)
    for answer in (ll.diagnose(shop), ll.check(API.replace({"api.reserved": 20}))):
        said = in_one_line(answer.text(verbose))
        assert said.startswith("It copes with its traffic.")
        assert said.count("times today's traffic") == 1
        assert re.search("60 connections of db|reserved concurrency of 20", said)


def test_the_headroom_opens_with_the_failures_that_it_does_not_count():
    said = in_one_line(ll.headroom(API.replace({"changes": OUTAGE, "api.reserved": 20})))
    assert re.match(r"(39|40)[.\d]*% of requests fail whatever the load, and are not counted\. It takes up to", said)
    assert said.count("whatever the load") == 1


def test_a_multiple_says_of_what():
    headline = ll.headroom(API.replace({"api.reserved": 3})).headline
    assert re.search(r"The most that it takes is 0\.\d+ times today's traffic\.", headline)


def test_a_tables_problem_is_at_the_tables_line(tmp_path):
    (tmp_path / "t.yaml").write_text(TABLE)
    (tmp_path / "app.toml").write_text(f'template = "t.yaml"\n{WORKLOAD}')
    (tmp_path / "own.toml").write_text(
        f"{WORKLOAD}[dependencies.Stock]\ntable = {{ write_units = 5, read_units = 5 }}\n"
    )
    for scenario, file, text in (("app", "t.yaml", "WriteCapacityUnits"), ("own", "own.toml", "[dependencies.Stock]")):
        problem = ll.check(tmp_path / f"{scenario}.toml").findings[0]
        assert problem.cause == "dependencies.Stock.table.write_units"
        assert problem.file.endswith(file)
        assert text in (tmp_path / file).read_text().splitlines()[problem.line - 1]


def test_a_replays_problem_is_headed_by_the_function_in_which_the_incident_starts():
    queue = ll.SQS(batch_size=1, visibility_timeout_s=400)
    worker = ll.Function(duration_s=0.2, timeout_s=60, trigger=queue, traffic=ll.Poisson(rate_per_s=5))
    slowdown = {"at_s": 100, "until_s": 400, "incident": True, "set": {"worker.duration_s": 20}}
    scenario = ll.Scenario(
        functions={"api": API.functions["api"], "worker": worker},
        account={"concurrency": 30},
        changes=[slowdown],
        horizon_s=600,
    )
    problem, *others = ll.diagnose(scenario).findings
    assert (problem.function, problem.cause) == ("worker", "account.concurrency")
    assert "api's requests fail" in problem.evidence
    assert "api" in {one.function for one in others if one.symptom_of}


def test_recommend_says_what_to_set_in_whole_sentences():
    api = API.replace({"api.memory_mb": 2048, "api.cpu_share": 0, "api.memory_used_mb": 200})
    assert ll.recommend(api, p99_s=1).headline.startswith("For api, use 256 MB of memory. That meets the target: a p99")
    failing = ll.recommend(API.replace({"api.reserved": 1}))
    assert failing.headline == "There is no plan, because api could not be sized."


def test_the_cost_of_exports_says_that_it_is_lambdas_alone():
    for options in ({}, {"since": "3h"}):
        report = ll.diagnose(ll.example("orders.log.gz"), **options)
        assert "Lambda and its logs alone" in in_one_line(report)
        assert "Lambda&#39;s cost a month" in report.to_html()
