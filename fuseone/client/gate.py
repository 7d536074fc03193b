"""The client's entry point."""

from collections.abc import Mapping, Sequence
from typing import Self, TypedDict, Unpack, cast

from fuseone.client.answers import AgentView, RunView
from fuseone.client.connection import Connection
from fuseone.client.joining import describe_agent, join_run, show_run, start_run
from fuseone.client.run import Ceilings, Conduct, Run
from fuseone.client.values import exact


class Opening(TypedDict, total=False):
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


class RunOptions(Opening, Conduct, total=False):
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
        conduct = {name: value for name, value in options.items() if name in _CONDUCT}
        opening = exact({name: value for name, value in options.items() if name not in conduct})
        view = start_run(self._connection, {"agent": agent, **opening}, options.get("traceparent"))
        return self._driven(view, cast(Conduct, conduct))

    def attach(self, run: str, **conduct: Unpack[Conduct]) -> Run:
        """Goes on with a run that exists, such as after a pause or in another process."""
        return self._driven(show_run(self._connection, run), conduct)

    def join(
        self,
        agent: str,
        run: str,
        workspace: str | None = None,
        *,
        context: Mapping[str, object] | None = None,
        **conduct: Unpack[Conduct],
    ) -> Run:
        """Attaches to the agent's run with this id, which is started if nobody has yet."""
        view = join_run(self._connection, agent, run, workspace, exact(context or {}))
        return self._driven(view, conduct)

    def _agent(self, name: str, run: str | None = None) -> AgentView:
        return describe_agent(self._connection, name, run)

    def close(self) -> None:
        self._connection.close()

    def _driven(self, view: RunView, conduct: Conduct) -> Run:
        return Run(self._connection, view, conduct)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_CONDUCT = Conduct.__optional_keys__
