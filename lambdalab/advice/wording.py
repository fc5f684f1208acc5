"""The parts of a diagnosis that `report` and `check` print alike."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from lambdalab.support.display import wrapped
from lambdalab.support.finding import Finding
from lambdalab.support.formats import listed, printable

if TYPE_CHECKING:
    from lambdalab.advice.diagnosis import Diagnosis
    from lambdalab.advice.headroom import Headroom

MOST_SYMPTOMS = 6
WHERE_TO_PASTE = "In the scenario file, put each line under its heading, in place of any with the same key:"


def symptoms(cause: Finding, findings: Iterable[Finding]) -> list[str]:
    """A line for each finding that only follows from this one."""
    lines = [f"{one.function}: {one.title}" for one in findings if cause.cause and one.symptom_of == cause.cause]
    more = [f"and {len(lines) - MOST_SYMPTOMS:,} more"] if len(lines) > MOST_SYMPTOMS else []
    return lines[:MOST_SYMPTOMS] + more


def what_to_supply(diagnosis: "Diagnosis") -> list[str]:
    """A sentence for each way of supplying what is needed, with the paths that it settles."""
    paths: dict[str, list[str]] = {}
    for need in diagnosis.assessment.needs:
        paths.setdefault(need.supply, []).append(need.path)
    return [f"{', '.join(own)}: {supply}" for supply, own in paths.items()]


def answer(diagnosis: "Diagnosis", headroom: "Headroom | None") -> str:
    """Whether it copes, and then how much traffic it takes, if that is known."""
    return " ".join(filter(None, [f"{diagnosis.answer}.", headroom.most_traffic if headroom else ""]))


def what_to_do(diagnosis: "Diagnosis", file_text: str) -> list[str]:
    """For a terminal: what would settle the verdict, and the plan. TOML is not wrapped, so that it can be pasted."""
    lines = []
    if to_supply := what_to_supply(diagnosis):
        lines += ["To settle it, supply:", *(line for one in to_supply for line in wrapped(f"- {one}"))]
    if diagnosis.plan:
        edits, toml = diagnosis.plan_in_words(file_text)
        lines += [""] if lines else []
        lines += ["What to do:", *(line for edit in edits for line in wrapped(f"- Set {edit}."))]
        if toml:
            lines += wrapped(f"- {WHERE_TO_PASTE}")
            lines += [f"      {printable(line)}".rstrip() for line in toml.splitlines()]
    return lines + wrapped(diagnosis.effect, "  " if lines else "")


def more_with_verbose(what: list[str]) -> list[str]:
    """The last line of a short output, which names what it leaves out."""
    return [f"--verbose adds {listed(what)}."] if what else []
