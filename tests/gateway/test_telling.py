"""What a person tells the model on approving or resuming reaches it through the gateway."""

import json

from tests.support.driving import ok
from tests.support.provider import Call, Reply


def test_a_resumes_words_follow_the_next_request(site, talk, api):
    conversation = talk(api).send()
    ok(site.run(conversation.run).post("resume", ceilings={"turns": 300}, tell="Only March."))

    conversation.say("Go on.").send()
    conversation.say("And on.").send()

    sent = [json.dumps(request.body) for request in site.provider.requests]
    assert ["Only March." in each for each in sent] == [False, True, False]


def test_an_approvals_words_follow_the_calls_result(site, talk, script, api):
    script(*[Reply(calls=[Call("publish")])] * 2)
    conversation = talk(api).send()
    site.answer(conversation.run, tell="Only this once.")

    conversation.say("It is approved.").send().results().send()
    conversation.say("And on.").send()

    sent = [json.dumps(request.body) for request in site.provider.requests]
    assert ["Only this once." in each for each in sent] == [False, False, True, False]
    assert sent[2].index("Done, this is") < sent[2].index("On approving a call to publish")
