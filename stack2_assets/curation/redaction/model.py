"""Personal data found by a token-classification model, such as StarPII."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stack2_assets.curation.redaction import addresses, keys
from stack2_assets.curation.redaction.spans import SPANS, Span
from stack2_assets.errors import UserError
from stack2_assets.hashing import fingerprint_files
from stack2_assets.storage.signals import Signal

# StarPII's labels, and the usual one for a person. As in the paper, user names stay.
_KINDS = {
    "NAME": "NAME",
    "PER": "NAME",
    "PERSON": "NAME",
    "EMAIL": "EMAIL",
    "KEY": "KEY",
    "PASSWORD": "PASSWORD",
    "IP_ADDRESS": "IP",
}
_WINDOW_TOKENS, _OVERLAP_TOKENS, _WINDOWS_PER_BATCH = 512, 64, 16
# A span never takes in a quote, a bracket or a line break, so the code around it stays whole.
_INNER = re.compile(r"\w(?:[^\"`\\\r\n<>()\[\]{};,]*[\w=])?")
_MIN_CHARS, _MIN_KEY_CHARS = 4, 9


@cache
def _pipeline(model: str) -> Any:
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    import torch
    import transformers

    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        network = transformers.AutoModelForTokenClassification.from_pretrained(
            model, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"redaction.model: cannot load {model}: {cause}") from error
    labels = {_label(label) for label in network.config.id2label.values()}
    if not labels & _KINDS.keys():
        raise UserError(f"redaction.model: {model} has none of the labels {', '.join(_KINDS)}")
    tokenizer.model_max_length = min(tokenizer.model_max_length, _WINDOW_TOKENS)
    return transformers.pipeline(
        "token-classification",
        model=network,
        tokenizer=tokenizer,
        device="cuda" if torch.cuda.is_available() else "cpu",
        aggregation_strategy="first",
        stride=min(_OVERLAP_TOKENS, tokenizer.model_max_length // 4),
        batch_size=_WINDOWS_PER_BATCH,
    )


def _label(written: str) -> str:
    return re.sub(r"^[BI]-|_(LICENSE|EXAMPLE)$", "", written.upper())


def _is_plausible(kind: str, value: str) -> bool:
    """The checks that the paper makes on its model's output."""
    if kind == "NAME":
        return len(value.split()) >= 2 and "=" not in value
    if kind == "KEY":
        return len(value) >= _MIN_KEY_CHARS and keys.looks_random(value.encode())
    if kind == "IP":
        return addresses.is_public(value.encode())
    return len(value) >= _MIN_CHARS


def to_spans(text: str, entities: Sequence[dict[str, Any]]) -> Iterator[Span]:
    """From a model's entities, counted in characters, to spans counted in bytes."""
    position = offset = 0
    for entity in sorted(entities, key=lambda entity: entity["start"]):
        kind = _KINDS.get(_label(entity["entity_group"]))
        for part in _INNER.finditer(text, max(entity["start"], position), entity["end"]):
            if kind and _is_plausible(kind, part[0]) and not re.search(r"'\W|\W'", part[0]):
                offset += len(text[position : part.start()].encode())
                position = part.start()
                yield Span(offset, offset + len(part[0].encode()), kind)


def _measure(model: str, texts: Sequence[bytes]) -> list[tuple[list[dict[str, object]]]]:
    decoded = [text.decode() or " " for text in texts]
    found = zip(decoded, _pipeline(model)(decoded), strict=True)
    return [([span._asdict() for span in to_spans(text, entities)],) for text, entities in found]


def signal(model: str) -> Signal:
    if not (find_spec("torch") and find_spec("transformers")):
        raise UserError("redaction.model needs the pii extra: pip install '.[pii]'")
    version = fingerprint_files([Path(model)]) if Path(model).is_dir() else model
    columns = {"model_spans": SPANS}
    return Signal("model_spans", (1, version), partial(_measure, model), columns, batched=True)
