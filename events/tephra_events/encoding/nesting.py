"""How deep msgpack data is nested. A decoder's own limit is the stack's, which would differ from reader to reader."""

_MAY_OPEN_CONTAINER = bytes(0x80 <= byte <= 0x9F or 0xDC <= byte <= 0xDF for byte in range(256))
# By first byte: the width of the length that follows it, and the bytes that follow besides those that it counts.
_SCALARS = {
    **{first: (width, 0) for start in (0xC4, 0xD9) for first, width in enumerate((1, 2, 4), start)},
    **{first: (width, 1) for first, width in enumerate((1, 2, 4), 0xC7)},
    **{first: (0, size) for first, size in enumerate((4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17), 0xCA)},
    **{0xA0 + size: (0, size) for size in range(32)},
}
_CONTAINERS = {0xDC: (2, 1), 0xDD: (4, 1), 0xDE: (2, 2), 0xDF: (4, 2)}  # the count's width, and values an item


def deeper_than(data: bytes, most: int) -> bool:
    if data.translate(_MAY_OPEN_CONTAINER).count(1) <= most:
        return False
    at, unread = 0, [1]
    while unread and at < len(data):
        unread[-1] -= 1
        at, values = _step(data, at)
        if values is not None:
            unread.append(values)
            if len(unread) > most + 1:
                return True
        while unread and not unread[-1]:
            unread.pop()
    return False


def _step(data: bytes, at: int) -> tuple[int, int | None]:
    """Where the next value starts, and how many values this one contains if it is a map or a list."""
    first, at = data[at], at + 1
    if 0x80 <= first <= 0x9F:
        return at, (first & 0xF) * (2 if first < 0x90 else 1)
    if first in _CONTAINERS:
        width, each = _CONTAINERS[first]
        return at + width, int.from_bytes(data[at : at + width]) * each
    width, extra = _SCALARS.get(first, (0, 0))
    return at + width + int.from_bytes(data[at : at + width]) + extra, None
