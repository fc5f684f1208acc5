"""A faulty and a healthy handler for each kind of finding. Timeouts are long, so that load cannot decide a result."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lambdalab import InputError
from lambdalab.local import probe
from lambdalab.local.probing.runner import steady_rate
from lambdalab.local.probing.variants import variants

WORKER = """
jobs = queue.Queue()
def work():
    while True:
        time.sleep(jobs.get())
        jobs.task_done()
threading.Thread(target=work, daemon=True).start()
"""


CLEAN = {
    "clocks and ids": (
        "born = time.time()",
        "now = time.time()\n"
        "return [now, int(now), round(now - born, 2), str(uuid.uuid4()), os.getpid(), context.log_stream_name,"
        " context.aws_request_id,"
        " context.get_remaining_time_in_millis()]",
    ),
    "small random choices": ("", "return [random.choice('ab'), random.random() < 0.05, [0] * random.randrange(3)]"),
    "a client built once, and timed": (
        "@functools.cache\ndef client():\n    time.sleep(0.03)\n    return bytearray(10**7)",
        "start = time.time()\nreturn {'size': len(client()), 'took': round(time.time() - start, 2)}",
    ),
    "a declared bound that is never reached": (
        "recent = collections.deque(maxlen=5000)",
        "recent.append(os.urandom(2000))",
    ),
    "a hand-written bound": (
        "cache = {}",
        "cache[context.aws_request_id] = os.urandom(50_000)\nif len(cache) > 100: del cache[next(iter(cache))]",
    ),
    "garbage in cycles": ("", "cycle = [os.urandom(100_000)]\ncycle.append(cycle)"),
    "an idle pool": ("pool = ThreadPoolExecutor(4)", "return list(pool.map(abs, range(9)))"),
    "an idle worker": (WORKER, "jobs.put(0)\njobs.join()"),
    "an idle SimpleQueue": (
        "jobs = queue.SimpleQueue()\nthreading.Thread(target=lambda: print(jobs.get()), daemon=True).start()",
        "pass",
    ),
    "a daemon asleep in a helper": (
        "def nap(): time.sleep(600)\nthreading.Thread(target=lambda: [nap() for _ in range(9)], daemon=True).start()",
        "pass",
    ),
    "asyncio": ("", "return asyncio.run(asyncio.to_thread(abs, 1))"),
    "a file that is overwritten": ("", "open(tempfile.gettempdir() + '/out', 'wb').write(os.urandom(50_000))"),
    "logging": (
        "last = ['']",
        "logging.warning('%s follows %s', context.aws_request_id, last[0])\nlast[0] = context.aws_request_id",
    ),
}


@pytest.mark.parametrize("name", CLEAN)
def test_healthy_handlers_are_clean(run, name):
    assert run(*CLEAN[name]).findings == []


@pytest.mark.parametrize(
    ("init", "body", "events", "evidence"),
    [
        (
            "def add(item, seen=[]):\n    seen.append(item)\n    return len(seen)",
            "return {'body': json.dumps({'text': f'call {add(1)} at {time.time()}'})}",
            [],
            '`body.text` is "call 1 at',
        ),
        ("rows = iter([1, 2])", "return [0] * 999 + [next(rows)] + [0] * 999", [], "the same event once"),
        ("rows = iter([1, 2])", "return next(rows)", [], "is 1 in a new environment, but 2"),
        ("kept = {}", "return kept.setdefault('id', context.aws_request_id)", [], "the same event once"),
        (
            "kept = {}",
            "return kept.setdefault('user', event['user'])",
            [{"user": "ann"}],
            'but "ann" in one that has served',
        ),
        (
            "class Caller: admin = False",
            "if event['role'] == 'admin': Caller.admin = True\nreturn Caller.admin",
            [{"role": "guest"}, {"role": "admin"}],
            'For {"role": "guest"}, the answer is false in a new environment, but true',
        ),
    ],
)
def test_state(run, init, body, events, evidence):
    (finding,) = run(init, body, *events).findings
    assert finding.kind == "state"
    assert evidence in finding.evidence


def test_a_field_that_is_meant_to_vary_can_be_ignored(run):
    assert run("flags = [True]", "return {'cold': bool(flags and flags.pop())}", ignore=["cold"]).findings == []


def test_a_key_that_the_body_gains_is_named_and_can_be_ignored_alone(run):
    handler = "seen = {'lang': 'en'}", "body = json.dumps(seen)\nseen['phone'] = 1\nreturn {'body': body}"
    (finding,) = run(*handler).findings
    assert finding.figures["field"] == "body.phone"
    assert finding.fix.endswith("pass --ignore phone.")
    assert run(*handler, ignore=["phone"]).findings == []


def test_no_event_is_made_up_when_the_network_is_allowed(run):
    assert run("", "if event != {'a': 1}: os._exit(1)", {"a": 1}, allow_network=True).environments == 1


@pytest.mark.parametrize(
    ("init", "body", "evidence"),
    [
        ("", "threading.Timer(600, print).start()", "thread Thread"),
        ("pool = ThreadPoolExecutor(1)", "pool.submit(time.sleep, 600)", "thread pool"),
        (WORKER, "jobs.put(600)", "in work at app.py"),
        ("", "subprocess.Popen(['sleep', '600'])", "the process sleep"),
        (
            "loop = asyncio.new_event_loop()\nasync def later(): await asyncio.sleep(600)",
            "loop.create_task(later())\nloop.run_until_complete(asyncio.sleep(0))",
            "an asyncio task, in later",
        ),
    ],
)
def test_background_work(run, init, body, evidence):
    (finding,) = run(init, body).findings
    assert finding.kind == "background-work"
    assert evidence in finding.evidence


def test_tmp_growth_predicts_a_failure_beyond_the_run(run):
    (finding,) = run("", "open(tempfile.gettempdir() + '/log', 'ab').write(bytes(2**16))").findings
    assert finding.kind == "tmp-growth"
    assert finding.figures == {"bytes_per_invocation": 2**16, "invocations_until_failure": 512 * 16}


@pytest.mark.parametrize(
    ("body", "rate"),
    [
        ("kept.append(os.urandom(10_000))", 10_000),
        ("kept.append(mmap.mmap(-1, 2**22))\nkept[-1].write(b'x' * 2**22)", 2**22),
    ],
)
def test_memory_growth(run, body, rate):
    (finding,) = run("kept = []", body).findings
    assert finding.kind == "memory-growth"
    assert finding.figures["bytes_per_invocation"] == pytest.approx(rate, rel=0.05)
    assert finding.figures["invocations_until_failure"] == pytest.approx(1024 * 2**20 / rate, rel=0.1)


def test_a_bound_too_large_for_memory_is_a_leak(run):
    (finding,) = run("kept = collections.deque(maxlen=1000)", "kept.append(bytes(2**24))").findings
    assert finding.fix.startswith("Lower the cache's bound")


def test_slow_init_names_the_import(run, write_handler):
    write_handler("import time\ntime.sleep(0.5)\n" + "#" * 10_000, "heavy.py")
    result = run("import heavy", "pass", init_cap_s=0.8)
    assert result.kinds == ["slow-init"]
    heavy = next(item for item in result.imports if item.name == "heavy")
    assert (heavy.time_ms >= 500, heavy.size_bytes) == (True, 10_028)
    assert "heavy (" in result.findings[0].evidence


@pytest.mark.parametrize(
    ("init", "body", "settings", "evidence"),
    [
        ("", "time.sleep(600)", {"timeout_s": 0.1}, "timed out after 0.10 seconds"),
        ("", "os._exit(4)", {}, "exit status 4"),
        ("import not_installed", "pass", {}, "No module named 'not_installed'"),
        ("", "return {1}", {}, "set is not JSON serializable"),
        ("", "return event['id']", {}, "KeyError: 'id'"),
        ("", "raise ValueError('\\x1b[2J')", {}, "ValueError:  [2J"),
    ],
)
def test_a_handler_that_cannot_serve_is_a_failure(run, init, body, settings, evidence):
    result = run(init, body, **settings)
    assert (result.kinds, result.invocations) == (["failure"], 1)
    assert evidence in result.findings[0].evidence


def test_too_many_events_are_refused():
    with pytest.raises(InputError, match="at most 20 events"):
        probe("app.handler", *range(21))


@given(st.integers(512, 10**6), st.integers(100, 300), st.sets(st.integers(0, 300).map(lambda n: n | 1), max_size=5))
def test_a_steady_rate_is_found_under_peaks_and_a_plateau_has_none(rate, calls, peaks):
    rising = [rate * call + 10**7 * (call in peaks) for call in range(calls)]
    assert steady_rate(rising, 400) == pytest.approx(rate, rel=0.07)
    assert steady_rate([min(used, rate * (calls - 50)) for used in rising], 400) is None


def test_variants_reach_into_a_json_body_first():
    event = {"path": "/", "body": '{"n": 1}'}
    assert variants(event, 3) == [
        {"path": "/x", "body": '{"n": 2}'},
        {**event, "body": "{}"},
        {**event, "body": '{"n": 2}'},
    ]


@pytest.mark.parametrize("use", ["return", "print"])
def test_long_events_are_shown_where_they_differ(run, use):
    note = "h" * 300
    events = [{"body": f'{{"note":"{note}","user":"ann"}}'}, {"body": f'{{"note": "{note}", "guest": true}}'}]
    (finding,) = run("last = {}", f"last.update(json.loads(event['body']))\n{use}(last.get('user'))", *events).findings
    assert 'h", "guest": true}' in finding.evidence
    assert 'h", "user": "ann"}' in finding.evidence


def test_variations_that_were_not_tried_make_the_probe_incomplete(run, monkeypatch):
    monkeypatch.setattr("lambdalab.local.probing.run._VARIANTS_BUDGET_MS", 0)
    assert run("", "return 1", {"user": "ann"}).skipped == {"1 of 2 variations of the event": "the handler is slow"}
