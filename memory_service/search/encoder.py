"""A local model. Nothing of it is imported or loaded until it is used."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from backstay.shared.encoder_files import GRAPH, TOKENIZER, Job, read_manifest

Input = str | tuple[str, str]


class Encoder:
    def __init__(self, directory: Path, job: Job) -> None:
        self.manifest = read_manifest(directory, job)
        self._directory = directory
        self._loading = threading.Lock()
        self._run: Callable[[Input], list[float]] | None = None
        # A thread each, so that a search never waits behind a document.
        self._for_searches = ThreadPoolExecutor(1, "encode-search")
        self._for_entries = ThreadPoolExecutor(1, "encode-entry")

    async def encode(self, text: Input, *, searching: bool) -> list[float]:
        thread = self._for_searches if searching else self._for_entries
        return await asyncio.get_running_loop().run_in_executor(thread, self._encode, text)

    def _encode(self, text: Input) -> list[float]:
        with self._loading:
            run = self._run = self._run or self._load()
        return run(text)

    def _load(self) -> Callable[[Input], list[float]]:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import.
        import numpy as np
        import onnxruntime
        import tokenizers

        tokenizers.set_max_threads(1)
        tokenizer = tokenizers.Tokenizer.from_file(str(self._directory / TOKENIZER)).compile()
        truncation = tokenizers.Truncation(self.manifest.most_tokens)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # It would keep what the longest text needed.
        session = onnxruntime.InferenceSession(
            self._directory / GRAPH, options, providers=["CPUExecutionProvider"]
        )

        def run(text: Input) -> list[float]:
            encoded = tokenizer.encode(text, padding=None, truncation=truncation)
            inputs = {
                "tokens": encoded.ids,
                "segments": encoded.type_ids,
                "positions": range(len(encoded)),
            }
            (output,) = session.run(
                None, {name: np.array([row], np.int64) for name, row in inputs.items()}
            )
            return list[float](output[0].tolist())

        return run
