"""Events like a given one, for faults that show only when events differ."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import chain, islice, zip_longest
from typing import Any

from lambdalab.local.probing.answers import Path
from lambdalab.local.probing.embedded import embedded, embedded_like

# The parts of AWS's event envelopes that carry a caller's data; they are varied before the rest.
_PAYLOAD_KEYS = (
    *("body", "queryStringParameters", "pathParameters"),  # HTTP and SQS
    *("detail", "arguments"),  # EventBridge and AppSync
    *("Records", "Sns", "Message", "kinesis", "data", "dynamodb", "NewImage", "s3", "object"),
    *("records", "value"),  # Firehose and Kafka
    *("logEvents", "message"),  # CloudWatch Logs
)
_DYNAMODB_TYPES = {"S", "N", "B", "BOOL", "NULL", "L", "M", "SS", "NS", "BS"}  # an attribute always has one of these


def variants(event: Any, count: int) -> list[Any]:
    """The event with every value changed, then in turn with one key left out and with one value changed."""
    singles = chain.from_iterable(zip_longest(_edits(event, drop=True), _edits(event, drop=False), fillvalue=event))
    distinct = {json.dumps(other): other for other in islice(chain([_changed(event)], singles), 4 * count)}
    return [other for other in distinct.values() if other != event][:count]


def _changed(value: Any) -> Any:
    if (inner := embedded(value)) is not None:
        return embedded_like(value, _changed(inner))
    if isinstance(value, dict):
        return {key: _changed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_changed(item) for item in value]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    if isinstance(value, str):
        return value[:-1] + ("2" if value[-1] == "1" else "1") if value[-1:].isdigit() else value + "x"
    return value


def _edits(value: Any, drop: bool) -> Iterator[Any]:
    if (inner := embedded(value)) is not None:
        yield from (embedded_like(value, edit) for edit in _edits(inner, drop))
    elif isinstance(value, dict):
        for key in sorted(value, key=lambda key: key not in _PAYLOAD_KEYS):
            yield from ({**value, key: edit} for edit in _edits(value[key], drop))
            if drop and value.keys() - _DYNAMODB_TYPES:
                yield {name: item for name, item in value.items() if name != key}
    elif isinstance(value, list):
        for first in value[:1]:
            yield from ([edit, *value[1:]] for edit in _edits(first, drop))
    elif not drop:
        yield _changed(value)


def value_paths(value: Any) -> list[Path]:
    """Where an event has a text or a number, the caller's data first. Of a list, only the first item counts."""
    value = embedded(value) or value
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key not in _PAYLOAD_KEYS)
        return [(key, *path) for key in keys for path in value_paths(value[key])]
    if isinstance(value, list):
        return [(0, *path) for first in value[:1] for path in value_paths(first)]
    return [()] if isinstance(value, str | int | float) and not isinstance(value, bool) else []


def renewed(value: Any, paths: list[Path], number: int) -> Any:
    """The event with other values at these paths. They keep their form, and differ for each `number`."""
    if not paths:
        return value
    if inner := embedded(value):
        return embedded_like(value, renewed(inner, paths, number))
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        new = {key: renewed(item, [path[1:] for path in paths if path[0] == key], number) for key, item in items}
        return new if isinstance(value, dict) else list(new.values())
    if not isinstance(value, str):
        return value + number
    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\d(?![\d-])", value):
            return f"{date.fromisoformat(value[:10]) + timedelta(number)}{value[10:]}"
    if not value.isdigit() and (end := re.fullmatch(r"([0-9a-fA-F-]{12,})([0-9a-fA-F]{4})", value)):  # a UUID or hash
        return f"{end[1]}{(int(end[2], 16) + number) % 16**4:04x}"
    stem, ending = re.split(r"(@.*|\.[a-zA-Z]\w{0,4}|)\Z", value, maxsplit=1)[:2]  # before a domain or an extension
    if digits := re.search(r"[0-9]{1,18}\Z", stem):
        return f"{stem[: digits.start()]}{int(digits[0]) + number:0{len(digits[0])}}{ending}"
    return stem + str(number).translate(str.maketrans("0123456789", "abcdefghij")) + ending
