"""The options of a fit: what the user states of each function, checked by the model's rules."""

import re
from collections.abc import Collection, Mapping
from os import PathLike
from typing import Any

from lambdalab.fitting.power_tuning import read_power_tuning
from lambdalab.fitting.triggers import KINDS
from lambdalab.model.function import Function
from lambdalab.model.triggers import Trigger
from lambdalab.observations.settings import checked_setting, per_function
from lambdalab.support.errors import InputError


def by_function(options: Mapping[str, Any], names: Collection[str]) -> dict[str, dict[str, Any]]:
    """Each function's own options."""
    spread = {option: per_function(option, given, names, _checked) for option, given in options.items()}
    return {name: {option: values[name] for option, values in spread.items() if name in values} for name in names}


def _checked(option: str, value: Any) -> Any:
    """An option's value as the model reads it, checked by the model's rules."""
    if option == "cpu_share" and isinstance(value, str | PathLike) and not re.fullmatch(r"[-+.\deE]+", str(value)):
        return read_power_tuning(str(value))
    value = value.lower() if isinstance(value, str) else value
    if option in ("per_record_s", "rest_of_day"):
        return checked_setting(option, value)
    if option == "trigger" and not isinstance(value, Trigger | dict):
        if value not in list(KINDS):
            raise InputError(f"trigger: must be sync, async, sqs or stream, not {value!r}")
        return value
    return getattr(Function(**{"duration_s": 0, option: value}), option)
