"""StarCoder2's reserved tokens, and texts in which some of them stand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

# In id order.
SENTINELS = """
<|endoftext|> <fim_prefix> <fim_middle> <fim_suffix> <fim_pad> <repo_name> <file_sep>
<issue_start> <issue_comment> <issue_closed> <jupyter_start> <jupyter_text> <jupyter_code>
<jupyter_output> <jupyter_script> <empty_output> <code_to_intermediate> <intermediate_to_code>
<pr> <pr_status> <pr_is_merged> <pr_base> <pr_file> <pr_base_code> <pr_diff> <pr_diff_hunk>
<pr_comment> <pr_event_id> <pr_review> <pr_review_state> <pr_review_comment>
<pr_in_reply_to_review_id> <pr_in_reply_to_comment_id> <pr_diff_hunk_comment_line>
<NAME> <EMAIL> <KEY> <PASSWORD>
""".split()  # noqa: SIM905
END_OF_TEXT = SENTINELS[0]


@dataclass
class Segments:
    """UTF-8 text and the offsets of its real sentinels. The same characters elsewhere are text."""

    content: bytearray = field(default_factory=bytearray)
    offsets: list[int] = field(default_factory=list)

    def add_sentinel(self, sentinel: str) -> None:
        self.offsets.append(len(self.content))
        self.content += sentinel.encode()

    def add_text(self, text: bytes) -> None:
        self.content += text

    def add(self, other: "Segments", start: int = 0, end: int | None = None) -> None:
        """Append another's bytes from `start` to `end`, neither of which is inside a sentinel."""
        end = len(other.content) if end is None else end
        shift = len(self.content) - start
        self.offsets += [offset + shift for offset in other.offsets if start <= offset < end]
        self.content += other.content[start:end]


def split(content: bytes, offsets: Sequence[int]) -> Iterator[tuple[bytes, str | None]]:
    """Each stretch of ordinary text, with the sentinel that follows it (None after the last)."""
    position = 0
    for offset in offsets:
        end = content.index(b">", offset) + 1
        yield content[position:offset], content[offset:end].decode()
        position = end
    yield content[position:], None
