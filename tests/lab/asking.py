"""Asking the lab's Python, as its page does."""

import json
from base64 import b64encode
from pathlib import Path
from threading import Event
from urllib.parse import parse_qs

from lambdalab.lab import answers

ROOT = Path(__file__).parents[2]
PRESETS = {path.stem[2:]: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("book/_lab/presets/*.toml"))}
API = '[functions.api]\nduration_s = 1\ntraffic = { kind = "steady", rate_per_s = 2 }\n'


def ask(ask, stop=None, **arguments):
    return json.loads(answers.answer(json.dumps({"ask": ask, **arguments}), lambda share: None, stop or Event()))


def as_files(*paths):
    return [(path.name, b64encode(path.read_bytes()).decode()) for path in paths]


def controls_of(toml, files=()):
    checked = ask("check", toml=toml, files=files)
    assert "error" not in checked, toml
    groups = [*checked["first"], *(group for _, groups in checked["functions"] for group in groups), *checked["last"]]
    return {tuple(control["path"]): control for group in groups for control in group["controls"]}


def edited(toml, path, value, files=()):
    found = ask("edit", toml=toml, files=files, edits=[(path, value)])
    assert not found["refusal"]
    return found["toml"]


def read_fragment(fragment):
    """The scenario's text and the seed in a link."""
    parts = parse_qs(fragment)
    return parts["toml"][0], parts["seed"][0]
