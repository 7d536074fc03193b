"""Starting a run, or finding the one that another process started."""

import json
from urllib.parse import quote

from fuseone.client.answers import AgentView, Body, RunView
from fuseone.client.connection import Connection, fresh_id, route
from fuseone.client.errors import FuseOneError, RequestError


def start_run(connection: Connection, opening: Body, traceparent: str | None = None) -> RunView:
    # With an id chosen here, a retry finds the same run instead of starting a second.
    body = {**opening, "id": opening.get("id") or fresh_id()}
    return RunView._read(connection.post(route("runs"), body, traceparent=traceparent))


def show_run(connection: Connection, run: str) -> RunView:
    return RunView._read(connection.get(route("runs", run)))


def read_context(text: str | None) -> Body | None:
    """A run's context, as it is given in an option or the environment."""
    if not text:
        return None
    from fuseone.client.values import exact  # slow to import, and most hooks have no context

    try:
        context = exact(json.loads(text))
    except (ValueError, RecursionError, FuseOneError) as error:
        raise FuseOneError(f"--context takes a JSON object: {error}") from None
    if not isinstance(context, dict):
        raise FuseOneError("--context takes a JSON object.")
    return context


def join_run(
    connection: Connection, agent: str, run: str, workspace: str | None, context: Body | None = None
) -> RunView:
    given = {"workspace": workspace, "context": context}
    opening = {"agent": agent, "id": run, **{name: each for name, each in given.items() if each}}
    try:
        return start_run(connection, opening)
    except RequestError as error:
        if error.code != "run_exists":
            raise
        if context:  # going on could lend this caller another's rights
            raise FuseOneError(
                f"run {run!r} was started with another context or workspace"
            ) from None
    view = show_run(connection, run)
    if view.agent != agent:
        raise FuseOneError(f"run {run!r} belongs to the agent {view.agent!r}, not to {agent!r}")
    return view


def describe_agent(connection: Connection, agent: str, run: str | None) -> AgentView:
    """The agent under the run's own policy, or with no run under today's."""
    query = f"?run={quote(run)}" if run else ""
    return AgentView.read(connection.get(route("agents", agent) + query))
