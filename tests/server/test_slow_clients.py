"""Each listener closes the connections of slow clients, and lets others in meanwhile."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest
import uvicorn
from aiohttp import web

from fuseone.client import listening
from fuseone.client.listening import WatchedProtocol
from fuseone.gateway.app import _Server
from fuseone.server.connection import Connection

LARGE = b"x" * 2**24
GET = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"
POST = b"POST %b HTTP/1.1\r\nHost: x\r\nContent-Length: 9000\r\n\r\n{"


async def application(scope, receive, send):
    size, more = 0, True
    while more:
        message = await receive()
        size, more = size + len(message.get("body", b"")), message.get("more_body")
    await asyncio.sleep(0.3 * (scope["path"] == "/slow"))
    body = LARGE if scope["path"] == "/large" else b"%d." % size
    headers = [(b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


application.state = SimpleNamespace(api=None)


async def handler(request):
    size = len(await request.read())
    await asyncio.sleep(0.3 * (request.path == "/slow"))
    return web.Response(body=LARGE if request.path == "/large" else b"%d." % size)


@asynccontextmanager
async def listener(kind):
    """Gives a function that connects and sends."""
    if kind == "gateway":
        factory = _Server(handler, handler_cancellation=True)
    else:
        options = {"proxy_headers": False, "log_config": None, "interface": "asgi3", "ws": "none"}
        config, state = uvicorn.Config(application, **options), uvicorn.server.ServerState()
        protocol = Connection if kind == "service" else WatchedProtocol
        factory = lambda: protocol(config, state, {})  # noqa: E731
    server, writers = await asyncio.get_running_loop().create_server(factory, "127.0.0.1"), []

    async def connect(sent=b""):
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        writer.write(sent)
        writers.append(writer)
        return reader, writer

    async with server, asyncio.timeout(30):
        yield connect
        for writer in writers:
            writer.transport.abort()
        await all_closed()


async def all_closed():
    await asyncio.sleep(0.01)
    while listening._watches:
        await asyncio.sleep(0.01)


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(listening, "CHECK_EVERY_S", 0.01)
    monkeypatch.setattr(listening, "LIMITS_S", dict.fromkeys(listening.LIMITS_S, 0.1))


each_listener = pytest.mark.parametrize("kind", ["service", "proxy", "gateway"])


@each_listener
def test_a_client_that_stalls_or_drips_at_any_point_is_closed(kind, hasty):
    beginnings = [b"", b"GET / HTTP/1.1\r\nX: ", GET, GET + b"GET / HTTP/1.1\r\nX: "]
    beginnings += [POST % b"/", POST % b"/v1/runs/r/calls", GET.replace(b"/ ", b"/large ")]

    async def drip(writers):
        while True:
            await asyncio.sleep(0.02)
            for writer in writers:
                writer.write(b"" if writer.is_closing() else b"a")

    async def scenario():
        async with listener(kind) as connect:
            for sent in beginnings:
                await connect(sent)
            dripping = asyncio.create_task(drip([(await connect(b))[1] for b in beginnings]))
            await all_closed()
            dripping.cancel()

    asyncio.run(scenario())


@each_listener
def test_a_slow_answer_and_a_steady_upload_are_left_alone(kind, hasty):
    async def scenario():
        async with listener(kind) as connect:
            waiting, _ = await connect(GET.replace(b"/ ", b"/slow "))
            reader, writer = await connect((POST % b"/").replace(b"9000", b"150001"))
            for _ in range(30):
                writer.write(b"a" * 5000)
                await asyncio.sleep(0.01)
            await reader.readuntil(b"\r\n150001.")
            await waiting.readuntil(b"\r\n0.")

    asyncio.run(scenario())


@each_listener
def test_at_the_limit_of_connections_a_stalled_one_makes_room(kind, monkeypatch):
    monkeypatch.setattr(listening, "most_connections", lambda: 5)

    async def scenario():
        async with listener(kind) as connect:
            reader, writer = await connect(GET)
            await reader.readuntil(b"\r\n0.")
            for number in range(30):
                await connect(POST % b"/" if number % 2 else b"GET / HTTP/1.1\r\nX: ")
            newcomer, _ = await connect(GET)
            writer.write(GET)

            await newcomer.readuntil(b"\r\n0.")
            await reader.readuntil(b"\r\n0.")
            assert len(listening._watches) == 5

    asyncio.run(scenario())


def test_answers_that_nobody_reads_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(listening, "MAX_UNREAD_BYTES", len(LARGE))

    async def scenario():
        async with listener("service") as connect:
            readers = [(await connect(GET.replace(b"/ ", b"/large ")))[0] for _ in range(3)]
            await readers[2].readexactly(len(LARGE))
            with suppress(ConnectionError):
                assert len(await readers[0].read()) < len(LARGE)

    asyncio.run(scenario())


def test_a_body_of_tiny_chunks_is_parsed_a_little_at_a_time():
    head = b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"

    async def scenario():
        async with listener("service") as connect:
            reader, _ = await connect(head + b"1\r\na\r\n" * 10_000 + b"0\r\n\r\n" + GET)
            answer, turns = asyncio.create_task(reader.readuntil(b"\r\n10000.")), 0
            while not answer.done():
                turns += 1
                await asyncio.sleep(0)
            assert answer.result() and turns > 25
            await reader.readuntil(b"\r\n0.")

    asyncio.run(scenario())
