"""What a template says to lambdalab itself: the findings that a team accepts, and what `collect` could not read."""

import re
from collections.abc import Iterator
from typing import Any

from lambdalab.support.errors import InputError
from lambdalab.templates.properties import unread_limit
from lambdalab.templates.resources import Acceptance
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Block, Place, Unknown, as_list, as_mapping, as_number, section, text_of

_COMMENT = re.compile(r"(?:#|//|/\*)\s*lambdalab:\s*accept\s+(\w+)[\s:]*(.*?)\s*(?:\*/)?\s*$")


def acceptances(entry: Any) -> tuple[Acceptance, ...]:
    """From the Metadata of a resource or a template."""
    own = section(section(entry, "Metadata"), "lambdalab")
    if not isinstance(own, Block) or (accepted := own.get("accept")) is None:
        return ()
    if not isinstance(accepted, Block):
        raise InputError(
            f"{own.places['accept']}: accept needs a reason for each rule, as in `accept: {{RULE: REASON}}`"
        )
    return tuple(_acceptance(rule, reason, accepted.places[rule]) for rule, reason in accepted.items())


def acceptances_in_comment(comment: str, place: Place) -> Iterator[Acceptance]:
    if found := _COMMENT.match(comment):
        yield _acceptance(found[1], found[2], place)


def _acceptance(rule: str, reason: Any, place: Place) -> Acceptance:
    if not isinstance(reason, str) or not reason.strip():
        raise InputError(f"{place}: {rule!r:.60} is accepted with no reason; give one after it")
    return Acceptance(rule, reason.strip(), place)


def read_collected(template: Block, into: Stack) -> None:
    """The account's settings in a template that `collect` wrote, and those that it was not allowed to read."""
    collected = section(section(template, "Metadata"), "lambdalab")
    if isinstance(region := collected.get("Region"), str):
        into.region = region
    throttle = section(collected, "GatewayThrottle")
    quotas = {
        "concurrency": as_number(collected.get("AccountConcurrency")),
        "unreserved": as_number(collected.get("UnreservedConcurrency")),
        "gateway_rate_per_s": as_number(throttle.get("RateLimit")),
        "gateway_burst": as_number(throttle.get("BurstLimit")),
    }
    into.account |= {key: value for key, value in quotas.items() if not isinstance(value, Unknown)}
    for entry in as_list(collected.get("Unread")):
        if as_mapping(entry).get("Part") == "settings":
            name, what = text_of(entry.get("Resource") or "Account"), text_of(entry.get("What"))
            supply = "Collect again. If the call was denied, allow it first"
            into.unread.append(unread_limit(name, f"{what} could not be read: {entry.get('Why')}", entry.place, supply))
