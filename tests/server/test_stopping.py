"""SIGTERM drops no request that has begun to arrive."""

import json

from tests.server.test_connection import Wire


def test_bodies_that_are_arriving_are_answered_on_either_path(install):
    installation = install()
    server = installation.serve()
    server.token = installation.token("bot", "integrator")
    idle, fast, usual = (Wire(server) for _ in range(3))
    requests = {fast: fast.ask("a"), usual: usual.ask("a", "Via: a", "Via: b")}
    for wire, request in requests.items():
        wire.socket.sendall(request[:-5])
    idle.socket.sendall(idle.ask("a"))
    assert idle.answer()[0] == 200  # by which time the others have been read

    server.process.terminate()
    assert idle.file.read() == b""

    for wire, request in requests.items():
        wire.socket.sendall(request[-5:])
        _, headers, body = wire.answer()
        assert (json.loads(body)["verdict"], headers["connection"]) == ("allow", "close")
    for wire in idle, fast, usual:
        wire.file.close()
        wire.socket.close()
    assert server.process.wait(60) == 0
