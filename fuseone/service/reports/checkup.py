"""What `fuseone doctor` looks at. It changes nothing."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Literal

from msgspec import Struct

from fuseone.policy.loading import PackError, check_pack, compile_pack, read_pack
from fuseone.policy.model import TOKEN_PRICES, Policy, Rate, Rates
from fuseone.service.reports.market import market_rate
from fuseone.store.audit.overview import Inspection, inspect_database
from fuseone.store.keys import Keys, KeysError
from fuseone.store.mirrors import decode_state
from fuseone.trail.acts import INSTALLATION

TOLERANCE = Decimal("0.01")

_DURABILITY = {
    "fsync": "a power cut can lose acknowledged steps and corrupt the database",
    "full_page_writes": "a power cut can corrupt the database",
}


class Check(Struct):
    area: Literal["database", "durability", "keys", "policy", "rates"]
    level: Literal["ok", "warning", "error"]
    message: str


def check_policy(folder: Path) -> tuple[Policy | None, list[Check]]:
    try:
        sources = read_pack(folder)
        found = [
            Check("policy", each.severity, str(each.within(folder))) for each in check_pack(sources)
        ]
    except PackError as error:
        return None, [Check("policy", "error", str(error))]
    if any(check.level == "error" for check in found):
        return None, found
    policy = compile_pack(sources)
    return policy, [*found, Check("policy", "ok", f"{folder} compiles as {policy.digest[:12]}.")]


def check_database(url: str, keys: Path, policy: Policy | None) -> Iterator[Check]:
    found = inspect_database(url)
    yield Check("database", "ok", f"Postgres {found.settings['server_version']} answers.")
    for name, risk in _DURABILITY.items():
        if found.settings[name] == "on":
            yield Check("durability", "ok", f"{name} is on.")
        else:
            yield Check("durability", "error", f"{name} is off: {risk}.")
    if found.settings["synchronous_commit"] == "off":
        message = "synchronous_commit is off. The service turns it on for each commit of steps."
        yield Check("durability", "warning", message)
    if not found.has_tables:
        yield Check("database", "warning", "It is empty. `fuseone serve` sets it up.")
        return
    yield from _check_guard(found)
    yield from _check_installation(found, keys, policy)


def _check_guard(found: Inspection) -> Iterator[Check]:
    if found.guarded:
        yield Check("database", "ok", "Postgres refuses to change or remove steps.")
    else:
        yield Check("database", "error", "The trigger that guards `steps` is missing or disabled.")
    if found.owner:
        message = "This role could drop that guard. In production, see `fuseone migrate --grant`."
        yield Check("database", "warning", message)


def _check_installation(found: Inspection, folder: Path, policy: Policy | None) -> Iterator[Check]:
    if not (chain := found.chain):
        return
    try:
        keys = Keys(folder)
        keys.run_key(INSTALLATION, chain[0])
        yield Check("keys", "ok", f"{keys.path} opens this database.")
        if keys.path.stat().st_mode & 0o007:
            yield Check("keys", "error", f"Other users can read {keys.path}. Run chmod 600 on it.")
    except KeysError as error:
        yield Check("keys", "error", str(error))
    if policy is None:
        return
    state, currency = decode_state(chain[1]), policy.rates.currency
    if currency and state.currency and currency != state.currency:
        yield Check(
            "policy", "error", f"The pack is in {currency}, the records in {state.currency}."
        )
    elif state.policy and state.policy != policy.digest:
        yield Check("policy", "warning", f"Another version is in force: {state.policy[:12]}.")
    for name, turns in found.unpriced_turns.items():
        if policy.rates.of(*name.split("/", 1)) is None:
            message = f"{name} has no rate, so {turns} turns cost zero. Add it to `rates.models`."
            yield Check("rates", "warning", message)


def compare_rates(rates: Rates, per_dollar: Decimal | None) -> Iterator[Check]:
    """`per_dollar` is what one US dollar is worth in the pack's currency."""
    if rates.currency == "USD":
        per_dollar = Decimal(1)
    if per_dollar is None and rates.models:
        message = "Market prices are in US dollars. To compare with them, give --exchange-rate."
        yield Check("rates", "warning", message)
    for name, rate in sorted(rates.models.items()) if per_dollar else ():
        provider, _, model = name.partition("/")
        market = market_rate(provider, model.removesuffix("*"))
        if market is None:
            yield Check("rates", "ok", f"{name} has no known market price.")
        elif differences := list(_differences(rate, market, per_dollar or Decimal(1))):
            yield Check("rates", "warning", f"{name}: {'; '.join(differences)}.")
        else:
            yield Check("rates", "ok", f"{name} is within 1% of the market price.")


def _differences(rate: Rate, market: Rate, per_dollar: Decimal) -> Iterator[str]:
    for part in TOKEN_PRICES:
        if part == "cache_write_1h" and rate.cache_write_1h == rate.cache_write:
            continue  # the pack does not set it apart
        ours, theirs = getattr(rate, part), getattr(market, part) * per_dollar
        if abs(ours - theirs) > theirs * TOLERANCE:
            side = "above" if ours > theirs else "below"
            yield f"{part} {ours.normalize():f} is {side} the market's {theirs.normalize():f}"
