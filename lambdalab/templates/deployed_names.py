"""Which of a template's functions a log belongs to, from the name under which it was deployed."""

import re
from collections.abc import Callable, Collection

from lambdalab.support.errors import InputError
from lambdalab.templates.description import DeclaredFunction, Template
from lambdalab.templates.resources import Resource
from lambdalab.templates.values import TOKEN, text_of

LONGEST_NAME = 64
_GENERATED = re.compile(r".+-([A-Za-z0-9]+)-[A-Za-z0-9]{12,13}")  # by CloudFormation: stack, logical id, suffix
_GENERATED_WORKFLOW = re.compile(r"([A-Za-z0-9]+)-[A-Za-z0-9]{12}")  # a state machine's has no stack


def match_names(template: Template, logged: Collection[str]) -> dict[str, str]:
    """The template's name for each logged name that has one. The surest kind of match decides."""
    matches: dict[str, str] = {}
    for name in logged:
        for test in _TESTS:
            scores = {function.name: test(function, name) for function in template.functions.values()}
            if best := max(scores.values(), default=0):
                winners = [own for own, score in scores.items() if score == best]
                if len(winners) > 1:
                    raise InputError(
                        f"the log of {name} could be of {' or '.join(winners)}; give it as {winners[0]}=FILE"
                    )
                matches[name] = winners[0]
                break
    for name, own in matches.items():
        if (first := next(other for other in matches if matches[other] == own)) != name:
            raise InputError(f"the logs of {first} and {name} both match {own}; give those of one deployment")
    return matches


def feeds_of(template: Template, names: Collection[str]) -> dict[str, str]:
    """For each function that polls just one queue, stream or table: which of these names that has."""
    found: dict[str, str] = {}
    for function in template.functions.values():
        feeds = [trigger.feed for trigger in function.triggers if trigger.kind in ("sqs", "stream")]
        if len(feeds) == 1 and feeds[0]:
            for name in (name for name in names if is_deployed_as(feeds[0], name)):
                found[function.name] = name
    return found


def is_deployed_as(resource: Resource, name: str) -> bool:
    """Whether a queue, stream, table or workflow has this name: as its id, as stated, or as CloudFormation makes it."""
    generated = _GENERATED.fullmatch(name.removesuffix(".fifo")) or _GENERATED_WORKFLOW.fullmatch(name)
    stated = (resource[key] for key in ("QueueName", "Name", "TableName", "StateMachineName"))
    return name in (resource.label, *stated) or bool(generated and generated[1] == resource.logical_id)


def _same(function: DeclaredFunction, name: str) -> int:
    return 2 * (name == function.resource["FunctionName"]) or name == function.name


def _stated(function: DeclaredFunction, name: str) -> int:
    """The stated name, with anything for its unknown parts. The more of it that is known, the better the match."""
    stated = function.resource["FunctionName"]
    pieces = TOKEN.split(text_of(stated))[::3] if stated else []
    pattern = "".join(f"(?>.+?{re.escape(piece)})" for piece in pieces[1:-1] if piece)
    matched = len(pieces) > 1 and re.fullmatch(f"{re.escape(pieces[0])}{pattern}.+{re.escape(pieces[-1])}", name)
    return len("".join(pieces).strip("-_")) if matched else 0


def _generated(function: DeclaredFunction, name: str) -> int:
    """A long stack name and logical id are each cut short, so that the whole fits."""
    found = _GENERATED.fullmatch(name)
    if not found or function.resource.terraform or function.resource.get("FunctionName").stated:
        return 0
    cut = len(name) >= LONGEST_NAME - 1 and function.resource.logical_id.startswith(found[1])
    same_stack = name.startswith(function.resource.stack.replace("/", "-"))  # where stacks repeat a logical id
    return (2 if found[1] == function.resource.logical_id else int(cut)) * (1 + 2 * same_stack)


def _alike(function: DeclaredFunction, name: str) -> int:
    """As a file might be named: in any case, and without `Function` or the CDK's hash."""

    def plain(text: str) -> str:
        text = re.sub(r"[^a-z0-9]", "", re.sub(r"[0-9A-F]{8}$|/this$", "", text).lower())
        return text.removesuffix("function").removesuffix("lambda") or text

    names = (function.name, function.resource.logical_id, text_of(function.resource["FunctionName"] or function.name))
    return plain(name) in map(plain, names)


_TESTS: tuple[Callable[[DeclaredFunction, str], int], ...] = (_same, _generated, _stated, _alike)
