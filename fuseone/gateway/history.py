"""A conversation as a list of items, in one form for all three APIs.

An item's name is a letter for its kind and a digest. The Gate finds a run by these names, so they
leave out whatever clients change when they send an answer back: cache markers, thinking, spacing.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from blake3 import blake3

from fuseone.gateway.documents import Document, as_text, encode, without

MESSAGE, RESULT, TEXT, CALL, REFERENCE, PROVIDER_TOOL = "mrtcxp"

MAX_REPORTED_CHARACTERS = 2_500_000  # in one request to the Gate, which takes 16 MiB
_ATTACHMENT_BYTES = 5000  # an image is billed like this much text, whatever its file's size
# Claude Code adds this to results and messages. Left in, no two results would ever be the same.
_TOKEN_COUNTER = re.compile(
    r"\n{0,2}<system-reminder>\n<total_tokens>\d+ tokens left</total_tokens>\n</system-reminder>"
)
_TEXT_TYPES = ("text", "input_text", "output_text")


class Call(NamedTuple):
    id: str
    name: str
    arguments: str  # JSON, if the model wrote it well


class Item(NamedTuple):
    name: str
    text: str
    call: str = ""  # for a result, the provider's id of its call
    is_error: bool = False


def digest(*parts: str) -> str:
    return blake3("\0".join(parts).encode(errors="surrogatepass")).hexdigest(12)


def reference(id: str) -> str:
    """The name of something that the provider stores, and that a request gives by its id."""
    return REFERENCE + digest(id)


@dataclass
class History:
    items: list[Item] = field(default_factory=list)
    sizes: Counter[str | None] = field(default_factory=Counter)  # by the tool that gave them
    instruction_bytes: int = 0
    _tools: dict[str, str] = field(default_factory=dict)  # by call id

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    @property
    def answered(self) -> int:
        """How many items there are up to the end of the model's last answer."""
        count = len(self.items)
        while count and self.items[count - 1].name[0] in (MESSAGE, RESULT):
            count -= 1
        return count

    def add_instruction(self, content: object) -> None:
        self.instruction_bytes += len(as_text(content)) if content else 0

    def add_message(self, content: Any) -> None:
        """Each part is an item, since clients merge and split neighbouring messages."""
        for part in content if isinstance(content, list) else [content]:
            text = _text_in(part)
            if text is None:
                name = digest(as_text(without(part, "cache_control")))
                self.sizes[None] += _ATTACHMENT_BYTES
                self._add(MESSAGE + name, f"[{part.get('type')}]")
            elif (text := _without_counter(text)).strip():
                self._add(MESSAGE + digest(text.strip()), text)

    def add_result(self, call: str, content: Any, is_error: bool = False) -> None:
        text = _without_counter(_readable(content))
        self.items.append(Item(RESULT + digest(call, text.rstrip()), text, call, is_error))
        self.sizes[self._tools.get(call)] += len(text)

    def add_answer(self, text: str, calls: Iterable[Call]) -> None:
        if squeezed := "".join(text.split()):
            self._add(TEXT + digest(squeezed), text)
        for call in calls:
            # Clients rewrite arguments, so the Gate may ignore what follows the dot.
            detail = digest(call.arguments.replace(" ", ""))[:8]
            self._tools[call.id] = call.name
            self._add(f"{CALL}{digest(call.id, call.name)}.{detail}", call.name + call.arguments)

    def add_reference(self, id: str) -> None:
        self._add(reference(id), f"[stored by the provider: {id}]")

    def add_provider_tool(self, kind: str, id: object, block: Document) -> None:
        self._add(PROVIDER_TOOL + digest(kind, str(id)), _readable([block]))

    def _add(self, name: str, text: str) -> None:
        self.items.append(Item(name, text))
        self.sizes[None] += len(text)

    def contents(self, start: int) -> list[Document]:
        """The items from `start` on, as the Gate records them."""
        items = self.items[start:]
        most = MAX_REPORTED_CHARACTERS
        if sum(len(item.text) for item in items) > most:
            most //= len(items)
        return [_content(item, most) for item in items]

    def prompt_sizes(self) -> Document:
        tools = {tool: {"sent_bytes": size} for tool, size in self.sizes.most_common(1000) if tool}
        return {
            "instruction_bytes": self.instruction_bytes,
            "input_bytes": self.sizes[None],
            "tools": tools,
        }


def _content(item: Item, most: int) -> Document:
    content: Document = {"text": item.text}
    if len(item.text) > most:  # cut between words: half an address is another address
        content = {"text": item.text[:most].rpartition(" ")[0], "truncated": True}
    if item.name[0] == RESULT:
        content |= {"call": digest(item.call), "is_error": item.is_error}
    return content


def _without_counter(text: str) -> str:
    return _TOKEN_COUNTER.sub("", text) if "<total_tokens>" in text else text


def _text_in(part: Any) -> str | None:
    if part is None or isinstance(part, str):
        return part or ""
    return str(part["text"]) if part.get("type") in _TEXT_TYPES else None


def text_of(content: Any) -> str:
    """The text parts of some content, joined."""
    parts = content if isinstance(content, list) else [content]
    return "".join(_text_in(part) or "" for part in parts)


def _readable(content: Any) -> str:
    """Text as it is, and anything else as JSON with a digest in place of each file."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(_is_text(part) for part in content):
        return "\n".join(part["text"] for part in content)
    return encode(_without_files(content)).decode()


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in _TEXT_TYPES


def _without_files(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_files(each) for each in value]
    if isinstance(value, dict):
        return {k: _without_files(v) for k, v in value.items() if k != "cache_control"}
    if isinstance(value, str) and len(value) > _ATTACHMENT_BYTES and " " not in value:
        return f"[{len(value)} characters of encoded data, {digest(value)}]"
    return value
