"""Rules on what only a published version has, provisioned concurrency and SnapStart, where no trigger reaches it."""

from collections.abc import Iterator
from typing import Any

from lambdalab.advice.findings.settings.known import fault
from lambdalab.advice.findings.template_words import located
from lambdalab.aws.prices import MB_PER_GB, MONTH_S, Prices
from lambdalab.support.finding import Finding
from lambdalab.support.formats import counted, dollars
from lambdalab.templates.description import DeclaredFunction, DeclaredTrigger
from lambdalab.templates.resources import LATEST, Target
from lambdalab.templates.values import doubt_in


def unreached_provisioned(function: DeclaredFunction, prices: Prices) -> Iterator[Finding]:
    memory_mb, architecture = (function.settings()[key].value for key in ("memory_mb", "architecture"))
    for target, amount, _ in function.unreached:
        if not amount.known or not amount.value or target.qualifier == "$LATEST":
            continue
        count = amount.value.get("min") if isinstance(amount.value, dict) else amount.value
        missing = [trigger for trigger in function.triggers if trigger.enabled]
        evidence = f"It is on {target.qualifier}, but {missing[0].source} invokes {missing[0].target.qualifier}"
        evidence += ". Those calls still start cold" if len(missing) == 1 else ", and the other triggers miss it too"
        block, _, inner = amount.name.partition(".")
        whole = not inner and amount.owner != function.resource.id  # a resource that does nothing else
        unwanted = amount.owner if whole else f"`{block}`"
        figures: dict[str, Any] = {"setting": "provisioned", "resource": amount.owner, "severity": count or 0}
        if count and not doubt_in(memory_mb, architecture):
            held_usd = getattr(prices, architecture).provisioned_held_usd_per_gb_s
            figures["month_usd"] = count * memory_mb / MB_PER_GB * MONTH_S * held_usd
            evidence += f", while {counted(count, 'idle environment')} cost {dollars(figures['month_usd'])} a month"
        yield Finding(
            function.name,
            "unreached_provisioned",
            "problem",
            "No trigger reaches its provisioned concurrency",
            f"{evidence}.",
            f"{_aimed_at(target, missing[0])}. Or remove {unwanted}.",
            "cost",
            figures,
            file=amount.place.file,
            line=amount.place.line,
        )


def _aimed_at(target: Target, trigger: DeclaredTrigger) -> str:
    if not (endpoint := trigger.endpoint):
        return f"Point {trigger.source} ({trigger.place}) at {target.qualifier}"
    allow = "" if trigger.kind in ("sqs", "stream") else ", and move the permission to invoke there too"
    return f"Point `{endpoint.name}` of {endpoint.owner} ({endpoint.place}) at {target.qualifier}{allow}"


def unreached_snapstart(function: DeclaredFunction) -> Iterator[Finding]:
    live = [trigger for trigger in function.triggers if trigger.enabled is not False]
    if function.own["snapstart"].value is True and live and all(one.target.qualifier == LATEST for one in live):
        others = ", and so do its other triggers" if len(live) > 1 else ""
        finding = fault(
            function.name,
            "snapstart",
            "unreached_snapstart",
            "warning",
            "No trigger reaches its SnapStart",
            f"SnapStart serves only published versions, but {live[0].source} invokes {LATEST}{others}. Those calls "
            "still run the whole init.",
            "Publish a version, and point the triggers at an alias of it. In SAM, AutoPublishAlias does both.",
            "cold-starts",
        )
        yield located(finding, function)
