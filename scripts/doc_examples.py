"""Runs the examples of a page of the docs, in order, in an empty folder.

A fence that starts with `# file: NAME` or `// file: NAME` is saved. A `python` fence is run. In a `console` fence, a
line that starts with `$ ` must succeed and, if lines follow it, print those; `...` stands for any text. `check` and
`probe` may also exit with 1, which means that they found something. Other fences are not run.

The tests hold every page to that. `python -m scripts.doc_examples PAGE...` rewrites the output that a page shows,
wherever a command now prints something else. It leaves alone any output with `...` in it.
"""

import doctest
import os
import re
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent
from typing import Any

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```(\S*)[^\n]*\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
TARGETS = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE)


def run_page(text: str, rewrite: bool = False) -> str:
    """Run a page in the working folder. If `rewrite`, return it with what the commands print now."""
    names: dict[str, Any] = {"__name__": "__main__"}

    def run_command(example: re.Match[str]) -> str:
        command, shown = example.groups()
        printed = output_of(command)
        loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        if not shown.strip() or doctest.OutputChecker().check_output(shown, printed, loosely):
            return example[0]
        difference = f"$ {command}\nprinted:\n{printed}\nbut the page shows:\n{shown}"
        assert rewrite, f"{difference}\nIf the new output is right, run `make outputs`."
        assert "..." not in shown, difference
        return f"$ {command}\n{printed}"

    def run_fence(fence: re.Match[str]) -> str:
        margin, language, indented = fence.groups()
        body = re.sub(f"(?m)^{margin}", "", indented)
        if saved := re.match(r"(?:#|//) file: (\S+)\n", body):
            Path(saved[1]).write_text(body[saved.end() :], encoding="utf-8")
        elif language == "python":
            exec(body, names)
        elif language == "console":
            assert body.startswith("$ "), f"no command in: {body}"
            return fence[0].replace(indented, indent(COMMAND.sub(run_command, body), margin))
        else:
            assert language not in ("sh", "bash", "shell", "py", "toml"), f"nothing would test this: {body}"
        return fence[0]

    return FENCE.sub(run_fence, text)


def output_of(command: str) -> str:
    """Setting up is left to `.ci/run` and the install test. Here such a line must only name something real."""
    if make := re.match(r"make (\S+)", command):
        assert make[1] in TARGETS, command
        return ""
    if command.startswith("pip install"):
        install = re.fullmatch(r"pip install '?\.(?:\[(.+)\])?'?(?: +#.*)?", command)
        assert install, f"install from the clone: {command}"
        assert set(re.findall(r"\w+", install[1] or "")) <= set(EXTRAS), command
        return ""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    has_findings = done.returncode == 1 and re.match("lambdalab (check|probe) ", command)
    assert done.returncode == 0 or (has_findings and "Traceback" not in done.stdout), f"$ {command}\n{done.stdout}"
    return done.stdout


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]]:
        with TemporaryDirectory() as folder, chdir(folder):
            page.write_text(run_page(page.read_text(encoding="utf-8"), rewrite=True), encoding="utf-8")
