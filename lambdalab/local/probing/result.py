"""What a probe gives back."""

from dataclasses import asdict, dataclass
from typing import Any

from lambdalab.support.display import TextTable
from lambdalab.support.finding import Finding
from lambdalab.support.formats import byte_size, counted, printable


def fault(kind: str, title: str, evidence: str, fix: str, figures: dict[str, Any]) -> Finding:
    """A finding of the probe. `probe` fills in the function's name."""
    chapter = "cold-starts" if kind == "slow-init" else "instance-reuse"
    return Finding("", kind, "warning" if kind == "slow-init" else "problem", title, evidence, fix, chapter, figures)


@dataclass(frozen=True)
class ImportCost:
    """One top-level package that init loaded. Standard modules come with the runtime, so they have no size."""

    name: str
    time_ms: float
    size_bytes: int


@dataclass(frozen=True, repr=False)
class ProbeResult:
    """The findings, the cost of init, and notes on whatever limited the probe. Printing it gives the report.

    `skipped` maps each check that could not be made to the reason. No findings is a pass only if it is empty.

    Examples
    --------
    >>> from lambdalab.local import demos, probe
    >>> probe(demos.COUNTER).kinds
    ['state']
    """

    handler: str
    findings: list[Finding]
    init_ms: float
    imports: list[ImportCost]
    invocations: int
    environments: int
    notes: list[str]
    skipped: dict[str, str]

    @property
    def kinds(self) -> list[str]:
        """The kind of each finding."""
        return [finding.kind for finding in self.findings]

    def to_dict(self) -> dict[str, Any]:
        """What `lambdalab probe --json` prints."""
        keys = ("kind", "summary", "evidence", "fix", "figures")
        return asdict(self) | {"findings": [{key: getattr(item, key) for key in keys} for item in self.findings]}

    def text(self, verbose: bool = False) -> str:
        """What `lambdalab probe` prints. `verbose` adds how many calls were made, and what init spent its time on."""
        count = len(self.findings)
        verdict = counted(count, "finding") if count else "no findings"
        if self.skipped:
            skipped = f"{counted(len(self.skipped), 'check')} skipped"
            verdict = f"{verdict} and {skipped}" if count else f"incomplete: {skipped}, nothing found by the rest"
        blocks = [f"{self.handler}: {verdict}.", *map(str, self.findings)]
        blocks += [f"Skipped: {check}, because {reason}." for check, reason in self.skipped.items()]
        blocks += [f"Note: {note}" for note in self.notes]
        if verbose:
            calls, environments = counted(self.invocations, "invocation"), counted(self.environments, "environment")
            blocks.append(f"The probe made {calls} in {environments}.")
        if self.imports and (verbose or "slow-init" in self.kinds):
            blocks.append(f"Init ran for {self.init_ms:,.1f} ms here. The costliest imports:\n{self._imports_table()}")
        return "\n\n".join(blocks)

    def _imports_table(self) -> str:
        rows = [
            [
                f"  {one.name}",
                f"{one.time_ms:,.1f} ms",
                byte_size(one.size_bytes) if one.size_bytes else "standard library",
            ]
            for one in self.imports
        ]
        return TextTable(rows, header=False).text()

    def __repr__(self) -> str:
        return self.text()


def shortened(text: str, length: int = 160) -> str:
    """Text from a handler, cut to length and with no control characters for the terminal to act on."""
    return printable(text[:length]) + ("..." if len(text) > length else "")
