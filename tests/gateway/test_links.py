"""The gateway's connections to the Gate, against a server that sends the bytes it is given."""

import asyncio
import ssl

import pytest
import uvloop

from fuseone.gateway.links import Links
from tests.client.test_link import WHOLE, answering, certify


def post(url):
    async def exchange():
        links = Links(url)
        try:
            return (await links.exchange("POST", "/v1/runs", "", b"{}")).body
        finally:
            links.close()

    return uvloop.run(exchange())


def test_https_takes_only_a_certificate_for_the_right_name(tmp_path, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certify(tmp_path / "server.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.pem"))

    with answering(WHOLE[:20], WHOLE[20:], tls=tls) as port:
        assert post(f"https://localhost:{port}") == b'{"a":1}'
    with answering(WHOLE, tls=tls) as port, pytest.raises(OSError, match="verify"):
        post(f"https://127.0.0.1:{port}")


def test_a_connection_is_kept_unless_its_request_was_given_up():
    async def serve(reader, writer):
        connections.append(writer)
        while request := await reader.read(2**16):
            writer.write(b"" if b"/slow" in request else WHOLE)

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            links = Links(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            for _ in range(2):
                await links.exchange("GET", "/quick", "", b"")
            assert len(connections) == 1
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(links.exchange("GET", "/slow", "", b""), 0.01)
            await links.exchange("GET", "/quick", "", b"")
            assert len(connections) == 2
            links.close()

    connections = []
    uvloop.run(main())
