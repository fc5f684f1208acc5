"""No silent gaps: every property of every type that is read is classified, by CloudFormation's own schemas."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

import lambdalab as ll
from lambdalab.aws import cfn
from lambdalab.templates import properties
from lambdalab.templates.reading import read_template
from tests.templates.stacks import sam, saved, worker

SCHEMAS = Path(find_spec("cfnlint").origin).parent / "data/schemas"
TYPES = json.loads((SCHEMAS / "providers/us-east-1.json").read_text())
CLASSIFIED = {type_: about for type_, about in properties.classification().items() if "read" in about}
READERS = " ".join(path.read_text() for path in [Path(cfn.__file__), *Path(properties.__file__).parent.glob("*.py")])


def paths_of(type_):
    """The dotted path of each property that a user can set, down to its leaves."""
    schema = json.loads((SCHEMAS / f"resources/{TYPES[f'AWS::{type_}']}.json").read_text())
    read_only = {path.removeprefix("/properties/").replace("/", ".") for path in schema.get("readOnlyProperties", ())}

    def leaves(node, path):
        while "$ref" in node or "items" in node:
            node = node.get("items") or schema["definitions"][node["$ref"].rpartition("/")[2]]
        if path in read_only or path == "Tags":
            return
        if not node.get("properties") or path.count(".") > 6:
            yield path
        else:
            for key, inner in node["properties"].items():
                yield from leaves(inner, f"{path}.{key}".lstrip("."))

    return set(leaves(schema, ""))


def unclassified(paths, about):
    whole = [*about.get("inert", "").split(), *about.get("limits", ())]
    return {
        path
        for path in paths - set(about["read"].split())
        if not any(f"{path}.".startswith(f"{one}.") for one in whole)
    }


@pytest.mark.parametrize("type_", CLASSIFIED)
def test_every_property_is_classified(type_):
    about, paths = CLASSIFIED[type_], paths_of(type_)
    assert unclassified(paths, about) == set()
    assert unclassified(paths | {"SomethingNew"}, about) == {"SomethingNew"}
    named = [*about["read"].split(), *about.get("inert", "").split(), *about.get("limits", ())]
    of_sam = ("Auth.",)
    assert [
        one
        for one in named
        if not one.startswith(of_sam) and not any(f"{path}.".startswith(f"{one}.") for path in paths)
    ] == []


@pytest.mark.parametrize("type_", CLASSIFIED)
def test_what_is_called_read_is_named_by_a_reader(type_):
    """Of a filter, only its presence is read."""
    paths = [re.sub(r"(Filter|FilterCriteria)\..*", r"\1", path) for path in CLASSIFIED[type_]["read"].split()]
    names = {re.sub("^Throttling.*", "Throttling", path.rpartition(".")[2]) for path in paths}
    assert {name for name in names - {"Types"} if name not in READERS} == set()


def test_every_type_that_a_reader_names_is_classified():
    named = {type_ for type_ in re.findall(r'"(\w+::\w+)"', READERS) if f"AWS::{type_}" in TYPES}
    limit_nothing = {"CloudFormation::CustomResource", "ElasticLoadBalancingV2::TargetGroup", "Logs::LogGroup"}
    limit_nothing |= {"Logs::SubscriptionFilter", "IAM::ManagedPolicy", "IAM::Policy", "IAM::Role", "IAM::RolePolicy"}
    assert named - set(properties.classification()) == limit_nothing


API = """
    Api:
      Type: AWS::Serverless::Function
      Properties:
        Environment: {Variables: {DB: !GetAtt Db.Endpoint.Address, POOL: !Ref Pool}}
        Events: {Get: {Type: Api, Properties: {RestApiId: !Ref Front, Path: /, Method: get}}}
    Front: {Type: AWS::Serverless::Api}
    Db: {Type: AWS::RDS::DBInstance}
    Pool: {Type: AWS::Cognito::UserPool}
    Plan: {Type: AWS::ApiGateway::UsagePlan, Properties: {ApiStages: [{ApiId: !Ref Front}], Quota: {Limit: 9}}}
    Wall: {Type: AWS::WAFv2::WebACLAssociation, Properties: {ResourceArn: !Sub "${Front}/stages/prod"}}
    Unused: {Type: AWS::DynamoDB::Table}
    Plain: {Type: AWS::Lambda::Function, Properties: {BrandNewLimit: 3}}
    Far: {Type: AWS::Serverless::Application, Properties: {Location: "s3://bucket/t.yaml"}}
"""


def test_each_limit_has_the_functions_on_whose_path_it_lies(tmp_path):
    path = saved(tmp_path, sam(worker(event="TumblingWindowInSeconds: 5") + API))
    assert {limit.name: limit.functions for limit in read_template(path).unread} == {
        "Db": ("Api",),
        "Plan.Quota": ("Api",),
        "Wall": ("Api",),
        "Plain.BrandNewLimit": ("Plain",),
        "event Work of Worker.TumblingWindowInSeconds": ("Worker",),
        "Far": (),
    }


def test_a_scenario_settles_limits_and_keeps_the_rest_when_it_is_saved(tmp_path):
    saved(tmp_path, sam(API))
    text = """
    template = "template.yaml"
    ignore_limits = ["Far", "Wall", "Plain.BrandNewLimit"]
    dependencies.Db = { connections = 50 }
    functions.Api = { steps = [{ uses = "Db" }], traffic = { kind = "poisson", rate_per_s = 1 } }
    functions.Plain = { duration_s = 1, traffic = { kind = "poisson", rate_per_s = 1 } }
    """
    scenario = ll.load_scenario(saved(tmp_path, text, "app.toml"))
    assert [limit.name for limit in scenario.unread] == ["Plan.Quota"]
    ll.save_scenario(scenario, tmp_path / "whole.toml")
    assert ll.load_scenario(tmp_path / "whole.toml") == scenario
