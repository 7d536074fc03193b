"""Gate an agent's model API, so that only its base URL changes."""

import logging
import os
import re
import resource
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import click
import uvloop

from fuseone.cli.options import listening
from fuseone.client.connection import DEFAULT_URL, Connection, route
from fuseone.client.errors import FuseOneError, GateUnavailableError
from fuseone.gateway.app import serve
from fuseone.gateway.settings import Provider, Settings


def _base_url(context: click.Context | None, parameter: click.Parameter | None, text: str) -> str:
    url = text.strip().rstrip("/")
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = re.fullmatch(r"[!-~]+", url) and not set(url) & set("@?#")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return url
    hint = parameter.get_error_hint(context) if parameter and context else "FUSEONE_URL"
    raise click.BadParameter("give an http or https URL with no user and no query", param_hint=hint)


def _provider_name(context: click.Context, parameter: click.Parameter, text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}", text):
        raise click.BadParameter("give letters, digits and ._:- only")
    return text


@click.command(context_settings={"show_default": True})
@click.option("--agent", required=True, help="The agent in the policy that the callers are.")
@click.option("--listen", metavar="[HOST:]PORT", default="127.0.0.1:8402", help="Where to serve.")
@click.option(
    "--openai",
    metavar="URL",
    default="https://api.openai.com/v1",
    callback=_base_url,
    help="Where Chat Completions and Responses go, as OpenAI's SDK takes it.",
)
@click.option(
    "--anthropic",
    metavar="URL",
    default="https://api.anthropic.com",
    callback=_base_url,
    help="Where Messages go, as Anthropic's SDK takes it.",
)
@click.option(
    "--openai-name",
    metavar="NAME",
    default="openai",
    callback=_provider_name,
    help="The provider that the policy's rates and lists know --openai as.",
)
@click.option(
    "--anthropic-name",
    metavar="NAME",
    default="anthropic",
    callback=_provider_name,
    help="The same for --anthropic.",
)
@click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(0, 3600),
    default=45,
    metavar="SECONDS",
    help="How long an answer waits for approval before the agent is given the link.",
)
@click.option(
    "--hold-keys",
    is_flag=True,
    help="Use OPENAI_API_KEY and ANTHROPIC_API_KEY from this environment. Each agent then gives "
    "its own FuseOne token as its API key.",
)
@click.option(
    "--trust-user-messages",
    is_flag=True,
    help="User messages are a person's own words, never a tool's output, so they vouch even in a "
    "tainted run.",
)
def command(
    agent: str, listen: str, wait_s: float, hold_keys: bool, trust_user_messages: bool, **given: str
) -> None:
    """Gate an agent's model API, so that only its base URL changes.

    It speaks OpenAI Chat Completions, OpenAI Responses and Anthropic Messages. Every turn is
    priced, and every tool call is decided before the agent sees it. FUSEONE_URL and FUSEONE_TOKEN
    say where the Gate is and who asks.
    """
    providers = {
        api: _provider(api, given[api], given[f"{api}_name"], hold_keys)
        for api in ("openai", "anthropic")
    }
    if hold_keys and not any(each.key for each in providers.values()):
        raise click.UsageError("--hold-keys needs OPENAI_API_KEY or ANTHROPIC_API_KEY.")
    gate_url = _base_url(None, None, os.environ.get("FUSEONE_URL") or DEFAULT_URL)
    token = None if hold_keys else _checked_token(agent)
    settings = Settings(agent, gate_url, token, providers, wait_s, trust_user_messages)
    logging.basicConfig(format="%(asctime)s %(message)s")
    with suppress(ValueError, OSError):  # each open stream takes two connections
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2
        )
    with listening(listen) as (listener, url):
        click.echo(f"Listening on {url}. Give the agent one of:", err=True)
        click.echo(
            f"  export OPENAI_BASE_URL={url}/v1\n  export ANTHROPIC_BASE_URL={url}", err=True
        )
        uvloop.run(serve(settings, listener))


def _provider(api: str, url: str, name: str, hold_keys: bool) -> Provider:
    key = os.environ.get(f"{api.upper()}_API_KEY", "").strip() if hold_keys else None
    parts = urlsplit(url)
    direct = parts.hostname in ("127.0.0.1", "localhost", "::1") or proxy_bypass(parts.netloc)
    return Provider(name, url, key or None, None if direct else getproxies().get(parts.scheme))


def _checked_token(agent: str) -> str:
    """A wrong token or agent stops the start. A Gate that is not up yet does not."""
    try:
        gate = Connection(None, None, timeout_s=3)
        gate.get(route("agents", agent))
        gate.close()
    except GateUnavailableError as error:
        click.echo(f"Requests will be refused until this is mended: {error}.", err=True)
    except FuseOneError as error:
        raise click.ClickException(str(error)) from None
    return os.environ["FUSEONE_TOKEN"].strip()
