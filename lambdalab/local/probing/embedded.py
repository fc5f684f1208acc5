"""JSON that an event or an answer holds inside a text.

An HTTP `body` holds it as it is. Kinesis, Firehose and Kafka put it in Base64. CloudWatch Logs uses Base64 of gzip.
"""

import gzip
import json
import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

_GZIP_IN_BASE64 = "H4sI"  # the three bytes that start every gzip file


def embedded_json(value: Any) -> Any:
    """The object or list that a text holds; otherwise None."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError, EOFError, gzip.BadGzipFile, zlib.error):
            held = json.loads(value if _is_plain(value) else _decoded(value))
            return held if isinstance(held, dict | list) else None
    return None


def embedded_like(original: str, held: Any) -> str:
    """A text that holds an object or list in the same encoding as `original`."""
    text = json.dumps(held)
    if _is_plain(original):
        return text
    data = gzip.compress(text.encode(), mtime=0) if original.startswith(_GZIP_IN_BASE64) else text.encode()
    return b64encode(data).decode()


def _is_plain(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


def _decoded(text: str) -> bytes:
    data = b64decode(text, validate=True)
    return gzip.decompress(data) if text.startswith(_GZIP_IN_BASE64) else data
