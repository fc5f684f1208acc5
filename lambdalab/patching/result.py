"""A patch, as text and as a file for `git apply`."""

import difflib
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lambdalab.io.output import PATCH_MARK, PathLike, check_output, write_output
from lambdalab.support.formats import counted
from lambdalab.templates.values import Place


class Unplaced(NamedTuple):
    """A change to make by hand: its path and value in the plan, the same as an instruction, and why."""

    path: str
    value: Any
    change: str
    reason: str
    place: Place | None


@dataclass(repr=False)
class Patch:
    """What `patch` made of a plan. Print it for the summary.

    Attributes
    ----------
    diff : str
        For ``git apply``. It is empty if no file needs to change, or none can be changed.
    placed : dict
        The part of the plan that the templates have once the diff is applied.
    unplaced : list
        The rest, each with its `path`, `value`, `change`, `reason` and `place`.
    root : Path
        The folder in which to apply it: the root of the templates' repository.
    inputs : list
        The files that were read, which `save` never replaces.

    Examples
    --------
    >>> import lambdalab as ll
    >>> ll.patch(ll.example("template.yaml"), {"Orders.memory_mb": 1_024}).placed
    {'Orders.memory_mb': 1024}
    """

    diff: str
    placed: dict[str, Any]
    unplaced: list[Unplaced]
    root: Path
    inputs: list[Any]

    def save(self, path: PathLike, *, force: bool = False) -> str:
        """Write the diff under its summary, and return what to do with it.

        With no diff the file has the summary alone, so that no earlier patch is left in its place. Any other file is
        replaced only if `force` is true.
        """
        check_output(path, self.inputs, force, PATCH_MARK)
        summary = "".join(f"# {line}\n" for line in ["A patch by lambdalab.", *repr(self).splitlines()])
        write_output(path, summary + self.diff)
        if self.root.resolve() == Path.cwd().resolve():
            command = shlex.join(["git", "apply", str(path)])
        else:
            command = shlex.join(["git", "-C", str(self.root), "apply", str(Path(path).absolute())])
        return f"Wrote {path}. Apply it with: {command}\n{self!r}" if self.diff else f"{path} has no diff. {self!r}"

    def __repr__(self) -> str:
        if not self.unplaced:
            return "The diff holds the whole plan." if self.diff else "The plan changes nothing in the templates."
        lines = [f"Make {counted(len(self.unplaced), 'change')} by hand before you deploy:"]
        for one in self.unplaced:
            place = f" ({one.place})" if one.place else ""
            lines.append(f"  {one.change}{place}. This is not in the patch, because {one.reason}.")
        return "\n".join(lines)


def unified_diff(name: str, old: str, new: str) -> str:
    """One file's part of a diff, as Git writes it. Only a line feed ends a line there."""
    if old == new:
        return ""
    names = [f"{side}/{name}" for side in "ab"]
    if re.search(r'[\s"\\]', name):
        names = [json.dumps(one, ensure_ascii=False) for one in names]
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    lines = difflib.unified_diff(before, after, names[0], names[1])
    ended = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return f"diff --git {names[0]} {names[1]}\n{''.join(ended)}"
