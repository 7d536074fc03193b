"""Starting, reading, steering and ending runs."""

from typing import Any

from litestar import Response

from fuseone.api.route import get, on_run, post
from fuseone.gate import requests
from fuseone.gate.views import RunView
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.reports import listing
from fuseone.service.runs import lifecycle, reading


async def start_run(service: Service, who: Caller, request: requests.StartRun) -> Response[Any]:
    view, new = await lifecycle.start_run(service, who, request)
    return Response(view, status_code=201 if new else 200)


ROUTES = [
    post(
        "/v1/runs",
        start_run,
        "Start a run. The same id with the same body is a retry, and answers 200.",
        {"agent": "support", "input": "Where is order 1042?", "ceilings": {"cost": "2.00"}},
        answer=RunView,
        statuses=(201, 200),
        commits=True,
    ),
    get("/v1/runs", listing.list_runs, "Find runs, newest first."),
    get(
        "/v1/runs/{run}",
        reading.get_run,
        "Read a run. With `wait`, answer once it is neither waiting nor parked.",
        lane=None,
    ),
    get("/v1/runs/{run}/steps", reading.list_steps, "Read a run's steps with their seals."),
    on_run(
        "messages",
        lifecycle.add_message,
        "Add a person's next message.",
        {"content": "And order 1043?"},
    ),
    on_run("finish", lifecycle.finish_run, "Finish a run.", {"answer": "It ships today."}),
    on_run("fail", lifecycle.fail_run, "End a run as failed.", {"reason": "No such order."}),
    on_run("cancel", lifecycle.cancel_run, "Cancel a run and its children."),
    on_run(
        "resume",
        lifecycle.resume_run,
        "Resume a parked run, or give a run new ceilings.",
        {"ceilings": {"cost": "80"}, "note": "The backlog is larger than planned."},
    ),
    on_run("retry", lifecycle.retry_run, "Resume a parked run as a new attempt."),
    on_run(
        "successor",
        lifecycle.start_successor,
        "Close a run, and go on in a new one under today's policy.",
        statuses=(201,),
    ),
    on_run(
        "sleep",
        lifecycle.sleep_run,
        "Sleep until a time, or until a child ends.",
        {"until": "2027-01-04T08:00:00Z"},
    ),
    on_run(
        "stages/{stage}",
        lifecycle.end_stage,
        "End the current stage, and start the next.",
        {"status": "done"},
    ),
    on_run(
        "grants",
        lifecycle.declare_grants,
        "Declare what the run may do once tainted. Only before its first outside read.",
        {"grants": [{"tool": "refund", "equal": {"order": "1042"}, "at_most": {"amount": "100"}}]},
    ),
    on_run(
        "roots",
        lifecycle.grant_root,
        "Let this run's path fences take one more folder.",
        {"path": "/srv/reports"},
    ),
    on_run(
        "corrections",
        lifecycle.correct_step,
        "Add a correction that points at an earlier step.",
        {"step": 1, "note": "The order was 1024."},
        statuses=(201,),
    ),
]
