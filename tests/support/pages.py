"""A served console with people signed in to it, and reading its pages as a person would."""

import html
import re

from fuseone.service.access.sessions import make_link
from fuseone.service.access.tokens import NewToken, create_token
from fuseone.service.callers import OPERATOR, ROLES
from tests.support.signing_in import session_of


class Console:
    """`shop` drives runs and `admin` steers them, over the API. `people` has a session a role."""

    def __init__(self, installation):
        self.installation, self.server = installation, installation.serve()

        async def credentials(service):
            tokens = [
                await create_token(service, OPERATOR, NewToken(name=name, roles=(role,)))
                for name, role in (("shop", "integrator"), ("grace", "admin"))
            ]
            links = {
                role: await make_link(service, OPERATOR, f"the-{role}", [role]) for role in ROLES
            }
            return tokens, links

        tokens, links = installation.operate(credentials)
        self.shop, self.admin = (self.server.client(each.token) for each in tokens)
        self.people = {role: session_of(self.server, link) for role, link in links.items()}

    def page(self, path, role="auditor"):
        response = self.people[role].get(path)
        assert response.status_code == 200, words(response.text)
        return response.text

    def read(self, path, role="auditor"):
        return words(self.page(path, role))


def words(markup):
    """What a reader sees, on one line."""
    inline = re.sub(r"</?(a|code|bdi|mark|span|time)\b[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inline)).split())


def links(markup):
    return [html.unescape(href) for href in re.findall(r'<a [^>]*href="([^"]*)"', markup)]


def trail(markup):
    """The markup of each step, by its number."""
    found = re.findall(r'<li id="step-(\d+)"[^>]*>(.*?)</li>', markup, re.DOTALL)
    return {int(seq): step for seq, step in found}


def form_of(response, button):
    """The address and fields that a browser would send, from the last form with such a button."""
    for address, inside in re.findall(
        r'<form [^>]*?method="post" action="([^"]*)"(.*?)</form>', response.text, re.DOTALL
    )[::-1]:
        for attributes, label in re.findall(r"<button([^>]*)>(.*?)</button>", inside, re.DOTALL):
            if re.match(button, words(label)):
                tags = [*re.findall(r'<input (?!type="checkbox")([^>]*)>', inside), attributes]
                pairs = [re.search(r'name="([^"]*)" value="([^"]*)"', tag) for tag in tags]
                fields = [pair.groups() for pair in pairs if pair]
                fields += re.findall(r'<textarea[^>]* name="([^"]*)"[^>]*>\n?(.*?)</', inside, re.S)
                return html.unescape(address), {name: html.unescape(text) for name, text in fields}
    raise AssertionError(f"no button {button!r} in: {words(response.text)}")


def send(http, form, **typed):
    """Sends it with its own CSRF token, and follows where it leads."""
    address, fields = form
    return http.post(
        address, data=fields | typed, headers={"x-csrf-token": ""}, follow_redirects=True
    )


def listed_runs(markup):
    return re.findall(r'<th scope="row"><a href="/runs/([^"?]+)"', markup)
