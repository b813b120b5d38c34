"""Evidence recall at 10 on long conversations, through the gateway.

    python -m tests.benchmarks.recall CONVERSATION.json ...

Each file is one conversation of LoCoMo (Maharana et al., 2024; github.com/snap-research/locomo),
whose authors labelled the evidence. Its turns are stored one by one, as "Speaker: text".
"""

import argparse
import json
import re
import statistics
import tempfile
from pathlib import Path

from backstay.local.encoders import default_embedding
from tests.mesh.test_memories import remember, search
from tests.support.mesh import Mesh

UNANSWERABLE = 5


def recalls_in(api, conversation):
    sessions = (turns for name, turns in conversation.items() if re.fullmatch(r"session_\d+", name))
    ids = {
        turn["dia_id"]: remember(api, f"{turn['speaker']}: {turn['text']}")
        for turns in sessions
        for turn in turns
    }
    for asked in conversation["qa"]:
        named = re.findall(r"D\d+:\d+", " ".join(asked.get("evidence", [])))
        evidence = {ids[name] for name in named if name in ids}
        if evidence and asked["category"] != UNANSWERABLE:
            found = {result["memoryId"] for result in search(api, asked["question"], limit=10)}
            yield len(evidence & found) / len(evidence)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rerank-dir", default="")
    options, recalls = parser.parse_args(), []
    default_embedding()  # A mesh would start without it.
    with tempfile.TemporaryDirectory() as directory:
        unused = {"MODEL_URL": "http://127.0.0.1/unused", "PROBE_DIR": directory}
        with Mesh(Path(directory), BACKSTAY_RERANK_DIR=options.rerank_dir, **unused) as mesh:
            for file in options.files:
                with mesh.admin.new_actor("member") as api:
                    found = list(recalls_in(api, json.loads(file.read_bytes())))
                print(f"{file.name}: {statistics.mean(found):.3f}", flush=True)
                recalls += found
    print(f"Evidence recall at 10: {statistics.mean(recalls):.3f}, of {len(recalls):,} questions.")


if __name__ == "__main__":
    main()
