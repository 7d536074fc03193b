"""What a person tells the model on resuming a run reaches it through the gateway."""

import json

from tests.support.driving import ok


def test_a_resumes_words_follow_the_next_request(site, talk, api):
    conversation = talk(api).send()
    ok(site.run(conversation.run).post("resume", ceilings={"turns": 300}, tell="Only March."))

    conversation.say("Go on.").send()
    conversation.say("And on.").send()

    sent = [json.dumps(request.body) for request in site.provider.requests]
    assert ["Only March." in each for each in sent] == [False, True, False]
