"""Steps as the feed shows them: the sealed bytes, with the seal added as a last field."""

from binascii import hexlify

from msgspec import json

from fuseone.service.core import Service
from fuseone.service.evidence.damage import describe_damage, read_checked
from fuseone.store.log.checked_steps import Span, read_if_sound


async def steps_text(service: Service, spans: tuple[Span, ...]) -> bytes:
    """In the order of the spans, with commas between. Followers that keep up share one reading."""
    return await service.feed_reads.share(spans, lambda: _read(service, spans))


async def _read(service: Service, spans: tuple[Span, ...]) -> bytes:
    if sound := await read_if_sound(service.reports, spans):
        return b",".join([_with_seal(body, seal) for body, seal in sound])
    texts = {
        (run, seq): _damaged(run, seq, damage) if damage else _with_seal(body, seal)
        for run, seq, body, seal, damage in await read_checked(service, spans)
    }
    return b",".join(
        texts.get((run, seq)) or _damaged(run, seq, "deleted")
        for run, first, last in spans
        for seq in range(first, last + 1)
    )


def _with_seal(body: bytes, seal: bytes) -> bytes:
    return b'%b,"seal":"%b"}' % (body[:-1], hexlify(seal))


def _damaged(run: str, seq: int, damage: str) -> bytes:
    return json.encode(describe_damage(run, seq, damage))
