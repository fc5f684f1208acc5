"""Small handlers that show how an environment behaves. Each constant is a name to pass to `Environment` or `probe`.

- `COUNTER` counts its calls in a global. The event ``{"crash": true}`` resets it.
- `STATE_BUG` leaks one order's discount into the next, and `STATE_FIXED` does not.
- `UNJOINED` leaves a thread running when it returns, and `JOINED` waits for it.
- `EARLY_INIT` starts slow set-up during init, and waits for it in the handler.
- `STALE_ID` logs an earlier request's id, and `STALE_ID_FIXED` does not.
- `TMP_LEAK` and `MEMORY_LEAK` fill /tmp and memory. `TMP_FIXED` and `MEMORY_FIXED` do not.
- `NODE_GUARD` races with its own init in Node.js, and `NODE_GUARD_FIXED` does not.

`source` gives the code of each, and `import_times` measures real imports.

Examples
--------
>>> from lambdalab.local import Environment, demos
>>> with Environment(demos.COUNTER) as environment:
...     environment.invoke().response
{'count': 1}
"""

from lambdalab.local.demos.import_times import import_times
from lambdalab.local.demos.redelivery import ORDER_FAULTS, ORDER_HANDLERS, ORDERS, Redelivery, redeliver
from lambdalab.local.demos.sources import HANDLERS, source

__all__ = ["ORDERS", "ORDER_FAULTS", "ORDER_HANDLERS", "Redelivery", "import_times", "redeliver", "source"]

COUNTER = f"{HANDLERS}/counter.handler"
STATE_BUG = f"{HANDLERS}/state_bug.handler"
STATE_FIXED = f"{HANDLERS}/state_fixed.handler"
UNJOINED = f"{HANDLERS}/unjoined.handler"
JOINED = f"{HANDLERS}/joined.handler"
EARLY_INIT = f"{HANDLERS}/early_init.handler"
STALE_ID = f"{HANDLERS}/stale_id.handler"
STALE_ID_FIXED = f"{HANDLERS}/stale_id_fixed.handler"
TMP_LEAK = f"{HANDLERS}/tmp_leak.handler"
TMP_FIXED = f"{HANDLERS}/tmp_fixed.handler"
MEMORY_LEAK = f"{HANDLERS}/memory_leak.handler"
MEMORY_FIXED = f"{HANDLERS}/memory_fixed.handler"
NODE_GUARD = f"{HANDLERS}/guard.guarded"
NODE_GUARD_FIXED = f"{HANDLERS}/guard.awaited"
