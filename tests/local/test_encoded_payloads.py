"""The probe reaches a caller's data in each trigger's envelope, however AWS has encoded it."""

import gzip
import json
from base64 import b64decode, b64encode

import pytest

from lambdalab.local.probing.embedded import embedded_json
from lambdalab.local.probing.variants import renewed, value_paths

TRIP = b'{"vehicle": "v1", "km": 12, "driver": "ann"}'
IN_BASE64 = b64encode(TRIP).decode()
ZIPPED = b64encode(gzip.compress(TRIP, mtime=0)).decode()
ENVELOPE = {f"header{number}": "text" for number in range(12)}  # more fields than the probe makes variations

# Each trigger's event, and how a handler gets the caller's JSON out of it.
TRIGGERS = {
    "Kinesis": (
        {"Records": [{**ENVELOPE, "kinesis": {**ENVELOPE, "data": IN_BASE64}}]},
        "b64decode(event['Records'][0]['kinesis']['data'])",
    ),
    "Firehose": ({**ENVELOPE, "records": [{**ENVELOPE, "data": IN_BASE64}]}, "b64decode(event['records'][0]['data'])"),
    "Kafka": (
        {**ENVELOPE, "records": {"trips-0": [{**ENVELOPE, "value": IN_BASE64}]}},
        "b64decode(event['records']['trips-0'][0]['value'])",
    ),
    "HTTP": ({**ENVELOPE, "body": IN_BASE64, "isBase64Encoded": True}, "b64decode(event['body'])"),
    "CloudWatch Logs": ({"awslogs": {"data": ZIPPED}}, "decompress(b64decode(event['awslogs']['data']))"),
    "SNS": (
        {"Records": [{**ENVELOPE, "Sns": {**ENVELOPE, "Message": TRIP.decode()}}]},
        "event['Records'][0]['Sns']['Message']",
    ),
}
INIT = "from base64 import b64decode\nfrom gzip import decompress\nDEFAULTS = {'driver': 'unknown'}"


@pytest.mark.parametrize(("event", "payload"), TRIGGERS.values(), ids=TRIGGERS)
def test_a_field_left_by_an_earlier_record_is_found_from_one_event(run, event, payload):
    (finding,) = run(INIT, f"DEFAULTS.update(json.loads({payload}))\nreturn DEFAULTS['driver']", event).findings
    assert finding.kind == "state"
    assert '"unknown" in a new environment, but "ann"' in finding.evidence


def test_a_handler_that_copies_its_defaults_has_no_finding(run):
    event, payload = TRIGGERS["Kinesis"]
    assert run(INIT, f"return DEFAULTS | json.loads({payload})", event).findings == []


def test_a_clock_in_an_encoded_answer_does_not_hide_the_field_beside_it(run):
    body = (
        "seen.append(1)\nreturn b64encode(json.dumps({'at': time.time(), 'first': len(seen) == 1}).encode()).decode()"
    )
    (finding,) = run("from base64 import b64encode\nseen = collections.deque(maxlen=2)", body).findings
    assert finding.figures["field"] == "first"


@pytest.mark.parametrize(("data", "unzip"), [(IN_BASE64, bytes), (ZIPPED, gzip.decompress)])
def test_new_keys_keep_the_encoding(data, unzip):
    event = {"data": data}
    new = renewed(event, value_paths(event), 1)["data"]
    assert json.loads(unzip(b64decode(new))) == {"vehicle": "v2", "km": 13, "driver": "annb"}


@pytest.mark.parametrize(
    "text", ["", "user", "é", "MTIz", "{oops", ZIPPED[:24], "H4sI" + "A" * 40, ZIPPED[:16] + "/" * 40]
)
def test_other_text_holds_no_json(text):
    assert embedded_json(text) is None
