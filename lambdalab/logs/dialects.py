"""Text logs that a tool has rewritten, turned back into Lambda's own lines: colours, prefixes and `serverless logs`."""

import re
import zlib
from collections import Counter
from collections.abc import Callable

from lambdalab.aws import log_lines
from lambdalab.logs import scanner

Rewrite = Callable[[bytes], bytes]

COLOUR = r"\x1b\[[0-9;]*m"
MADE_UP_ID = "unnamed-"  # starts the request ids that stand in for those that a tool has dropped
_SAMPLE_LINES = 200
_NO_BREAK_SPACE = "\xa0".encode()
_PLATFORM_LINE = re.compile(
    rb'(?P<word>START|END|REPORT) RequestId: |\{\s?"time":\s?"[^"\n]*",\s?"type":\s?"platform\.(?P<type>start|report)"'
)
_UUID = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_RUNTIME_LOGGER = re.compile(rb"%b(?:\t|\s+(?i:trace|debug|info|warn|error|fatal|fail)\s)" % _UUID)
_TIME = rb"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_WORTH_KEEPING = re.compile(rb"%b|\d{4}/\d\d/\d\d/[\w.-]*\[[^\]\s]+\][\w-]+|/aws/lambda/[\w.-]+" % _TIME)
_AS_AWS_PRINTS = re.compile(rb"(?:(?:%b)\s+)*$" % _WORTH_KEEPING.pattern)
_TIME_OF_DAY = re.compile(rb"\s*\d\d?:\d\d")  # of no use without a date
_NEW_EVENT = re.compile(rb"\s*(?:START |END |REPORT |INIT_|RESTORE_|\{)")

_SERVERLESS_3 = re.compile(
    rb"(?m)^(?:(?P<start>START)[ \t]*$|END Duration: (?P<duration>\d+\.?\d*) ms "
    rb"(?:\((?:init|restore): ?(?:(?P<init>\d+\.?\d*) ms|(?P<status>timeout|error|failure)|[^)\n]*)\s*\) )?"
    rb"Memory Used: (?P<used>\d+) MB.*|(?P<before>(?:RequestId:|\d\S+) )%b(?= ))" % _UUID
)
_SERVERLESS_4 = re.compile(rb"(?m)^(START|END|REPORT) - (%b)(?: -(?= Version)|\s*\n(?=Duration: ))?" % _UUID)


def without_colours(text: bytes) -> bytes:
    return re.sub(COLOUR.encode(), b"", text) if b"\x1b" in text else text


def rewrite_for(head: bytes) -> Rewrite | None:
    """What undoes the tool's changes, going by the start of a file. None if the scanner can read it as it is."""
    prefixes, kinds, head = [], set(), head.replace(_NO_BREAK_SPACE, b" ")
    for found, _ in zip(_PLATFORM_LINE.finditer(head), range(_SAMPLE_LINES), strict=False):
        prefix = head[head.rfind(b"\n", 0, found.start()) + 1 : found.start()]
        if scanner.reads_prefix(prefix) and not _TIME_OF_DAY.match(prefix):
            return None  # so a report after other text is the application's
        if len(prefix) < 1_000 and not _RUNTIME_LOGGER.search(prefix):
            prefixes.append(_AS_AWS_PRINTS.sub(b"", prefix, count=1))
            kinds.add(found["word"] or found["type"])
    if re.search(rb"(?m)^END Duration: [\d.]+ ms .*Memory Used: ", head):
        return Serverless3(head)
    if _SERVERLESS_4.search(head):
        return lambda text: _SERVERLESS_4.sub(rb"\1 RequestId: \2\t", text)
    if not any(map(bytes.strip, prefixes)):
        return None
    pattern = _prefix_pattern(prefixes)
    lines = [line for line in head[:100_000].split(b"\n") if line.strip()]
    # A tool's prefix stands before every kind of platform line, or before all lines but a title.
    if len(kinds) < 2 and sum(not pattern.match(line) for line in lines) > len(lines) / 4:
        return None
    escaped = b"\\tDuration: " in head  # the tool has put each message in a JSON string
    above: list[bytes] = []

    def kept(prefix: re.Match[bytes]) -> bytes:
        """Its time, stream and group; but a line that repeats those of the line above may continue that message."""
        nonlocal above
        parts = _WORTH_KEEPING.findall(prefix[0])
        repeats, above = parts == above, parts
        return b"" if repeats and not _NEW_EVENT.match(prefix.string, prefix.end()) else b" ".join([*parts, b""])

    def stripped(text: bytes) -> bytes:
        text = text.replace(_NO_BREAK_SPACE, b" ")
        text = pattern.sub(kept if any(map(_WORTH_KEEPING.search, prefixes)) else b"", text)
        return text.replace(b"\\t", b"\t").replace(b"\\n", b"\n").replace(b'\\"', b'"') if escaped else text

    return stripped


def _prefix_pattern(prefixes: list[bytes]) -> re.Pattern[bytes]:
    """What the prefixes have in common: their number of words, and the kind of character at each end of each word."""
    samples = [re.findall(rb"\S+[ \t]*", prefix) for prefix in prefixes]
    count = Counter(filter(None, map(len, samples))).most_common(1)[0][0]
    columns = list(zip(*(words for words in samples if len(words) == count), strict=True))
    if all(word.strip().isalpha() for words in columns for word in words):  # else any line of prose would fit
        parts = [b"(?:%b)[ \t]" % b"|".join({word.strip() for word in words}) for words in columns]
    else:
        parts = [_word_pattern(words) for words in columns]
    return re.compile(rb"(?m)^" + b"".join(b"[ \t]*" + part for part in parts))


def _word_pattern(words: tuple[bytes, ...]) -> bytes:
    def like(characters: set[bytes]) -> bytes:
        return b"[%b]" % b"".join(rb"\w" if one.isalnum() else re.escape(one) for one in sorted(characters))

    first, last = like({word[:1] for word in words}), like({word.strip()[-1:] for word in words})
    if words[0][-1:].isspace():
        return rb"(?=%b)\S++(?<=%b)[ \t]" % (first, last)
    # The word runs into the message, so it ends at so many of its last character.
    return rb"(?=%b)(?:\S*?%b){%d}" % (first, last, min(len(re.findall(last, word)) for word in words))


class Serverless3:
    """Version 3 prints a bare START, and each report as END with no request id, billed time or memory size."""

    def __init__(self, head: bytes) -> None:
        self._file, self._request, self._running = zlib.crc32(head), 0, False

    def __call__(self, text: bytes) -> bytes:
        return _SERVERLESS_3.sub(self._line, text)

    def _line(self, line: re.Match[bytes]) -> bytes:
        if not line["before"]:
            self._request += not self._running
            self._running = bool(line["start"])
        request_id = f"{MADE_UP_ID}{self._file}-{self._request}"
        if line["before"]:
            return line["before"] + request_id.encode()
        if line["start"]:
            return log_lines.START.format(request_id=request_id, version="").encode()
        report = log_lines.REPORT.format(
            request_id=request_id,
            duration_ms=float(line["duration"]),
            billed_ms=0,
            memory_mb=0,
            memory_used_mb=float(line["used"]),
        )
        report += log_lines.INIT_DURATION.format(init_ms=float(line["init"])) if line["init"] else ""
        return report.encode() + (b"\tStatus: " + line["status"] if line["status"] else b"")
