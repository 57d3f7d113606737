"""Fill-in-the-middle, in the paper's prefix-suffix-middle order."""

from bisect import bisect_left

from stack2_assets.subsets.sentinels import Segments


def _cut(chunk: Segments, text: str, share: float) -> int:
    """The byte offset of the character boundary at this share of the text, outside any sentinel."""
    offset = len(text[: int(share * (len(text) + 1))].encode())
    previous = bisect_left(chunk.offsets, offset) - 1
    if previous >= 0 and offset <= chunk.content.index(b">", chunk.offsets[previous]):
        return chunk.offsets[previous]
    return offset


def add_transformed(document: Segments, chunk: Segments, shares: tuple[float, float]) -> None:
    """Append the chunk, cut at two uniform numbers in [0, 1). Any of the parts may be empty."""
    text = chunk.content.decode()
    first, second = sorted(_cut(chunk, text, share) for share in shares)
    document.add_sentinel("<fim_prefix>")
    document.add(chunk, 0, first)
    document.add_sentinel("<fim_suffix>")
    document.add(chunk, second)
    document.add_sentinel("<fim_middle>")
    document.add(chunk, first, second)
