"""Lines that several commands print alike, whether or not they simulate anything."""

from collections.abc import Iterable

from lambdalab.support.finding import Finding
from lambdalab.support.formats import listed

MOST_SYMPTOMS = 6


def symptoms(cause: Finding, findings: Iterable[Finding]) -> list[str]:
    """A line for each finding that only follows from this one."""
    lines = [f"{one.function}: {one.title}" for one in findings if cause.cause and one.symptom_of == cause.cause]
    more = [f"and {len(lines) - MOST_SYMPTOMS:,} more"] if len(lines) > MOST_SYMPTOMS else []
    return lines[:MOST_SYMPTOMS] + more


def more_with_verbose(what: list[str]) -> list[str]:
    """The last line of a short output, which names what it leaves out."""
    return [f"--verbose adds {listed(what)}."] if what else []
