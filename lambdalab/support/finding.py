"""What a finding is."""

import textwrap
from dataclasses import dataclass, field
from typing import Any, Literal

Level = Literal["problem", "warning", "saving", "note"]
LEVELS: tuple[Level, ...] = ("problem", "warning", "saving", "note")

CHAPTERS = {
    "fan-out": "Fan-out and workflows",
    "cold-starts": "Cold starts",
    "instance-reuse": "Instance reuse",
    "throttling": "Throttling",
    "cost": "Memory, provisioned concurrency and cost",
    "retry-maths": "Retry maths",
    "backoff": "Backoff and retry storms",
    "queues-and-streams": "Queues and streams",
    "idempotency": "Idempotency",
    "what-breaks-first": "What breaks first?",
    "incident": "Anatomy of an incident",
    "monitoring": "Monitoring",
}

P99_SHARE = 0.01  # what happens this often sets the 99th percentile
NOISE_SHARE = 0.001  # failures rarer than this are background noise
LEAST_SAVING_USD = 1.0  # a month


@dataclass(frozen=True)
class Finding:
    """One thing worth knowing about one function, or about a workflow in which no function is to blame.

    Attributes
    ----------
    kind
        A fixed name for programs, such as "memory_growth".
    level
        "problem": requests are being hurt. "warning": they are slow or at risk. "saving". "note": no action needed.
    title, evidence, fix
        Plain text.
    chapter
        The name of the notebook that explains it.
    figures
        The numbers behind the evidence.
    set
        For a scenario, its part of the plan, as dotted paths for `Scenario.replace`. Empty if no setting helps.
    before, after
        The function's figures in a simulation without the plan and with it. Empty if none was simulated.
    file, line
        Where a template gave the setting.
    harm
        The share of requests that it hurts, or for a saving the dollars a month. It orders the findings of one level.
    cause
        If this is why a scenario does not cope, the dotted path of the setting to blame.
    symptom_of
        If this only follows from such a cause, that cause's path. It is then a note, as it needs no action of its own.
    accepted
        In a check, the team's reason to live with it.

    Examples
    --------
    >>> Finding("api", "errors", "note", "1 call failed", "...", "...", "retry-maths").chapter_title
    'Retry maths'
    """

    function: str
    kind: str
    level: Level
    title: str
    evidence: str
    fix: str
    chapter: str
    figures: dict[str, Any] = field(default_factory=dict)
    set: dict[str, Any] = field(default_factory=dict)
    before: dict[str, Any] = field(default_factory=dict)
    after: dict[str, Any] = field(default_factory=dict)
    file: str | None = None
    line: int | None = None
    harm: float = 0
    cause: str | None = None
    symptom_of: str | None = None
    accepted: str | None = None

    def __str__(self) -> str:
        parts = [f"{self.kind}: {self.title}", f"  Evidence: {self.evidence}", f"  Fix: {self.fix}"]
        return "\n".join(textwrap.fill(part, 100, subsequent_indent="    ", break_on_hyphens=False) for part in parts)

    @property
    def summary(self) -> str:
        """The title, under the name that it has in the probe's JSON."""
        return self.title

    @property
    def chapter_title(self) -> str:
        return CHAPTERS[self.chapter]

    @property
    def chapter_path(self) -> str:
        return f"notebooks/{self.chapter}.ipynb"


def level_of(share: float) -> Level:
    """How much it matters that this share of requests is hurt."""
    return "problem" if share >= P99_SHARE else "warning" if share >= NOISE_SHARE else "note"
