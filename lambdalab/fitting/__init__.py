"""From logs or metrics to a scenario, with the evidence for each value.

`scenario` leads the way. It fits each `function` to its `exports` and the user's `options`. A function's traffic is
`logged_traffic` if the log holds every request, and otherwise `counted_traffic`. With a template, `application`
connects the functions. A `backtest` checks the `result`.
"""

from lambdalab.fitting.result import Fit
from lambdalab.fitting.scenario import explain_fit, fit

__all__ = ["Fit", "explain_fit", "fit"]
