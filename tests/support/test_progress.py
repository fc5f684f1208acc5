import io
import sys
import time
from types import SimpleNamespace

import pytest

from lambdalab.support import progress


def drawn(monkeypatch, terminal, show=True):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DELAY_S", 0)
    monkeypatch.setattr(progress.multiprocessing, "parent_process", lambda: None)
    with progress.progress(3, "Sweeping", "run", show) as bar:
        bar.update()
    return "Sweeping" in screen.getvalue()


def test_a_bar_is_drawn_before_its_first_step_ends(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DELAY_S", 0.01)
    monkeypatch.setattr(progress, "_watched", lambda: True)
    with progress.kept_moving(progress.progress(3, "Sweeping", "run")):
        deadline = time.monotonic() + 30
        while "0/3" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.02)
        assert "0/3" in screen.getvalue()


def test_a_bar_needs_a_terminal(monkeypatch):
    assert drawn(monkeypatch, terminal=True)
    assert not drawn(monkeypatch, terminal=False)
    assert not drawn(monkeypatch, terminal=True, show=False)


@pytest.mark.parametrize("live", [True, False])
def test_a_bar_needs_a_live_notebook(monkeypatch, live):
    shell = SimpleNamespace(kernel=SimpleNamespace(get_parent=lambda: {"content": {"allow_stdin": live}}))
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    assert drawn(monkeypatch, terminal=not live) == live
