"""A local model. Nothing of it is imported or loaded until it is used."""

import asyncio
import os
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from backstay.shared.encoder_files import GRAPH, TOKENIZER, Job, read_manifest

T = TypeVar("T")
Input = str | tuple[str, str]

# A vocabulary with fewer tokens in a script only spells it, or not even that.
_FEWEST_TOKENS = 550  # English BERT has 492 of Han, and XLM-RoBERTa 623 of katakana.


class Encoder:
    def __init__(self, directory: Path, job: Job) -> None:
        self.manifest = read_manifest(directory, job)
        self._directory = directory
        self._loading = threading.Lock()
        self._loaded: _Loaded | None = None
        # A thread each, so that a search never waits behind a document.
        self._for_searches = ThreadPoolExecutor(1, "encode-search")
        self._for_entries = ThreadPoolExecutor(1, "encode-entry")

    async def encode(self, text: Input, *, searching: bool) -> list[float]:
        thread = self._for_searches if searching else self._for_entries
        return await self._in(thread, lambda model: model.run(text))

    async def knows(self, query: str) -> bool:
        """An English model finds all Chinese texts alike, which would only blur their ranking."""
        return await self._in(self._for_searches, lambda model: model.knows(query))

    async def _in(self, thread: ThreadPoolExecutor, use: "Callable[[_Loaded], T]") -> T:
        def load_and_use() -> T:
            with self._loading:
                self._loaded = self._loaded or _Loaded(self._directory, self.manifest.most_tokens)
            return use(self._loaded)

        return await asyncio.get_running_loop().run_in_executor(thread, load_and_use)


class _Loaded:
    def __init__(self, directory: Path, most_tokens: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import.
        import onnxruntime
        import tokenizers

        tokenizers.set_max_threads(1)
        tokenizer = tokenizers.Tokenizer.from_file(str(directory / TOKENIZER)).compile()
        self._tokens_in = Counter(_script_of(token[-1]) for token in tokenizer.get_vocab())
        truncation = tokenizers.Truncation(most_tokens)
        self._tokenize = partial(tokenizer.encode, padding=None, truncation=truncation)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # It would keep what the longest text needed.
        self._session = onnxruntime.InferenceSession(
            directory / GRAPH, options, providers=["CPUExecutionProvider"]
        )

    def knows(self, text: str) -> bool:
        known = [self._tokens_in[_script_of(c)] >= _FEWEST_TOKENS for c in text if c.isalpha()]
        return 2 * sum(known) >= len(known)

    def run(self, text: Input) -> list[float]:
        import numpy as np

        encoded = self._tokenize(text)
        inputs = {
            "tokens": encoded.ids,
            "segments": encoded.type_ids,
            "positions": range(len(encoded)),
        }
        (output,) = self._session.run(
            None, {name: np.array([row], np.int64) for name, row in inputs.items()}
        )
        return list[float](output[0].tolist())


def _script_of(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]
