"""Node.js handlers with the faults that people report, and healthy ones. `npm ci` installs their packages."""

import json
from pathlib import Path

import pytest

from lambdalab.local import probe
from lambdalab.local.child import mounts

FOLDER = Path(__file__).with_name("handlers") / "node"
ANN = {"user": "ann"}
HTTP = {"body": json.dumps(ANN), "headers": {"content-type": "application/json"}}
EVENTS = {
    "shared_defaults": [{"discount": 0.5}],
    "middy_http": [HTTP],
    "express_adapter": [{**HTTP, "httpMethod": "POST", "path": "/orders"}],
    **{name: [ANN] for name in ("cache_for_each_user", "bounded_cache", "lru_cache_for_each_user")},
    **{name: [ANN] for name in ("sdk_dynamodb", "powertools_logger")},
    **{name: [{}, ANN] for name in ("appended_log_keys", "reused_request_body", "default_authorization")},
}
FAULTS = {
    "shared_defaults": ("state", "`total` is 100 in a new environment, but 50"),
    "results_pile_up": ("state", "in one that has served the same event once"),
    "global_regex": ("state", "`valid` is true in a new environment, but false"),
    "appended_log_keys": ("state", '"user":"ann"'),
    "reused_request_body": ("state", 'sends: {"kind":"order","user":"ann"}'),
    "default_authorization": ("state", 'sends: {"x-auth-token": "token of ann"}'),
    "frozen_date": ("frozen-value", "`createdAt`"),
    "frozen_uuid": ("frozen-value", "`orderId`"),
    "frozen_key_in_request": ("frozen-value", "`id` of a request to the mock"),
    "logger_made_once": ("stale-request-id", "Invocation 2 logged this under the id of invocation 1"),
    "buffers_kept": ("memory-growth", "keeps 4.0 MB"),
    "cache_for_each_user": ("memory-growth", "with a new `user` keeps 8.0 MB"),
    "browser_profiles": ("tmp-growth", "leaves 1.0 MB"),
    "agent_for_each_call": ("descriptor-growth", "leaves 1 more"),
    "async_for_each": ("background-work", "a timer of 20 ms, started at async_for_each.js:2"),
    "unawaited_sdk_call": ("background-work", "`await` every promise"),
    "interval_for_each_call": ("background-work", "an interval of 30000 ms, started at interval_for_each_call.js:3"),
    "late_rejection": ("late-rejection", "the audit table is missing"),
    "listener_for_each_call": ("listener-growth", '"unhandledRejection" on process'),
    "secret_not_awaited": ("init-race", "Cannot convert undefined or null to object"),
    "callback_waits_for_pool": ("failure", "callbackWaitsForEmptyEventLoop"),
}
HEALTHY = sorted(path.stem for path in (FOLDER / "healthy").iterdir())


def probed(aws, folder, name):
    timeout_s = 1 if name == "callback_waits_for_pool" else 60
    settings = {"mock": aws.url, "timeout_s": timeout_s, "init_cap_s": 60, "allow_programs": not mounts.is_available()}
    result = probe(f"{folder}/{name}.handler", *EVENTS.get(name, ()), folder=FOLDER, **settings)
    if "Runtime.CallbackHandlerDeprecated" in str(result):
        pytest.skip("this version of Node.js takes no callback")
    return result


def test_there_are_twenty_of_each():
    assert sorted(FAULTS) == sorted(path.stem for path in (FOLDER / "faulty").iterdir())
    assert min(len(FAULTS), len(HEALTHY)) >= 20


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_found_and_nothing_else(aws, name):
    kind, words = FAULTS[name]
    result = probed(aws, "faulty", name)
    assert result.kinds == [kind]
    (finding,) = result.findings
    assert words in finding.title + finding.evidence + finding.fix
    assert "Python" not in finding.fix or "npm" in finding.fix


@pytest.mark.parametrize("name", HEALTHY)
def test_nothing_is_found_and_nothing_is_skipped(aws, name):
    result = probed(aws, "healthy", name)
    assert (result.findings, result.skipped) == ([], {})
    assert not any("raised" in note for note in result.notes)
    assert aws.signatures <= {"", "AWS4-HMAC-SHA256 Credential=testing"}


LATE_BODY = "`${process.env.AWS_ENDPOINT_URL}/late-body`"


@pytest.mark.parametrize(
    "init",
    [
        f"fetch({LATE_BODY}).then(async (answer) => (secret = await answer.json()))",
        f"require('http').get({LATE_BODY}, async (answer) => (secret = await json(answer)))",
    ],
)
def test_a_race_with_init_is_found_when_a_body_comes_after_its_headers(aws, write_handler, init):
    code = f"""
        const {{ json }} = require("stream/consumers");
        let secret;
        {init};
        exports.handler = async () => Object.keys(secret).length;
    """
    assert probe(write_handler(code, "app.js"), mock=aws.url, timeout_s=60).kinds == ["init-race"]


def test_a_body_that_nobody_reads_is_no_unfinished_work(aws, write_handler):
    code = f"""
        const {{ get }} = require("http");
        exports.handler = async () => (await new Promise((done) => get({LATE_BODY}, done))).resume().statusCode;
    """
    assert "background-work" not in probe(write_handler(code, "app.js"), mock=aws.url, timeout_s=60).kinds


def test_a_cache_whose_bound_does_not_fit_is_a_leak():
    result = probe("healthy/lru_cache_for_each_user.handler", ANN, folder=FOLDER, memory_mb=512, timeout_s=60)
    assert [finding.fix.partition(":")[0] for finding in result.findings] == ["Lower the cache's bound"]


def test_a_late_rejection_is_not_blamed_on_the_event(write_handler):
    name = write_handler("exports.handler = async () => { Promise.reject(new Error('late')); };", "app.js")
    result = probe(name, {"user": "ann", "order": "A1", "item": "B2"}, timeout_s=60)
    assert (result.kinds, result.notes) == (["late-rejection"], [])


def test_a_failed_init_does_not_ask_for_another_event(write_handler):
    (finding,) = probe(write_handler("throw new Error('TABLE is not set');", "app.mjs")).findings
    assert ("--env" in finding.fix, "--event" in finding.fix) == (True, False)
