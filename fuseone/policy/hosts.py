"""The host that a URL names, read so strictly that no other parser could find a different one."""

import re
from typing import NamedTuple

MAX_URL_LENGTH = 16_384

_NAME = r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*"
_AUTHORITY = rf"(?P<name>{_NAME}|\[[0-9a-f:.]+\])\.?(?::(?P<port>[0-9]{{1,5}}))?"
_URL = re.compile(
    rf"(?:(?P<scheme>https?)://)?{_AUTHORITY}(?:[/?#][^\x00-\x1f\\]*)?", re.ASCII | re.IGNORECASE
)
_ENTRY = re.compile(rf"(?P<below>\*\.)?{_AUTHORITY}", re.ASCII | re.IGNORECASE)
_USUAL_PORTS = {"http": 80, "https": 443}


class Host(NamedTuple):
    name: str
    port: int | None = None  # absent for the usual port of http or https
    below: bool = False  # stands for the names under `name`, and not for `name` itself

    def covers(self, url: str) -> bool:
        found = _read(url)
        if found is None:
            return False
        name, port, usual = found
        named = name.endswith(f".{self.name}") if self.below else name == self.name
        return named and port == (usual if self.port is None else self.port)


def host_of(url: str) -> Host | None:
    """With its port. None where the text is no http or https URL that every parser reads alike."""
    found = _read(url)
    return Host(*found[:2]) if found else None


def _read(url: str) -> tuple[str, int, int] | None:
    """Its host, its port, and the usual port of its scheme."""
    found = _URL.fullmatch(url) if len(url) <= MAX_URL_LENGTH else None
    if found is None or _names_a_scheme(found):
        return None
    usual = _USUAL_PORTS[(found["scheme"] or "https").lower()]
    return found["name"].lower(), int(found["port"] or usual), usual


def _names_a_scheme(found: re.Match[str]) -> bool:
    """With no scheme, `a.example/x://b` is a path to one parser and a URL of `b` to another."""
    return not found["scheme"] and "://" in found[0]


def parse_host(text: str) -> Host | None:
    found = _ENTRY.fullmatch(text)
    if found is None:
        return None
    port = int(found["port"]) if found["port"] else None
    return Host(found["name"].lower(), port, bool(found["below"]))
