"""Data that an event or an answer holds inside a text.

An HTTP `body` holds JSON as it is. Kinesis, Firehose and Kafka put JSON or other text in Base64. CloudWatch Logs uses
Base64 of gzip.
"""

import gzip
import json
import re
import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

_GZIP_IN_BASE64 = "H4sI"  # the three bytes that start every gzip file
# Many words and ids happen to be Base64 of a few characters, or of some that are not ASCII.
_READABLE = re.compile(r"[\t\r\n -~]{7,}")


def embedded(value: Any) -> Any:
    """The object or list that a text holds, or else the text that it encodes; otherwise None."""
    if not isinstance(value, str):
        return None
    decoded = _decoded(value)
    if (text := decoded or value).lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return decoded if _READABLE.fullmatch(decoded) else None


def embedded_like(original: str, held: Any) -> str:
    """A text that holds this data in the same encoding as `original`."""
    text = held if isinstance(held, str) else json.dumps(held)
    if not _decoded(original):
        return text
    data = gzip.compress(text.encode(), mtime=0) if original.startswith(_GZIP_IN_BASE64) else text.encode()
    return b64encode(data).decode()


def _decoded(value: str) -> str:
    """The text that a value is Base64 of; otherwise an empty text."""
    with suppress(ValueError, EOFError, gzip.BadGzipFile, zlib.error):
        data = b64decode(value, validate=True)
        return (gzip.decompress(data) if value.startswith(_GZIP_IN_BASE64) else data).decode()
    return ""
