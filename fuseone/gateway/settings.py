"""How one gateway is set up."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Provider:
    name: str  # what the policy calls it
    url: str  # as its own SDK takes it
    key: str | None = field(default=None, repr=False)  # where the gateway holds the keys
    proxy: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Settings:
    agent: str
    gate_url: str
    token: str | None = field(repr=False)  # None: each agent presents its own, as its API key
    providers: Mapping[str, Provider]  # by `openai` and `anthropic`
    wait_s: float
    trust_user_messages: bool = False
