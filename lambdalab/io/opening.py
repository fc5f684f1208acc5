"""A file's bytes as blocks of UTF-8 text, within the limits on size."""

import io
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import webencodings
from xopen import xopen

from lambdalab.support.errors import InputError

PIECE_BYTES = 62_500  # small enough to be decoded within the processor's cache
PIECES_PER_BLOCK = 128
MAX_LINE_BYTES = 32_000_000  # CloudWatch's largest event is 1 MB
MAX_UNPACKED_BYTES = 100_000_000_000
MAX_EXPANSION = 500  # real logs pack 5 to 50 times
ANY_EXPANSION_BYTES = 250_000_000
PACKINGS = 3  # Firehose packs twice, and a download may pack again


def text_blocks(path: Path | None) -> Generator[bytes, None, None]:
    """The text of a file, or of standard input for None, with every line end as a line feed.

    The first block is large, to show the file's shape. The others are small, for `whole_records` to gather.
    It is UTF-8 unless a byte-order mark says UTF-16. Null characters, and the marks of joined files, are dropped.
    """
    try:
        with ExitStack() as stack:
            packed = _Nameless(stack.enter_context(path.open("rb")) if path else sys.stdin.buffer)
            stream: Any = packed
            for _ in range(PACKINGS):
                outer = io.BufferedReader(_Nameless(stream))
                if (stream := stack.enter_context(xopen(outer, "rb", threads=0))) is outer:  # it was not packed
                    break
            text, _ = webencodings.iter_decode(iter(partial(stream.read1, PIECE_BYTES), b""), "utf-8")
            line_feeds = io.IncrementalNewlineDecoder(None, translate=True).decode
            cleaned = (piece.replace("\0", "") if "\0" in piece else piece for piece in text)
            pieces = (line_feeds(piece.replace("\ufeff", "")).encode() for piece in cleaned)
            size = 0
            for block in filter(None, chain([b"".join(islice(pieces, PIECES_PER_BLOCK))], pieces)):
                size += len(block)
                if size > min(MAX_UNPACKED_BYTES, max(ANY_EXPANSION_BYTES, MAX_EXPANSION * packed.bytes_read)):
                    raise InputError(
                        f"it passes the limit on unpacked size ({MAX_UNPACKED_BYTES / 1e9:g} GB, or {MAX_EXPANSION} "
                        "times the packed size); unpack it and split it, or export a shorter period"
                    )
                yield block
    except (InputError, MemoryError):
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{error.strerror}; check the path") from None
    except Exception as error:  # each unpacking library has its own kind
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"it cannot be read ({cause}); check the file, or download it again") from None


def whole_text(path: Path, most_mb: int, remedy: str) -> str:
    """All of a file's text, as `text_blocks` gives it. One over the limit is refused, with this remedy."""
    content = bytearray()
    with closing(text_blocks(path)) as blocks:
        for block in blocks:
            content += block
            if len(content) > most_mb * 2**20:
                raise InputError(f"is over the limit of {most_mb} MB; {remedy}")
    return content.decode()


class _Nameless(io.RawIOBase):
    """Hides a stream's name, so that content decides how it is unpacked: browsers unpack a .gz and keep the name."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.bytes_read = stream, 0

    def readinto(self, buffer: Any) -> int:
        self.bytes_read += (count := self._stream.readinto(buffer))
        return count

    def readable(self) -> bool:
        return True


def whole_records(blocks: Iterable[bytes], last_boundary: Callable[[bytes], int]) -> Iterator[bytes]:
    """The same bytes, cut only where `last_boundary` finds the end of a record (0 for nowhere)."""
    held: Any = bytearray()
    full = 1
    for block in blocks:
        if len(held) >= full:
            if cut := last_boundary(held):
                whole, held = held, held[cut:]
                del whole[cut:]
                yield whole
            if len(held) > MAX_LINE_BYTES:
                raise InputError(
                    f"a line or record passes the limit on line length ({MAX_LINE_BYTES / 1e6:g} MB), which no Lambda "
                    "log does; check that this is the file as exported"
                )
            full = len(held) + PIECE_BYTES * PIECES_PER_BLOCK
        held += block
    if held:
        yield held
