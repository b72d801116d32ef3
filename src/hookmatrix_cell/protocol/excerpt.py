"""Keep the head and the tail of output of any length."""

from __future__ import annotations


class Excerpt:
    def __init__(self, head: int, tail: int) -> None:
        self._room = head
        self._tail_size = tail
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> bytes:
        """Take more output, and return the part of it that belongs to the head."""
        head, rest = data[: self._room], data[self._room :]
        self._room -= len(head)
        self._head += head
        self._tail += rest
        surplus = len(self._tail) - self._tail_size
        if surplus > 0:
            del self._tail[:surplus]
            self._dropped += surplus
        return head

    def after_head(self) -> bytes:
        gap = f"\n[... {self._dropped:,} bytes left out ...]\n".encode() if self._dropped else b""
        return gap + self._tail

    def text(self) -> str:
        return (self._head + self.after_head()).decode(errors="replace")


def shorten(text: str, limit: int) -> str:
    excerpt = Excerpt(limit // 2, limit // 2)
    excerpt.add(text.encode(errors="backslashreplace"))
    return excerpt.text()
