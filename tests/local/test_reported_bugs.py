"""Reuse bugs in the shapes that people have reported, and others of each kind."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lambdalab.local import Environment, demos, probe
from lambdalab.local.probing.variants import renewed, value_paths

FOLDER = Path(__file__).with_name("handlers") / "reported"
TENANTS = [json.loads(path.read_bytes()) for path in sorted(FOLDER.glob("sticky_warning.*.json"))]
ANN = {"user": "ann"}


@pytest.mark.parametrize(
    ("name", "events", "kind", "words"),
    [
        ("frozen_clock", [], "frozen-value", "`until`"),
        ("frozen_id", [], "frozen-value", "An id is made once"),
        ("resent_outbox", [], "state", "grows with each call"),
        ("stacked_log_handlers", [], "state", "grows with each call"),
        ("sticky_warning", TENANTS, "state", "to south: north has used 93%"),
        ("cache_for_each_user", [ANN], "memory-growth", "with a new `user` keeps 97"),
        ("file_for_each_user", [ANN], "tmp-growth", "with a new `user` leaves 4.8 MB"),
    ],
)
def test_each_reported_bug_is_found(name, events, kind, words):
    first, *others = probe(f"{name}.handler", *events, folder=FOLDER, timeout_s=60).findings
    assert first.kind == kind
    assert words in first.title + first.evidence
    assert [other.kind for other in others] in ([], ["memory-growth"] * (name == "stacked_log_handlers"))


@pytest.mark.parametrize("name", [*sorted(path.stem for path in FOLDER.glob("*_fixed.py")), "healthy_heartbeat"])
def test_each_cure_is_clean(name):
    result = probe(f"{name}.handler", *(TENANTS if "sticky" in name else []), folder=FOLDER, timeout_s=60)
    assert str(result).startswith(f"{name}.handler: no findings")


def test_a_descriptor_leak_fails_when_the_probe_says():
    (finding,) = probe("descriptor_leak.handler", folder=FOLDER, timeout_s=60).findings
    served = finding.figures["invocations_until_failure"]
    assert (finding.kind, finding.figures["descriptors_per_invocation"]) == ("descriptor-growth", 1)
    assert 1000 < served < 1024
    with Environment("descriptor_leak.handler", folder=FOLDER, timeout_s=60) as environment:
        while not environment.invoke().error:
            assert len(environment.calls) < 1024
    assert len(environment.calls) - 1 == pytest.approx(served, abs=1)


@pytest.mark.parametrize(
    ("init", "body", "event", "kind"),
    [
        (
            "from aws_lambda_powertools import Logger\nlog = Logger()",
            "if 'user' in event: log.append_keys(user=event['user'])\nlog.info('served')",
            ANN,
            "state",
        ),
        ("total = [0]", "total[0] += event['amount']\nprint('charging', total[0])", {"amount": 25}, "state"),
        ("text = ['']", "text[0] += 'x'\nprint(text[0])", {}, "state"),
        (
            "keys = {'vip': False}",
            "if event.get('vip'): keys['vip'] = True\nprint(json.dumps({'paid': True, **keys}))",
            {"vip": True},
            "state",
        ),
        ("TODAY = datetime.date.today()", "return f's3://logs/{TODAY:%Y/%m/%d}/'", {}, "frozen-value"),
        (
            "from time import time as now\nEND = int(now() * 1000) + 60_000",
            "return {'expires': END}",
            {},
            "frozen-value",
        ),
        ("DAY = time.strftime('%A')", "return DAY", {}, "frozen-value"),
        ("NOW = datetime.datetime.utcnow()", "print(json.dumps({'at': str(NOW)}))", {}, "frozen-value"),
        (
            "CODE = random.Random().randint(100_000, 999_999)",
            "return {'code': CODE, 'at': time.time()}",
            {},
            "frozen-value",
        ),
        ("ID = secrets.token_hex(8)", "logging.warning('correlation_id=%s', ID)", {}, "frozen-value"),
        ("class Order: id = uuid.uuid1().hex", "return {'body': json.dumps({'id': Order.id})}", {}, "frozen-value"),
        (
            "",
            "try: [os.pipe() for _ in range(20)]\nexcept OSError: pass",
            {},
            "descriptor-growth",
        ),
        (
            "@functools.cache\ndef load(key): return bytes(2**23)",
            "if event['httpMethod'] == 'GET' and event['path'] == '/cart': load(json.loads(event['body'])['id'])",
            {"httpMethod": "GET", "path": "/cart", "body": '{"id": 7}'},
            "memory-growth",
        ),
        (
            "seen = set()",
            "if event['user'] not in seen: seen.add(event['user']), [os.pipe() for _ in range(10)]",
            ANN,
            "descriptor-growth",
        ),
        (
            "jobs = []\ndef work():\n    while True:\n        if jobs:\n            jobs.pop()\n"
            "            time.sleep(600)\n"
            "        else:\n            time.sleep(0.001)\nthreading.Thread(target=work, daemon=True).start()",
            "jobs.append(1)\ntime.sleep(0.005)",
            {},
            "background-work",
        ),
    ],
)
def test_others_of_the_same_kinds_are_found(run, init, body, event, kind):
    assert run(init, body, event).kinds == [kind]


def test_a_field_that_is_meant_to_last_can_be_ignored(run):
    body = "print(json.dumps({'previous': last[0]}))\nlast[0] = event['user']\nreturn {'run': RUN}"
    assert run("last, RUN = [''], uuid.uuid4().hex", body, ANN, ignore=["previous", "run"]).findings == []


def test_the_verdict_says_what_the_network_option_skipped():
    result = probe(demos.STATE_BUG, {"price": 100, "discount": 0.5}, allow_network=True, timeout_s=60)
    assert "incomplete: 2 checks skipped" in str(result).splitlines()[0]
    assert "no findings" not in str(result)
    assert list(result.to_dict()["skipped"]) == ["state that needs a variation of the event", "growth with new keys"]


def test_a_handler_that_knows_only_one_key_is_not_passed(run):
    assert "rejects new values" in run("", "return {'ann': 1}[event['user']]", ANN).skipped["growth with new keys"]


def test_a_refusal_of_every_other_call_is_not_blamed_on_a_field(run):
    event = {"user": "ann", "shop": "north", "item": "hat"}
    result = run("calls = [0]", "calls[0] += 1\nreturn {'statusCode': 200 if calls[0] % 2 else 400}", event)
    assert "rejects new values" not in str(result)


def test_new_keys_keep_their_form():
    event = {"day": "2027-01-31", "to": "ann@example.com", "key": "in/a09.jpg", "body": '{"ids": [7, 8]}', "on": True}
    assert renewed(event, value_paths(event), 1) == {
        "day": "2027-02-01",
        "to": "annb@example.com",
        "key": "in/a10.jpg",
        "body": '{"ids": [8, 8]}',
        "on": True,
    }


@settings(max_examples=40, derandomize=True)
@given(st.text("aZ09-.@ é\n[]") | st.integers() | st.uuids().map(str) | st.dates().map(str))
def test_new_keys_never_repeat(value):
    event = {"key": value}
    made = {json.dumps(renewed(event, value_paths(event), number)) for number in range(1, 30)}
    assert len(made) == (29 if value_paths(event) else 1)


@pytest.mark.parametrize(
    "body", ["print('saved', {'user': 'ann', 'id': ID})", "print(f'saved with id={ID}')", "print('run_id', ID)"]
)
def test_a_frozen_id_is_found_in_plain_text(run, body):
    assert run("ID = str(uuid.uuid4())", body).kinds == ["frozen-value"]


@pytest.mark.parametrize(
    ("init", "body", "words"),
    [
        ("NOW = str(datetime.datetime.now())", "return {'started_at': NOW}", "`started_at` holds a time that is made"),
        ("ID = uuid.uuid4().hex", "print('session', ID)", "a line of the output holds an id that is made"),
    ],
)
def test_a_frozen_value_that_may_be_meant_to_last_is_a_note(run, init, body, words):
    result = run(init, body)
    assert result.findings == []
    assert words in result.notes[0]


def test_a_working_folder_made_at_import_is_no_fault(run):
    result = run("FOLDER = tempfile.mkdtemp()", "print('saved the upload to', FOLDER)\nreturn FOLDER + '/a.csv'")
    assert (result.findings, result.notes) == ([], [])
