"""How the platform and each runtime client word a failure. The report after a handler's exception shows no status.

The wording is from each client's source, which `WORDINGS` names. A message that an application could as well have
logged itself, for an error that it handled, gives `DOUBTFUL`.
"""

import re
from typing import Any, NamedTuple

from lambdalab.logs.events import CRASH, DOUBTFUL, ERROR, OUT_OF_MEMORY, TIMEOUT

MAX_EVENT_BYTES = 1_000_000  # CloudWatch's limit
_LONGEST_CLASS_BYTES = 300


class Wording(NamedTuple):
    """One way of logging a failure.

    The scanner passes on a text message only if one of the `cues` starts it, or follows its first word; or if it
    starts or ends like a stack trace. It passes on every JSON message of level ERROR. The pattern's group `id`, if it
    has one, is the request id.
    """

    outcome: int
    cues: tuple[str, ...]
    pattern: str


_ID = r"(?:(?P<id>[\w-]++)\W+)?"
_PLATFORM = r"RequestId:\W+(?P<id>[\w-]++)\W+"
# Any further text of one message, over lines that start no other event.
_ON = r"(?:.*+\n(?!\d{4}[-/]\d\d[-/]|\d{13}\s|/aws/|\[[A-Z]+\]|END |START |REPORT |(?:\S++\s++)?fail\s|\{\"time))*?.*?"
_TRACEBACK = r"Traceback \(most recent call last\)"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_ENTRY = rf'"\w+":\s*{_STRING},\s*'
_JSON_ERROR = r'\{\s*"timestamp":\s*"[^"]*+",\s*"(?:log_)?level":\s*"(?:ERROR|Error)",\s*'
_JSON_ID = r'(?:"requestId":\s*"(?P<id>[\w-]*)",\s*)?'
_NODE_JSON = rf'{_JSON_ERROR}{_JSON_ID}(?:"tenantId":\s*{_STRING},\s*)?"message":\s*'
_DOTNET_FRAME = r"\bat (?:Amazon\.Lambda\.RuntimeSupport\.|lambda_method\d*\(Closure ?, Stream)"
_RUST_SPAN = r'Lambda runtime invoke\{requestId="(?P<id>[\w-]+)"[^}\n]*+\}:\s*+'
_RUST_JSON = (
    r'\{\s*(?:"timestamp":\s*"[^"]*+",\s*)?"level":\s*"ERROR",\s*'
    r'(?=(?:.*?"requestId":\s*"(?P<id>[\w-]+)")?)(?:"fields":\s*\{\s*)?"message":\s*'
)
_RUST_OWN = r"(?:user handler panicked|Request payload deserialization into|Diagnostic \{)"
_RUST_DEBUG = r"(?:[A-Z]\w*+(?:\(| \{ ))"  # how `{:?}` starts an enum or a struct

# The first that matches holds.
WORDINGS = {
    "The platform": [
        Wording(TIMEOUT, ("Task timed out",), r"(?P<id>[\w-]++)\W+Task timed out after"),
        Wording(TIMEOUT, ("RequestId:",), _PLATFORM + r"(?:Error: )?Task timed out after"),
        Wording(OUT_OF_MEMORY, (), _PLATFORM + r"Error: Runtime exited with error: signal: killed"),
        Wording(
            CRASH,
            (),
            _PLATFORM + r"(?:Process exited before completing request|Error: (?:Runtime (?:exited|failed to start)"
            r"|fork/exec |exit code |Couldn't find valid bootstrap"
            r"|(?:.*+\n)?.*?\b(?:Runtime|Extension|Sandbox)\.[A-Z]\w++\W*?(?:\n|$)))",
        ),
    ],
    "aws/aws-lambda-cpp, inside the clients for Python, Node.js and Java": [
        # As for a response over 6 MB, which is assumed to fail its invocation.
        Wording(
            ERROR,
            ("LAMBDA_RUNTIME", "ERROR LAMBDA_RUNTIME", "ERROR [ERROR]"),
            rf"(?:{_ID}ERROR\s+)?(?:\[ERROR\] \[\d+\] )?LAMBDA_RUNTIME Failed to post handler",
        ),
    ],
    "aws/aws-lambda-python-runtime-interface-client": [
        Wording(
            ERROR,
            ("[ERROR]",),
            rf"\[ERROR\] (?>[\w.]+?[A-Z.]|(?=Error|Exception))[\w.]*+(?::|\s+(?=Trace)){_ON}{_TRACEBACK}",
        ),
        # A class of one word reads like prose. But only a logger ends a traceback with the exception.
        Wording(
            ERROR,
            (),
            rf"\[ERROR\] [A-Za-z_]\w*+(?::|\s+(?=Trace))(?>{_ON}{_TRACEBACK}).*+"
            r"(?:\n(?:[ \t]|\xc2\xa0).*+)*+(?!\n[A-Za-z_][\w.]*+(?::|\n|$))",
        ),
        Wording(ERROR, (), r"\[ERROR\] Runtime\.[A-Z]\w++: "),  # the client's own, which may have no traceback
        Wording(ERROR, ("LAMBDA_WARNING",), r"LAMBDA_WARNING: Unhandled exception"),
        Wording(
            ERROR,
            (),
            rf'{_JSON_ERROR}"errorMessage":\s*{_STRING},\s*"errorType":\s*{_STRING},\s*{_JSON_ID}"stackTrace"',
        ),
    ],
    "aws/aws-lambda-nodejs-runtime-interface-client": [
        Wording(ERROR, ("ERROR Invoke Error",), _ID + r"ERROR\W+Invoke Error\s*(?:\{|$)"),
        Wording(
            CRASH,
            ("ERROR Uncaught Exception", "ERROR Unhandled Promise"),
            _ID + r"ERROR\W+(?:Uncaught Exception|Unhandled Promise Rejection)\s*\{",
        ),
        Wording(ERROR, (), _NODE_JSON + r'"Invoke Error\b'),
        # In JSON the client calls console.error(error), as handlers do. Only its own classes of error give it away.
        Wording(
            ERROR,
            (),
            _NODE_JSON + r'\{\s*"errorType":\s*"(?:Runtime\.\w+|UnhandledPromiseRejection|NodeJsExit|ImportModuleError'
            r'|HandlerNotFound|MalformedHandlerName|UserCodeSyntaxError|MalformedStreamingHandler)"',
        ),
        Wording(DOUBTFUL, (), _NODE_JSON + r'\{\s*"errorType":'),
        Wording(DOUBTFUL, (), r'(?P<id>[\w-]{36})\s+\{\s*"errorMessage":'),  # Node.js 8 and older logged no level
    ],
    "aws/aws-lambda-dotnet": [  # the trace of a caught exception stops short of the client's frames
        Wording(ERROR, ("fail ",), rf"{_ID}fail\s+\w++[\w.`+]*+(?=[:\[\s])(?!\s+[a-z]{{3}}){_ON}{_DOTNET_FRAME}"),
        Wording(ERROR, (), rf"(?:[A-Z]\w*+[.+])++\w++(?<=Exception)[: ]{_ON}{_DOTNET_FRAME}"),  # "Unformatted"
        Wording(
            ERROR, (), rf'{_JSON_ERROR}{_JSON_ID}(?:{_ENTRY})++"stackTrace":\s*\[(?:\s*{_STRING},)*?\s*"{_DOTNET_FRAME}'
        ),
    ],
    "aws/aws-lambda-rust-runtime": [  # it logs a returned error by `{:?}` alone, which may print plain prose
        Wording(
            ERROR,
            (
                "ERROR Lambda runtime",
                "ERROR lambda_runtime",
                "ERROR user handler",
                "ERROR Request payload",
                "ERROR Diagnostic",
            ),
            rf"ERROR\s+(?:{_RUST_SPAN})?(?:lambda_runtime(?:::layers::(?:panic|api_response))?:\s|{_RUST_OWN})",
        ),
        Wording(ERROR, (), rf'ERROR\s+{_RUST_SPAN}(?:{_RUST_DEBUG}|"[^\n]*"[^\w\n]*+(?:\n|$))'),
        Wording(DOUBTFUL, (), rf"ERROR\s+{_RUST_SPAN}(?!\w[\w:]*::\w+: |.*\s\w+=\S)"),
        Wording(ERROR, (), rf'{_RUST_JSON}"{_RUST_OWN}'),
        Wording(ERROR, (), rf'{_RUST_JSON}(?=.*"Lambda runtime invoke")"(?:{_RUST_DEBUG}|\\")'),
        Wording(DOUBTFUL, (), rf'{_RUST_JSON}(?=.*"Lambda runtime invoke"){_STRING}\s*\}}'),
    ],
    "brefphp/bref": [Wording(ERROR, ("Invoke Error",), r"(?P<id>[\w-]++)\W+Invoke Error\s*\{")],
    "aws/aws-lambda-go": [
        Wording(ERROR, ('{"errorMessage"',), rf'(?<=/\d\d \d\d:\d\d:\d\d )\{{"errorMessage":{_STRING},"errorType":'),
        Wording(CRASH, ("calling the handler",), r"calling the handler function resulted in a panic"),
    ],
    "aws/aws-lambda-ruby-runtime-interface-client": [
        Wording(
            ERROR,
            ("Error raised", "Critical exception", "Init error"),
            r"Error raised from handler method|Critical exception from handler|Init error when loading handler",
        ),
    ],
    # aws/aws-lambda-java-libs has no fixed words: see `_is_java_fault`.
}
_ALL = [wording for wordings in WORDINGS.values() for wording in wordings]
CUES = tuple(cue for wording in _ALL for cue in wording.cues)
_ANY = re.compile(
    "|".join(f"(?P<n{n}>{one.pattern.replace('<id>', f'<n{n}id>')})" for n, one in enumerate(_ALL)).encode()
)
_JAVA_CLASS_TWICE = re.compile(rb": ((?:[\w$]++\.)*+[A-Z][\w$]*+)(?:\s|\\n)++\1(?![\w$.])")
_JAVA_INIT = (b"Class not found: ", b"Error loading class ")


def failure_in(data: Any, at: int, end: int, is_line: bool) -> tuple[int, tuple[int, int]] | None:
    """The outcome that a message tells of, and the span of its request id, which is empty if it names none.

    A message that is a line may go on in the lines below.
    """
    reach = at + MAX_EVENT_BYTES if is_line and data[at] != ord("{") else end
    if (found := _ANY.match(data, at, reach)) and found.lastgroup:
        group = f"{found.lastgroup}id"
        named = group in _ANY.groupindex and found[group] not in (None, b"undefined")
        return _ALL[int(found.lastgroup[1:])].outcome, found.span(group) if named else (at, at)
    return (ERROR, (at, at)) if _is_java_fault(data, at, end, reach) else None


def _is_java_fault(data: Any, at: int, end: int, reach: int) -> bool:
    """The client logs "MESSAGE: CLASS" and then the trace, which starts "CLASS: MESSAGE". A logger's words differ."""
    twice = _JAVA_CLASS_TWICE.search(data, at, min(end + _LONGEST_CLASS_BYTES, reach))
    if not twice or twice.start() >= end:
        return False
    above = bytes(data[at : twice.start()])
    if above.startswith(b"{") and (key := re.search(rb'"message":\s*"', above)):
        above = above[key.end() :]
    below = bytes(data[twice.end() : min(twice.end() + len(above) + 20_000, reach)])
    trace = re.split(rb"(?:\s|\\t)at [\w$./]+\(", below, maxsplit=1)[0]
    return above == twice[1] or above.startswith(_JAVA_INIT) or above.strip() in trace
