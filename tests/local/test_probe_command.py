import json
import sys
from pathlib import Path

import pytest

from lambdalab.cli import main

HANDLER = """
    import os
    def handler(event, context):
        if event["leak"]:
            path = os.path.join(os.environ["TMPDIR"], context.aws_request_id)
            open(path, "wb").truncate(int(os.environ["LEAK_MB"]) * 2**20)
"""


@pytest.fixture
def command(write_handler, monkeypatch, capsys):
    write_handler(HANDLER)

    def run(line, event):
        Path("event.json").write_text(event, encoding="utf-8-sig")
        monkeypatch.setattr(sys, "argv", ["lambdalab", "probe", "--event", "event.json", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


def test_findings_exit_1(command):
    status, out, _ = command("app.handler --json --env LEAK_MB=100 --tmp-mb 1000", '{"leak": true}')
    (finding,) = json.loads(out)["findings"]
    assert (status, finding["kind"], finding["figures"]["invocations_until_failure"]) == (1, "tmp-growth", 10)


def test_a_clean_handler_exits_0_and_lists_its_imports_if_verbose(command):
    status, out, err = command("app.handler --verbose", '{"leak": false}')
    assert (status, err) == (0, "")
    assert out.startswith("app.handler: no findings")
    assert "The costliest imports:\n  app" in out


@pytest.mark.parametrize(
    ("line", "event", "message"),
    [
        ("app.handler", "{leak}", "is not JSON"),
        ("app.handler --env A", "{}", "NAME=VALUE"),
        ("ap.f", "{}", "No module"),
    ],
)
def test_bad_input_exits_2_with_one_line(command, line, event, message):
    status, out, err = command(line, event)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
