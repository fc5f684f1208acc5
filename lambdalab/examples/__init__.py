"""The example files that the package carries."""

import os
from pathlib import Path

from lambdalab.support.errors import InputError, unknown

EXAMPLES = {
    "api.toml": "a made-up scenario, for simulate, sweep and recommend",
    "shop.toml": "a made-up application, for headroom",
    "orders.log.gz": "a simulated day's log, for report and fit",
    "template.yaml": "a made-up SAM template with one fault, for check and import",
    "store.yaml": "the SAM source of a made-up store, for --patch",
    "store-truth.toml": "the scenario that the folder store is simulated from",
}
STORE_FOLDER = "store"


def example(name: str) -> Path:
    """The path of a bundled example. It lies inside the package: to edit one, copy it with ``lambdalab examples``.

    Parameters
    ----------
    name
        ``"api.toml"``, a scenario with one function, `api`; ``"shop.toml"``, an API that feeds a queue whose worker
        uses a database; ``"template.yaml"``, a SAM template; ``"orders.log.gz"``, a simulated day's log of one
        function, `orders`; or ``"store.yaml"`` and ``"store-truth.toml"``, the source and the true scenario of the
        stack that `collect_store` writes.

    Examples
    --------
    >>> import lambdalab as ll
    >>> list(ll.load_scenario(ll.example("api.toml")).functions)
    ['api']
    """
    if name not in EXAMPLES:
        raise InputError(f"there is no example called {name!r}; choose {' or '.join(EXAMPLES)}")
    return Path(__file__).with_name(name)


def collect_store(folder: str | os.PathLike[str]) -> Path:
    """Simulate a day of the example store, and write it to `folder` as ``lambdalab collect`` would. Returns the folder.

    From 14:05 to 14:40 UTC its payment provider is slow. Its three busy functions have Lambda Insights.
    """
    from lambdalab.collect.simulated import write_collected  # these load the engine
    from lambdalab.scenario_file.load_save import load_scenario
    from lambdalab.simulation.simulate import simulate

    day = simulate(load_scenario(example("store-truth.toml")), record=True, progress=False)
    write_collected(day, example("store.yaml"), folder, insights=("Catalog", "CreateOrder", "Payment"))
    return Path(folder)


def chapter(name: str) -> Path:
    """The notebook of one of the book's chapters. A wheel carries them; a clone has them beside the package."""
    here = Path(__file__).parent
    notebooks = {path.stem: path for folder in (here.parents[1], here) for path in folder.glob("notebooks/*.ipynb")}
    if name not in notebooks:
        raise InputError(unknown("chapter", name, sorted(notebooks)))
    return notebooks[name]
