"""`lambdalab examples`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from lambdalab.examples import EXAMPLES, STORE_FOLDER, collect_store, example
from lambdalab.examples import chapter as notebook_of
from lambdalab.support.errors import InputError


def examples(
    folder: Annotated[Path, typer.Argument(help="Where to put them. It is made if it is missing.")] = Path(),
    chapter: Annotated[str | None, typer.Option(metavar="NAME", help="Copy this chapter's notebook instead.")] = None,
) -> None:
    """Write out scenarios, templates, a simulated log and a simulated stack to try. Overwrites nothing."""
    files = {name: (example(name), about) for name, about in EXAMPLES.items()}
    if chapter is not None:
        files = {f"{chapter}.ipynb": (notebook_of(chapter), "a chapter to open and run in Jupyter")}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, (file, about) in files.items():
            print(_copy(file.read_bytes(), folder / name, about))
        if chapter is None:
            print(_store(folder / STORE_FOLDER))
    except OSError as error:
        raise InputError(f"cannot put the examples in {folder} ({error.strerror}); name another folder") from None


def _copy(content: bytes, target: Path, about: str) -> str:
    try:
        with target.open("xb") as file:
            file.write(content)
    except FileExistsError:
        if target.is_file() and target.read_bytes() == content:
            return f"Already there: {target}, {about}"
        return f"Left alone: {target} exists and differs from the example; name another folder to get a copy"
    return f"Wrote {target}, {about}"


def _store(target: Path) -> str:
    from lambdalab.support.progress import counting_runs  # --help does without tqdm

    if os.path.lexists(target):
        return f"Left alone: {target} exists; name another folder to get a new copy"
    with counting_runs("Simulating the store"):
        collect_store(target)
    return f"Wrote {target}, a simulated day of a whole stack as collect writes it, for report and fit"
