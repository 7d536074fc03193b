"""Reading a pack's `rates`."""

from decimal import Decimal
from typing import Any

from fuseone.policy import keys
from fuseone.policy.model import Rate, Rates
from fuseone.policy.nodes import Node

MAX_TIERS = 16


def read_rates(values: dict[str, Any]) -> Rates:
    models = {}
    for name, node in values["models"].entries() if "models" in values else ():
        if "/" not in name and "*" not in name:
            node.key.error("a rate is named provider/model", f"write it as 'PROVIDER/{name}'")
        given = keys.read_keys(node, keys.RATE)
        above, fees = given.pop("above", None), given.pop("fees", None)
        prices = _with_defaults(given)
        tiers, per_use = _tiers(above, prices or {}) if above else {}, _fees(fees) if fees else {}
        if prices:
            models[name] = Rate(**prices, above=tiers, fees=per_use)
    return Rates(**{**values, "models": models})


def _with_defaults(given: dict[str, Decimal]) -> dict[str, Any] | None:
    if not {"input", "output"} <= given.keys():
        return None
    prices = dict.fromkeys(("cache_read", "cache_write"), given["input"]) | given
    return {"cache_write_1h": prices["cache_write"], **prices}


def _tiers(above: Node, base: dict[str, Decimal]) -> dict[int, Rate]:
    """A price that a tier leaves out has its usual default, but is never below the base price."""
    tiers: dict[int, Rate] = {}
    if len(above.entries()) > MAX_TIERS:
        above.key.error(f"a rate has more than {MAX_TIERS} tiers", "merge some of them")
    for _, node in above.entries() if above.is_mapping else ():
        threshold, given = node.key.count(1), keys.read_keys(node, keys.PRICES)
        if threshold in tiers:
            node.key.error(f"two tiers begin above {threshold}", "remove one of them")
        if threshold and (prices := _with_defaults(given)):
            raised: dict[str, Any] = {k: max(each, base.get(k, 0)) for k, each in prices.items()}
            tiers[threshold] = Rate(**raised | given)
    return tiers


def _fees(fees: Node) -> dict[str, Decimal]:
    read = ((node.key.name(), keys.PRICE.read(node)) for _, node in fees.entries())
    return {tool.lower(): fee for tool, fee in read if tool and fee is not None}
