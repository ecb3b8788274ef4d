"""The keys that a crawl has seen, in about 30 bytes each. A `set` of them takes over 100."""

from hashlib import blake2b

_SIZE = 16
# So that buckets stay under 512 bytes, in Python's own pools. In malloc's heap, each would spoil a page-sized hole.
_MOST_PER_BUCKET = 8


class KeySet:
    """A hash table whose buckets are digests laid end to end.

    Keys are hashed again, as a custom fingerprint may have any length or pattern. A match across two neighbouring
    digests is then as unlikely as a collision.
    """

    def __init__(self) -> None:
        self._buckets = [bytearray()]
        self._count = 0

    def __contains__(self, key: bytes) -> bool:
        digest = _digest(key)
        return digest in self._bucket(digest)

    def add(self, key: bytes) -> None:
        digest = _digest(key)
        bucket = self._bucket(digest)
        if digest not in bucket:
            bucket += digest
            self._count += 1
            if self._count > _MOST_PER_BUCKET * len(self._buckets):
                self._split()

    def discard(self, key: bytes) -> None:
        digest = _digest(key)
        bucket = self._bucket(digest)
        if (position := bucket.find(digest)) >= 0:
            del bucket[position : position + _SIZE]
            self._count -= 1

    def _bucket(self, digest: bytes | bytearray) -> bytearray:
        count = len(self._buckets)
        number = int.from_bytes(digest[:8]) % (2 * _half(count))
        return self._buckets[number if number < count else number - _half(count)]

    def _split(self) -> None:
        """Linear hashing: one more bucket takes its share of one old one, so the crawl never waits for a rehash."""
        count = len(self._buckets)
        old = count - _half(count)
        digests, self._buckets[old] = self._buckets[old], bytearray()
        self._buckets.append(bytearray())
        for start in range(0, len(digests), _SIZE):
            digest = digests[start : start + _SIZE]
            self._bucket(digest).extend(digest)


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=_SIZE).digest()


def _half(count: int) -> int:
    """The largest power of two up to `count`: how far a new bucket is from the one that it splits."""
    return 1 << (count.bit_length() - 1)
