"""The client's entry point."""

from collections.abc import Mapping, Sequence
from typing import Self, TypedDict, Unpack, cast

from fuseone.client.answers import AgentView, RunView
from fuseone.client.connection import Connection
from fuseone.client.joining import describe_agent, join_run, show_run, start_run
from fuseone.client.run import Ceilings, ClientOptions, Run
from fuseone.client.values import exact


class StartOptions(TypedDict, total=False):
    id: str
    input: object
    context: Mapping[str, object]
    external: bool
    subjects: Sequence[str]
    ceilings: Ceilings
    items: int
    parent: str
    workspace: str
    grants: Sequence[Mapping[str, object]]


class RunOptions(StartOptions, ClientOptions, total=False):
    pass


class Gate:
    """`url` and `token` default to FUSEONE_URL and FUSEONE_TOKEN. One Gate serves every thread.

    `timeout_s` bounds one request, its retries included.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout_s: float = 10
    ) -> None:
        self._connection = Connection(url, token, timeout_s)
        self.url = self._connection.url

    def run(self, agent: str, **options: Unpack[RunOptions]) -> Run:
        """Starts a run. With the `id` and the options of an existing run, it is that run."""
        client_options = {name: value for name, value in options.items() if name in _CLIENT_OPTIONS}
        opening = exact(
            {name: value for name, value in options.items() if name not in client_options}
        )
        view = start_run(self._connection, {"agent": agent, **opening}, options.get("traceparent"))
        return self._new_run(view, cast(ClientOptions, client_options))

    def attach(self, run: str, **client_options: Unpack[ClientOptions]) -> Run:
        """Continues a run that exists, such as after a pause or in another process."""
        return self._new_run(show_run(self._connection, run), client_options)

    def join(
        self,
        agent: str,
        run: str,
        workspace: str | None = None,
        *,
        context: Mapping[str, object] | None = None,
        **client_options: Unpack[ClientOptions],
    ) -> Run:
        """Attaches to the agent's run with this id, which is started if nobody has yet."""
        view = join_run(self._connection, agent, run, workspace, exact(context or {}))
        return self._new_run(view, client_options)

    def _agent(self, name: str, run: str | None = None) -> AgentView:
        return describe_agent(self._connection, name, run)

    def close(self) -> None:
        self._connection.close()

    def _new_run(self, view: RunView, client_options: ClientOptions) -> Run:
        return Run(self._connection, view, client_options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_CLIENT_OPTIONS = ClientOptions.__optional_keys__
