"""The probe reaches a caller's data in each trigger's envelope, however AWS has encoded it."""

import gzip
import json
from base64 import b64decode, b64encode

import pytest

from lambdalab.local.probing.embedded import embedded
from lambdalab.local.probing.variants import renewed, value_paths, variants

TRIP = b'{"vehicle": "v1", "km": 12, "driver": "ann"}'
IN_BASE64 = b64encode(TRIP).decode()
ZIPPED = b64encode(gzip.compress(TRIP, mtime=0)).decode()
ENVELOPE = {f"header{number}": "text" for number in range(24)}  # as many fields as the probe makes variations
LOG = {**ENVELOPE, "logEvents": [{**ENVELOPE, "message": TRIP.decode()}]}
ZIPPED_LOG = b64encode(gzip.compress(json.dumps(LOG).encode(), mtime=0)).decode()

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
    "CloudWatch Logs": (
        {"awslogs": {"data": ZIPPED_LOG}},
        "json.loads(decompress(b64decode(event['awslogs']['data'])))['logEvents'][0]['message']",
    ),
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


def test_a_field_left_by_an_earlier_dynamodb_item_is_found_from_one_event(run):
    item = {"vehicle": {"S": "v1"}, "km": {"N": "12"}, "driver": {"S": "ann"}}
    event = {"Records": [{**ENVELOPE, "dynamodb": {**ENVELOPE, "NewImage": item}}]}
    body = (
        "DEFAULTS.update({name: [*typed.values()][0] for name, typed in "
        "event['Records'][0]['dynamodb']['NewImage'].items()})\nreturn DEFAULTS['driver']"
    )
    (finding,) = run(INIT, body, event).findings
    assert '"unknown" in a new environment, but "ann"' in finding.evidence


def test_no_variation_takes_the_type_from_a_dynamodb_attribute():
    assert variants({"km": {"N": "12"}}, 10) == [{"km": {"N": "11"}}, {}]


def test_plain_text_in_base64_is_varied_as_text():
    (varied,) = variants([b64encode(b"vehicle-1").decode()], 10)
    assert b64decode(varied[0]) == b"vehicle-2"


def test_an_answer_in_base64_is_shown_as_its_text(run):
    init = "from base64 import b64encode\nfirst = {}"
    body = "return {'data': b64encode(('driver,' + first.setdefault('name', event['name'])).encode()).decode()}"
    (finding,) = run(init, body, {"name": "ann"}).findings
    assert '"driver,ann"' in finding.evidence
    assert '"driver,annx"' in finding.evidence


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
def test_other_text_holds_nothing(text):
    assert embedded(text) is None


@pytest.mark.parametrize("text", ["exchange", "distance", "04001400", "d2c8b358"])
def test_a_word_or_id_that_happens_to_be_base64_is_left_as_it_is(text):
    assert b64decode(text, validate=True).decode()
    assert embedded(text) is None
