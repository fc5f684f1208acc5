"""Takes the place of the grammar's Python package in the lab, where `worker.js` loads the grammar."""


def language() -> None:
    return None
