"""The size that a NetCDF 3 file should have. The library reads a missing end as zeros."""

import math
from typing import BinaryIO

_ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def promised_size(file: BinaryIO) -> int:
    """Where the last value ends, according to the header. Raises ValueError if that is damaged."""
    version = file.read(4)[3]
    width = 8 if version == 5 else 4

    def number(size: int = width) -> int:
        if len(data := file.read(size)) < size:
            raise ValueError("it is truncated inside its header")
        return int.from_bytes(data, "big")

    def item_bytes() -> int:
        if (code := number(4)) not in _ITEM_BYTES:
            raise ValueError("its header is damaged")
        return _ITEM_BYTES[code]

    def skip(size: int) -> None:
        file.seek(size + -size % 4, 1)

    def entries() -> range:
        number(4)  # The list's tag.
        return range(number())

    def skip_attributes() -> None:
        for _ in entries():
            skip(number())
            skip(item_bytes() * number())

    records, lengths = number(), []
    for _ in entries():
        skip(number())
        lengths.append(number())
    skip_attributes()
    fixed: list[tuple[int, int]] = []
    recorded: list[tuple[int, int]] = []
    for _ in entries():
        skip(number())
        shape = [lengths[number()] for _ in range(number())]
        skip_attributes()
        size = item_bytes() * math.prod(length or 1 for length in shape)
        number()  # The padded size, which overflows for large variables.
        start = number(4 if version == 1 else 8)
        (recorded if shape[:1] == [0] else fixed).append((start, size))
    ends = [start + size for start, size in fixed]
    if 0 < records < 256**width - 1:  # All ones means that the writer did not count them.
        stride = sum(size + (-size % 4 if len(recorded) > 1 else 0) for _, size in recorded)
        ends += [start + (records - 1) * stride + size for start, size in recorded]
    return max(ends, default=0)
