"""What lambdalab raises when the input, not the program, is at fault."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from statistics import NormalDist

_AWS_ENDINGS = ("_concurrency", "_concurrent_executions", "_concurrency_config")


class InputError(ValueError):
    """A scenario, file or option that cannot be used. The message is one line: the cause, then the remedy.

    Examples
    --------
    >>> import lambdalab as ll
    >>> try:
    ...     ll.Poisson(rate_per_s=-1)
    ... except ll.InputError as error:
    ...     print(error)
    rate_per_s: must be at least 0, not -1
    """


class SetupWarning(UserWarning):
    """A set-up that AWS can hold but advises against. It is simulated as given.

    `simulate`, `sweep`, `headroom`, `diagnose` and `recommend` give it.

    Examples
    --------
    >>> import warnings, lambdalab as ll
    >>> slow = ll.Function(duration_s=1, timeout_s=60, traffic=ll.Poisson(rate_per_s=1), trigger=ll.SQS())
    >>> with warnings.catch_warnings(action="ignore", category=ll.SetupWarning):
    ...     result = ll.simulate(ll.Scenario(functions={"slow": slow}))
    """


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that a name is unknown, and suggest the nearest one."""
    known = list(known)
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()
    if re.fullmatch(r"p\d+", plain) and "p99" in known:  # "did you mean" would invite the wrong number
        return f"unknown {what} {name!r}; give the 99th percentile, as p99{_from_percentile(plain)}"
    # AWS's names are often ours with more words, as `reserved_concurrency` is.
    nearest = (
        [k for k in known if len(k) > 3 and plain.startswith(f"{k}_") and plain.endswith(_AWS_ENDINGS)]
        or get_close_matches(plain, known, n=1)
        or get_close_matches(str(name), known, n=1)
        or [k for k in known if k.startswith(plain)]
    )
    remedy = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known[:40])}"
    return f"unknown {what} {name!r}; {remedy}"


def _from_percentile(name: str) -> str:
    """How to get a lognormal's p99 from another of its upper percentiles, such as "p95"."""
    if not 0.5 < (share := float(f"0.{name[1:]}")) < 1:
        return ""
    power = NormalDist().inv_cdf(0.99) / NormalDist().inv_cdf(share)
    return f"; for a lognormal it is median * ({name} / median) ** {power:.2f}"
