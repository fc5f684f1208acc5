"""Rules on a template as a whole."""

from collections import defaultdict
from collections.abc import Iterator

from lambdalab.advice.findings.settings.known import QUEUES, Known, fault, known_of_trigger
from lambdalab.advice.findings.template_words import located
from lambdalab.aws import limits
from lambdalab.model.account import least_concurrency
from lambdalab.support.finding import Finding
from lambdalab.support.formats import some_of
from lambdalab.templates.description import DeclaredFunction, DeclaredTrigger, Template

MOST_NAMES = 5


def reservations(template: Template) -> dict[str, dict[str, int]]:
    """What each function that surely exists sets aside, for each account that the template deploys to."""
    held: dict[str, dict[str, int]] = defaultdict(dict)
    for name, function in template.functions.items():
        if (count := function.set_aside()) and not function.resource.doubt:
            held[function.resource.environment][name] = count
    return held


def above_account(template: Template) -> Iterator[Finding]:
    stated = template.account_concurrency
    limit = stated or limits.ACCOUNT_CONCURRENCY
    for held in reservations(template).values():
        total, largest = sum(held.values()), template.functions[max(held, key=held.__getitem__)]
        if (needed := least_concurrency(total)) > limit:
            have = f"It is {limit:,}" if stated else f"Yours is not known, and AWS's default is {limit:,}"
            finding = fault(
                largest.name,
                "reserved" if largest.own["reserved"].value else "provisioned",
                "reservations_above_account",
                "problem" if stated else "warning",
                f"The reservations {'do' if stated else 'may'} not fit in the account",
                f"The functions set aside {total:,}, and {limits.UNRESERVED_FLOOR} must stay unreserved. So they "
                f"deploy only if the account's limit is {needed:,} or more. {have}.",
                "Set less aside, or ask AWS for a higher limit." + ("" if stated else " If you have one, accept this."),
                "throttling",
                functions=list(held),
                severity=total,
            )
            yield located(finding, largest)


def common_risks(template: Template) -> Iterator[Finding]:
    """Most stacks have these, and many can bear them. So each is one note for the whole stack."""
    dropping: dict[DeclaredFunction, DeclaredTrigger] = {}
    repeating: dict[DeclaredFunction, DeclaredTrigger] = {}
    for function in template.functions.values():
        for trigger in function.sure_triggers():
            known = known_of_trigger(function, trigger)
            if known["trigger.enabled"] and _drops_failures(trigger, known):
                dropping.setdefault(function, trigger)
            if known["trigger.enabled"] and _repeats_batches(known):
                repeating.setdefault(function, trigger)
    yield from _note(
        dropping,
        "trigger.on_failure",
        "no_failure_destination",
        "An event that fails every retry is dropped, as there is no failure destination",
        "Nothing keeps the event, so it cannot be looked at or sent again.",
        "Where an event must not be lost, give the trigger an on-failure destination.",
    )
    yield from _note(
        repeating,
        "trigger.partial_responses",
        "no_partial_responses",
        "One failed message makes its whole batch run again, as partial batch responses are off",
        "The good messages of that batch are handled twice, and can become dead letters with the bad one.",
        "Have the handler return the messages that failed, and then turn on ReportBatchItemFailures.",
    )


def _drops_failures(trigger: DeclaredTrigger, known: Known) -> bool:
    """A deployment's own calls have their failures shown to whoever deploys."""
    is_of_deployment = trigger.traffic is not None and trigger.period_s is None
    return known.get("trigger.on_failure") == "drop" and not is_of_deployment


def _repeats_batches(known: Known) -> bool:
    is_batch = known.get("trigger.kind") == "sqs" and known.get("trigger.batch_size", 1) > 1
    return is_batch and known.get("trigger.partial_responses") is False


def _note(
    triggers: dict[DeclaredFunction, DeclaredTrigger], key: str, kind: str, title: str, evidence: str, advice: str
) -> Iterator[Finding]:
    if names := [function.name for function in triggers]:
        evidence = f"{evidence} That is so for {some_of(names, MOST_NAMES)}."
        finding = fault(names[0], key, kind, "note", title, evidence, advice, QUEUES, functions=names)
        yield located(finding, *next(iter(triggers.items())))
