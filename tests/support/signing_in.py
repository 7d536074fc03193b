"""A console session without a browser."""

import re

import httpx

from fuseone.service.access.sessions import make_link
from fuseone.service.callers import OPERATOR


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
