"""Splits an answer into small parts, so that a clock or random id in one part does not hide a fault in the next."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import unquote_plus

from lambdalab.local.environment import Invocation
from lambdalab.local.probing.embedded import embedded
from lambdalab.local.probing.result import shortened

Path = tuple[str | int, ...]
Parts = dict[Path, str]
WORD, LENGTH, REST = "<word>", "<length>", "<rest>"
REQUEST_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_RUNTIME_PREFIX = re.compile(r"^\[(\w+)\]\t[^\t]+\t[^\t]*\t|^\d{4}-\S+Z\t\S+\t(\w+)\t")  # Python's, and Node's
_ENDS = 50  # items at each end of a list or text that are compared one by one; the rest are compared as a whole


def answer(call: Invocation) -> Any:
    if call.error:
        return {name: call.error[name] for name in ("errorType", "errorMessage")}
    return call.response.decode("latin-1") if isinstance(call.response, bytes) else call.response


def printed_lines(call: Invocation) -> list[str]:
    """The output, without the time and request id that the runtime puts before each logged line."""
    return [_RUNTIME_PREFIX.sub(r"\1\2 ", line) for line in call.output]


def sent_texts(call: Invocation) -> list[str]:
    """What the call sent to a mock, with paths and forms decoded."""
    return [text if embedded(text) else unquote_plus(text) for text in call.sent]


def parts(whole: Any, roles: Mapping[str, str] = {}, ignore: Collection[str] = ()) -> Parts:
    """Each number, word and length in a value, without the keys to `ignore`.

    Request ids become their `roles`, so that a stale one shows.
    """

    def by_role(text: str) -> str:
        return REQUEST_ID.sub(lambda match: roles.get(match[0], match[0]), text)

    def split(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
        value = embedded(value) or value
        if isinstance(value, dict):
            keys = [key for key in value if key not in ignore]
            for key in keys:
                yield from split(value[key], (*path, by_role(key)))
            yield (*path, LENGTH), f"{len(keys)} keys"
        elif isinstance(value, list):
            yield (*path, LENGTH), f"{len(value)} items"
            for index in _ends(len(value)):
                yield from split(value[index], (*path, index))
            yield (*path, REST), str(hash(by_role(json.dumps(value[_ENDS:-_ENDS]))))
        elif isinstance(value, str):
            words = re.findall(r"\w+|[^\w\s]", by_role(value))
            yield (*path, LENGTH), f"{len(words)} words"
            for index in _ends(len(words)):
                yield (*path, WORD, index), words[index]
            yield (*path, REST), str(hash(tuple(words[_ENDS:-_ENDS])))
        else:
            yield path, repr(value)

    return dict(split(whole, ()))


def _ends(count: int) -> list[int]:
    return [*range(min(count, _ENDS)), *range(max(count - _ENDS, _ENDS), count)]


def field_of(path: Path) -> Path:
    """The field of the answer that a part belongs to."""
    return path[: path.index(WORD)] if WORD in path else path[:-1] if LENGTH in path or REST in path else path


def first_field(paths: list[Path]) -> Path:
    """The field to name for parts that differ. If an object has only gained a key, it is that key."""
    field, *others = map(field_of, paths)
    if field in others:  # more than its length differs
        return field
    within = (one[: len(field) + 1] for one in others if one[: len(field)] == field)
    return next((one for one in within if isinstance(one[-1], str)), field)


def shown(whole: Any, field: Path) -> str:
    """A field's value as JSON, or the whole answer if it lacks that field."""
    value = whole
    for step in field:
        try:
            value = (embedded(value) or value)[step]
        except (LookupError, TypeError):
            return f"absent from {json.dumps(whole, ensure_ascii=False)}"
    return json.dumps(embedded(value) or value, ensure_ascii=False)


def contrasted(*events: Any) -> list[str]:
    """Two events as shortened JSON, with any embedded data unpacked. Long ones start shortly before they differ."""

    def unpacked(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: embedded(value) or value for key, value in fields.items()}

    texts = [json.dumps(event, ensure_ascii=False) for event in json.loads(json.dumps(events), object_hook=unpacked)]
    shared = next((index for index, (one, other) in enumerate(zip(*texts, strict=False)) if one != other), 0)
    return [shortened(f"...{text[shared - 60 :]}" if shared > 100 else text) for text in texts]
