"""Links to the lab. A link holds a scenario's TOML and a seed after its `#`, so no server is sent them.

The page reads it, in `book/_static/lab/link.js`.
"""

from urllib.parse import quote

from lambdalab.support.errors import InputError

PAGE = "book/lab"
SERVED_AT = "http://127.0.0.1:8000/"  # by `make serve`
MAX_LINK_CHARACTERS = 200_000


def fragment_of(toml: str, seed: int) -> str:
    """What follows the `#` of a link.

    Examples
    --------
    >>> fragment_of("horizon_s = 60", seed=1)
    'toml=horizon_s%20%3D%2060&seed=1'
    """
    fragment = f"toml={quote(toml, safe='')}&seed={seed}"
    if len(fragment) > MAX_LINK_CHARACTERS:
        raise InputError(f"this scenario is too long for a link, which holds {MAX_LINK_CHARACTERS:,} characters")
    return fragment
