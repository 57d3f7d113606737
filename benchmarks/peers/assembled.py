"""What one would assemble from ScanCode, go-enry, datatrove and tokenizers."""

import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import tokenizers
from datatrove.data import Document
from datatrove.pipeline import dedup
from datatrove.pipeline.filters import LambdaFilter
from datatrove.pipeline.formatters import PIIFormatter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.word_tokenizers import WordTokenizer

from benchmarks.peers import paper_rules
from benchmarks.side import ROWS_PER_GROUP, File, Task, serve, text_files
from stack2_assets.curation import lists

_LICENSE_LIKE = re.compile(
    rf"(?i)(^|[-_. ])({'|'.join(lists.load('license-filename-patterns'))})($|[-_. ])"
)
_ACCEPTED = {*lists.load("permissive-license-ids"), *lists.load("ignored-license-ids")}
_ACCEPTED |= {"AND", "OR", "WITH", "LicenseRef-scancode-unknown-license-reference"}


class _Words(WordTokenizer):  # type: ignore[misc]
    """Far faster than datatrove's default, which is spaCy."""

    word_tokenize = sent_tokenize = span_tokenize = staticmethod(re.compile(r"\w+").findall)


def _batches(source: Path) -> Iterator[list[Document]]:
    for batch in pq.ParquetFile(source).iter_batches(ROWS_PER_GROUP):
        yield [Document(row.pop("content"), row["path"], metadata=row) for row in batch.to_pylist()]


def _scan(text: str, scratch: Path) -> list[str]:
    from scancode.api import get_licenses

    (scratch / "scanned").write_bytes(text.encode())
    detections = get_licenses(str(scratch / "scanned"))["license_detections"]
    return [detection["license_expression_spdx"] for detection in detections]


def _passes(rule: Callable[[str, str | None], bool], document: Document) -> bool:
    return rule(document.text, document.metadata.get("language"))


def _filtered(documents: Iterable[Document]) -> Iterable[Document]:
    for rule in paper_rules.TEXT_RULES:
        documents = LambdaFilter(partial(_passes, rule)).run(documents)
    return documents


def _encoder(path: Path) -> Callable[[str], np.ndarray]:
    library: Any = tokenizers  # version 1 here, unlike the project's
    library.set_max_threads(1)
    compiled = library.Tokenizer.from_file(str(path)).compile()
    encode = partial(compiled.encode, add_special_tokens=False, encode_special_tokens=True)
    return lambda text: np.from_dlpack(encode(text).ids_dlpack)


def _usable(files: list[File], scratch: Path) -> Iterator[Document]:
    """Files in a wanted language with no refused licence in their folder or above it."""
    import enry

    refusing = defaultdict(list)
    for repo, path, _, text in files:
        folder, name = posixpath.split(path)
        expressions = " ".join(_scan(text, scratch)) if _LICENSE_LIKE.search(name) else ""
        if set(re.findall(r"[^\s()]+", expressions)) - _ACCEPTED:
            refusing[repo].append(posixpath.join(folder, ""))
    for repo, path, _, text in files:
        if not path.startswith(tuple(refusing[repo])):
            data = text.encode()
            language = enry.get_language(path, data)
            if paper_rules.has_wanted_name(path, language) and not enry.is_generated(path, data):
                yield Document(text, f"{repo}/{path}", metadata={"language": language})


def _deduplicated(documents: Iterable[Document], scratch: Path) -> Any:
    texts, signatures, buckets, removals = (str(scratch / name) for name in "tsbr")
    config = dedup.MinhashConfig()
    written = JsonlWriter(texts, compression=None).run(documents)
    dedup.MinhashDedupSignature(signatures, config, _Words()).run(written)
    for bucket in range(config.num_buckets):
        step = dedup.MinhashDedupBuckets(signatures, buckets, config=config)
        step.run(None, bucket, config.num_buckets)
    dedup.MinhashDedupCluster(buckets, removals, config).run()
    return dedup.MinhashDedupFilter(removals).run(JsonlReader(texts).run())


def pipeline(task: Task) -> str:
    documents = _filtered(_usable(list(text_files(task.source)), task.out))
    encode, lengths = _encoder(task.tokenizer), []
    with (task.out / "tokens.bin").open("wb") as file:
        for document in PIIFormatter().run(_deduplicated(documents, task.out)):
            ids = encode(document.text)
            file.write(ids.astype(np.uint16).data)
            lengths.append(len(ids))
    return f"{len(lengths):,} files kept, {sum(lengths):,} tokens"


def licenses(task: Task) -> list[list[str]]:
    _scan("MIT License", task.out)  # loads the index
    texts = [document.text for batch in _batches(task.source) for document in batch]
    with task.timed():
        return [_scan(text, task.out) for text in texts]


def filters(task: Task) -> list[bool]:
    verdicts = []
    for documents in _batches(task.source):
        with task.timed():
            kept = set(map(id, _filtered(documents)))
        verdicts += [id(document) in kept for document in documents]
    return verdicts


def redaction(task: Task) -> str:
    formatter, changed = PIIFormatter(), 0
    for documents in _batches(task.source):
        with task.timed():
            changed += sum(formatter.format(each.text) != each.text for each in documents)
    return f"{changed:,} files changed"


def tokenizing(task: Task) -> list[int]:
    encode, checksums = _encoder(task.tokenizer), []
    for documents in _batches(task.source):
        with task.timed():
            encoded = [encode(document.text) for document in documents]
        checksums += [zlib.crc32(ids.data) for ids in encoded]
    return checksums


if __name__ == "__main__":
    serve(pipeline, licenses, filters, redaction, tokenizing)
