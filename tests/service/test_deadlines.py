from fuseone.gate.requests import AskCall, StartRun
from fuseone.service.callers import OPERATOR
from fuseone.service.jobs import deadlines
from fuseone.service.policies.publishing import publish_folder
from fuseone.service.runs import calls, lifecycle
from tests.support.servers import eventually

PACK = "{tools: {quick: {effect: read, deadline: 1s}}, agents: {a: {tools: [quick]}}}"


def test_a_damaged_run_holds_up_no_others_deadline(install):
    installation, set_aside = install(PACK), {}

    async def release(service):
        await publish_folder(service)
        for id in ("damaged", "healthy"):
            await lifecycle.start_run(service, OPERATOR, StartRun(agent="a", id=id))
            await calls.ask(service, OPERATOR, id, AskCall(tool="quick"))

    def swept():
        installation.operate(lambda service: deadlines.expire_due(service, set_aside))
        return installation.sql("SELECT run_id FROM notable WHERE kind = 'outcome_unknown'")

    installation.operate(release)
    installation.sql("UPDATE runs SET state = 'x' WHERE id = 'damaged'")

    assert eventually(swept) == [("healthy",)]
    assert list(set_aside) == ["damaged"]
