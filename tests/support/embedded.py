"""The service, API and console inside the test's process. No job runs, so a test sets the pace."""

import asyncio
from contextlib import AsyncExitStack, contextmanager
from copy import copy
from functools import cache
from importlib import import_module

import httpx
from click.testing import CliRunner
from litestar.datastructures import State

from fuseone.api.handlers import Api
from fuseone.server.app import create_app
from fuseone.service.access.tokens import NewToken, create_token
from fuseone.service.callers import OPERATOR
from fuseone.service.core import open_service
from fuseone.service.policies.publishing import publish_folder

_application = cache(create_app)  # building one takes a third of a second


def application_of(service):
    """The API and the console on that service, with no lifespan."""
    app = copy(_application())
    app.state = State({"api": Api(service)})
    return app


class Embedded(httpx.BaseTransport):
    def __init__(self, installation, runner, service):
        self.installation, self.service, self.wait_for = installation, service, runner.run
        self._api = httpx.ASGITransport(application_of(service))
        self.admin = self.client("root", "admin")

    def do(self, operation, *arguments):
        """Awaits `operation(service, *arguments)`."""
        return self.wait_for(operation(self.service, *arguments))

    def client(self, name, *roles, **limits):
        token = self.do(create_token, OPERATOR, NewToken(name=name, roles=roles, **limits)).token
        headers = {"authorization": f"Bearer {token}"}
        return httpx.Client(base_url="http://embedded", headers=headers, transport=self)

    async def answer(self, request):
        response = await self._api.handle_async_request(request)
        body = await response.aread()
        return httpx.Response(response.status_code, headers=response.headers, content=body)

    def handle_request(self, request):
        return self.wait_for(self.answer(request))


@contextmanager
def embedded(installation):
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        opening = open_service(installation.settings, installation.url)
        service = runner.run(stack.enter_async_context(opening))
        try:
            runner.run(publish_folder(service))
            yield Embedded(installation, runner, service)
        finally:
            runner.run(stack.aclose())


def command(installation, name, *arguments, input=None):
    """As `Installation.run`, without the second that a new interpreter takes."""
    found = import_module(f"fuseone.cli.commands.{name}").command
    return CliRunner().invoke(
        found, list(map(str, arguments)), input, installation.env, catch_exceptions=False
    )
