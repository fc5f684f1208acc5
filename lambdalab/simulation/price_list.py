"""Your own prices: a TOML file of changes, or AWS's Price List files for a Region."""

import json
import math
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from lambdalab.aws.prices import DATE, DEFAULT_REGION, LIST_ENTRIES, PRICES, Price, Prices, regional
from lambdalab.io.opening import whole_text
from lambdalab.support.errors import InputError, unknown

MAX_FILE_MB = 200  # one service in one Region takes a few

_SECTIONS = {key.partition(".")[0] for key in LIST_ENTRIES if "." in key}
_REGION_PREFIX = re.compile(r"^(EU|[A-Z]{3,4}\d+)-")  # as in EUC1-Request, but not IA-WriteRequestUnits


def load_prices(source: str | PathLike[str] | Mapping[str, Any]) -> Prices:
    """Prices from a file or a mapping. Keys and values are checked.

    A TOML file or a mapping changes some entries of the list for us-east-1. A `.json` file is read as one of AWS's
    Price List files for a Region, and a folder as several of them.

    Examples
    --------
    >>> prices = load_prices({"region": "my-region", "arm64": {"usd_per_gb_s": 0.000015}})
    >>> prices.arm64.usd_per_gb_s, prices.usd_per_million_requests
    ((1.5e-05,), 0.2)
    """
    if isinstance(source, Mapping):
        return _with_changes(source)
    path = Path(source)
    try:
        if path.is_dir():
            return _from_price_list(sorted(file for file in path.iterdir() if file.suffix.lower() == ".json"))
        if path.suffix.lower() == ".json":
            return _from_price_list([path])
        if not (settings := tomllib.loads(_text_of(path))):
            raise InputError("holds no prices; add those that differ from us-east-1")
        return _with_changes(settings)
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{source}: {error}") from None


def _text_of(path: Path) -> str:
    return whole_text(path, MAX_FILE_MB, "give the file for one Region")


def _with_changes(settings: Mapping[str, Any]) -> Prices:
    changes = dict(_by_dotted_key(settings))
    date = changes.pop("date", f"{DATE}, with your changes")  # changed prices must not pass for AWS's own
    region = changes.pop("region", DEFAULT_REGION)
    entries = LIST_ENTRIES | {key: _checked(key, value) for key, value in changes.items()}
    prices = Prices(str(date), str(region), entries=entries)
    for price in PRICES.values():
        usd, ends = prices.tiers(price)
        if list(ends) != sorted(set(ends)):
            raise InputError(f"{price.tier_ends_key}: must rise from one tier to the next")
        if len(usd) > len(ends) + 1:
            raise InputError(f"{price.key}: has more prices than there are tiers; extend {price.tier_ends_key}")
    return prices


def _by_dotted_key(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The entries of the top level, or of the section whose keys start with `prefix`."""
    keys = ("date", "region", *LIST_ENTRIES)
    known = dict.fromkeys(key.removeprefix(prefix).partition(".")[0] for key in keys if key.startswith(prefix))
    for name, value in settings.items():
        if name not in known:
            raise InputError(f"{prefix}{name}: {unknown('key', str(name), known)}")
        if prefix or name not in _SECTIONS:
            yield prefix + name, value
        elif isinstance(value, Mapping):
            yield from _by_dotted_key(value, f"{name}.")
        else:
            raise InputError(f"{name}: must be a table, such as [{name}], not {value!r:.60}")


def _checked(key: str, given: Any) -> float | tuple[float, ...]:
    if not isinstance(LIST_ENTRIES[key], tuple):
        return _amount(key, given)
    return tuple(_amount(key, value) for value in (given if isinstance(given, list | tuple) and given else [given]))


def _amount(key: str, given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given < math.inf:
        raise InputError(f"{key}: must be a finite number, at least 0, not {given!r:.60}")
    return float(given)


def _from_price_list(files: Sequence[Path]) -> Prices:
    """AWS publishes one file for each service and Region. What these files lack is priced as in us-east-1."""
    found: dict[str, dict[str, Any]] = {}  # entries, by Region
    dates = []
    for file in files:
        try:
            offer = json.loads(_text_of(file))
            dates.append(str(offer["publicationDate"])[:10])
            for region, key, value in _entries_in(offer):
                if found.setdefault(region, {}).setdefault(key, value) != value:
                    raise InputError(f"{key}: has two prices in {region}; keep one file for each service")
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"{file.name} is not one of AWS's Price List files in US dollars ({type(error).__name__}: {error}); "
                "download it again, or write your own prices as TOML"
            ) from None
    if not found:
        raise InputError("holds no price that the bill uses; give AWS's Price List file for AWSLambda")
    if len(found) > 1:
        raise InputError(f"holds prices of {len(found)} Regions, such as {min(found)}; give the files for one Region")
    ((region, entries),) = found.items()
    return regional(region, f"AWS's Price List of {min(dates)}", entries)


def _entries_in(offer: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """The Region, key and value of each entry of a price list that one service's file gives."""
    for sku, product in offer["products"].items():
        attributes = product["attributes"]
        usage_type = f"{offer['offerCode']}:{_REGION_PREFIX.sub('', attributes.get('usagetype', ''))}"
        for price in PRICES.values():
            if price.usage_type and re.fullmatch(price.usage_type, usage_type):
                for term in offer["terms"]["OnDemand"].get(sku, {}).values():
                    yield from ((attributes["regionCode"], *entry) for entry in _entries_of(price, term).items())


def _entries_of(price: Price, term: Mapping[str, Any]) -> dict[str, Any]:
    """A tier that costs nothing is the free tier, which a bill leaves out unless it is asked for."""
    tiers = sorted(
        (float(tier["beginRange"]), _amount(price.key, float(tier["pricePerUnit"]["USD"])))
        for tier in term["priceDimensions"].values()
    )
    if not (paid := [(start, usd * price.units) for start, usd in tiers if usd]):
        return {}
    starts, usd = zip(*paid, strict=True)
    return {price.key: usd, price.tier_ends_key: starts[1:]} if price.tier_ends else {price.key: usd[0]}
