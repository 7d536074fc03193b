"""A console session without a browser."""

import json
import re
import subprocess
from contextlib import contextmanager

import httpx

from fuseone.service.access.sessions import make_link
from fuseone.service.callers import OPERATOR
from tests.support.servers import REPOSITORY, free_port


def link_for(installation, name, *roles, **options):
    return installation.operate(
        lambda service: make_link(service, OPERATOR, name, roles, **options)
    )


def stranger(server):
    """Asks for pages as a browser does. It keeps no connection, so it need not be closed."""
    limits = httpx.Limits(max_keepalive_connections=0)
    headers = {"accept": "text/html"}
    return httpx.Client(
        base_url=server.url, headers=headers, limits=limits, timeout=60, verify=False
    )


def session_of(server, secret):
    """A client with the cookie that a link or a token gives. It sends the CSRF token too."""
    return _sign_in(stranger(server), secret)


def _sign_in(http, secret):
    response = http.post("/sign-in", data={"secret": secret})
    assert response.status_code == 303, response.text
    page = http.get("/", follow_redirects=True).text
    http.headers["x-csrf-token"] = re.search(r'name="csrf_token" value="(\w+)"', page)[1]
    return http


def signed_in(server, name, *roles):
    return session_of(server, link_for(server.installation, name, *roles))


def embedded_session(site, name, *roles, **limits):
    """As `signed_in`, with the console inside the test's process, on an `Embedded` service."""
    http = httpx.Client(
        base_url="http://embedded.test", headers={"accept": "text/html"}, transport=site
    )
    return _sign_in(http, site.installation.token(name, *roles, **limits))


@contextmanager
def serving_with_provider(installation, **env):
    """A server whose people sign in at a real OpenID Connect provider on loopback."""
    port = free_port()
    issuer = f"http://127.0.0.1:{port}"
    server = installation.serve(
        wait=False,
        FUSEONE_OIDC_ISSUER=issuer,
        FUSEONE_OIDC_CLIENT_ID="fuseone",
        FUSEONE_OIDC_CLIENT_SECRET="test-secret",
        FUSEONE_OIDC_SCOPES="profile email groups",
        **env,
    )
    server.issuer = issuer
    script = REPOSITORY / "tests/support/identity_provider.mjs"
    module = REPOSITORY / ".tools/node_modules/oidc-provider/lib/index.js"
    arguments = ["node", script, module, str(port), f"{server.url}/sign-in/oidc/callback"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as provider:
        try:
            assert "listening\n" in iter(provider.stdout.readline, "")
            server.wait_until_ready()
            yield server
        finally:
            provider.kill()


def trip(server, subject, changed=None, **claims):
    """Goes to the provider and signs in there. Returns the browser, and where it is sent back."""
    http, person = stranger(server), subject and {"sub": subject, **claims}
    there = httpx.URL(http.get("/sign-in/oidc?next=/audit%3Fa%3Db").headers["location"])
    login = http.get(there.copy_merge_params(changed or {})).next_request.url
    done = http.get(login, params={"person": json.dumps(person)}).next_request.url
    return http, http.get(done).headers["location"]


def through_provider(server, subject, **claims):
    http, back = trip(server, subject, **claims)
    assert http.get(back).headers["location"] == "/audit?a=b"
    return http
