"""Completion and fill-in-the-middle with an exported or released model."""

import math
import sys
from typing import Any

import torch
from transformers import GenerationConfig, Starcoder2ForCausalLM

from stack2_training.config import TrainingError
from stack2_training.pretrained import find_pretrained, read_tokenizer

# Redaction's placeholders are reserved tokens too, but they stand inside a file's text.
_PLACEHOLDERS = {"<NAME>", "<EMAIL>", "<KEY>", "<PASSWORD>"}


class Generator:
    """Loads a model once, from a folder in the transformers format or a hub name."""

    def __init__(self, model: str) -> None:
        found = find_pretrained(model, weights=True)
        # Within a window that training filled, only relative positions count: any length works.
        positions, window = found.context.positions, found.context.window
        self.positions = sys.maxsize if window and window <= positions else positions
        self.tokenizer = read_tokenizer(found.tokenizer)
        self.tokenizer.encode_special_tokens = True  # "<file_sep>" in a prompt is ordinary text.
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        reserved = self.tokenizer.get_added_tokens_decoder().items()
        self.stop_ids = [i for i, t in reserved if t.special and t.content not in _PLACEHOLDERS]
        on_gpu = torch.cuda.is_available()
        network: Any = Starcoder2ForCausalLM.from_pretrained(
            found.folder, dtype=torch.bfloat16 if on_gpu else torch.float32
        )
        self.model = network.to("cuda" if on_gpu else "cpu")

    def prompt_ids(self, prefix: str, suffix: str | None, path: str | None) -> list[int]:
        """A file as training shows it: after `<file_sep>`, with any path as its first line."""
        head = self._text(f"{path}\n{prefix}" if path else prefix)
        if suffix is None:
            return [self._sentinel("<file_sep>"), *head]
        return [
            *map(self._sentinel, ("<file_sep>", "<fim_prefix>")),
            *head,
            self._sentinel("<fim_suffix>"),
            *self._text(suffix),
            self._sentinel("<fim_middle>"),
        ]

    def generate(
        self,
        prefix: str,
        suffix: str | None = None,
        *,
        path: str | None = None,
        max_new_tokens: int = 128,
        temperature: float = 0.0,
        top_p: float = 0.95,
        seed: int = 0,
    ) -> str:
        """What follows `prefix`, or with a `suffix` what lies between, up to the first sentinel."""
        if max_new_tokens < 1 or not 0 <= temperature < math.inf or not 0 < top_p <= 1:
            raise TrainingError(
                "Generation needs at least 1 new token, a temperature from 0 and a top-p in (0, 1]."
            )
        prompt = self.prompt_ids(prefix, suffix, path)
        if len(prompt) >= self.positions:
            raise TrainingError(
                f"The prompt has {len(prompt)} tokens, and the model {self.positions} positions."
            )
        sampling = {
            "do_sample": True,
            "temperature": float(temperature),
            "top_p": top_p,
            "top_k": 0,
        }
        settings = GenerationConfig(  # type: ignore[no-untyped-call]
            max_new_tokens=min(max_new_tokens, self.positions - len(prompt)),
            eos_token_id=self.stop_ids,
            pad_token_id=self.stop_ids[0],
            **(sampling if temperature else {"do_sample": False}),
        )
        ids = torch.tensor([prompt], device=self.model.device)
        torch.manual_seed(seed)
        output = self.model.generate(ids, settings, attention_mask=torch.ones_like(ids))
        new = [i for i in output[0, len(prompt) :].tolist() if i not in self.stop_ids]
        return str(self.tokenizer.decode(new, skip_special_tokens=False))

    def _text(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def _sentinel(self, name: str) -> int:
        if (found := self.tokenizer.token_to_id(name)) is None:
            raise TrainingError(f"The model's tokenizer has no {name}.")
        return int(found)
