from tests.support.in_memory import a_run

EXACT = "tools: {find: {effect: read, stall: exact}}"


def searching(tool, *queries):
    run = a_run(EXACT)
    for query in queries:
        run.calls(tool, {"q": query}, result=[])
    return run.state.status


def test_different_searches_that_find_nothing_are_no_loop():
    assert searching("find", "a", "b", "c", "d") == "running"
    assert searching("search", "a", "b", "c") == "parked"


def test_the_same_search_still_is():
    assert searching("find", "a", "a", "a") == "parked"
    assert searching("find", "a", "b", "a", "c", "a") == "parked"
