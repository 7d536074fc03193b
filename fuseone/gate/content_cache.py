"""The contexts and results that conditions read, kept in plain text so that most need no query."""

from collections import OrderedDict

from fuseone.gate.state import ContentKey, StoredContent

_OVERHEAD_BYTES = 512


class ContentCache:
    """The least recently used item goes first.

    A key counts the run's erasures, so an item that is erased can no longer be found here by any
    decision that commits.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes  # as JSON text
        self._items: OrderedDict[ContentKey, StoredContent] = OrderedDict()
        self._bytes = 0

    def get(self, key: ContentKey) -> StoredContent | None:
        if found := self._items.get(key):
            self._items.move_to_end(key)
        return found

    def put(self, key: ContentKey, content: StoredContent) -> None:
        if key in self._items:
            return
        self._items[key] = content
        self._bytes += _size(content)
        while self._bytes > self._max_bytes:
            self._bytes -= _size(self._items.popitem(last=False)[1])

    def clear(self) -> None:
        self._items.clear()
        self._bytes = 0


def _size(content: StoredContent) -> int:
    return len(content.json.raw) + _OVERHEAD_BYTES
