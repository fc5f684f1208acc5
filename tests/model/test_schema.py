"""The shipped JSON Schema is current, and agrees with the model on each key taken alone."""

import json
import math
import tomllib
import warnings
from importlib.resources import files

import pytest
from hypothesis import given, settings
from jsonschema import Draft7Validator

import lambdalab as ll
from lambdalab.aws import limits
from lambdalab.scenario_file.schema import scenario_schema
from tests.engine.scenarios import scenarios
from tests.model.test_scenario import API, FORMAT_1

SHIPPED = files("lambdalab.scenario_file").joinpath("schema.json").read_text(encoding="utf-8")
SCHEMA = json.loads(SHIPPED)
allows = Draft7Validator(SCHEMA).is_valid


def test_the_shipped_schema_is_current():
    current = scenario_schema() == SHIPPED.strip()
    assert current, "run: lambdalab schema > lambdalab/scenario_file/schema.json"
    Draft7Validator.check_schema(SCHEMA)


def test_every_key_is_described_and_times_have_their_unit():
    keys = [pair for table in (SCHEMA, *SCHEMA["definitions"].values()) for pair in table["properties"].items()]
    assert [name for name, key in keys if not key["description"].partition(" Unit:")[0]] == []
    assert SCHEMA["definitions"]["Function"]["properties"]["timeout_s"] == {
        "description": "Lambda stops an invocation after this long. Unit: seconds.",
        "default": 3,
        "type": "number",
        "minimum": 1,
        "maximum": limits.MAX_TIMEOUT_S,
    }


def test_stored_files_pass():
    assert allows(tomllib.loads(FORMAT_1))
    assert allows(tomllib.loads(ll.example("api.toml").read_text()))
    assert allows({"functions": {"api": API | {"traffic": {"kind": "trace", "file": "day.csv", "row": 7}}}})


@settings(max_examples=25)
@given(scenarios())
def test_whatever_is_saved_passes(scenario):
    assert allows(scenario.settings())


def api(**keys):
    return {"functions": {"api": API | keys}}


def retry(**keys):
    return api(trigger={"kind": "sync", "retry": keys})


CASES = [
    (True, api(memory_mb=10_240, init_s=0, qualifier=7)),
    (True, api(init_s={"kind": "earliest", "of": [1, {"kind": "uniform", "low": 1, "high": 2}]})),
    (True, api(traffic={"kind": "mix", "of": [API["traffic"], {"kind": "counts", "counts": [1, 2]}]})),
    (True, retry(preset="boto3-legacy", timeout_s=math.inf, cap_s=math.inf, quota=False)),
    (True, retry(quota={"tokens": 5}, timeout_s=2)),
    (True, api() | {"platform": {"preset": 2020, "lifetime_s": math.inf}}),
    (False, {}),
    (False, {"functions": {}}),
    (False, {"functions": {"a.b": API}}),
    (False, {"functions": {"api": {"traffic": API["traffic"]}}}),
    (False, api() | {"horizon_s": 0}),
    (False, api(memory=512)),
    (False, api(memory_mb=10_241)),
    (False, api(memory_mb=128.5)),
    (False, api(reserved=-1)),
    (False, api(error_rate=True)),
    (False, api(architecture="arm")),
    (False, api(init_s=-1)),
    (False, api(init_s=math.inf)),
    (False, api(init_s="1 s")),
    (False, api(init_s={"kind": "lognormal", "median": 1})),
    (False, api(traffic={"rate_per_s": 1})),
    (False, api(traffic={"kind": "daily", "rate_per_s": 1, "hourly": [1] * 23})),
    (False, api(trigger={"kind": "sqs", "shards": 2})),
    (False, api(trigger={"kind": "sqs", "maximum_concurrency": 1})),
    (False, api(steps=[{"failure_rate": 2}])),
    (False, retry(preset="boto4")),
    (False, retry(quota=True)),
    (False, retry(timeout_s=0)),
]


@pytest.mark.parametrize(("valid", "table"), CASES)
def test_the_schema_and_the_model_agree(valid, table):
    try:
        with warnings.catch_warnings(action="ignore"):
            made = bool(ll.Scenario(**table))
    except ll.InputError:
        made = False
    assert (allows(table), made) == (valid, valid)
