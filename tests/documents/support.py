"""Runs over documents, as one actor."""

import json

from tests.artifacts.support import download
from tests.support.api import answer

FAST, ACCURATE = "document.ocr.fast", "document.ocr.accurate"
LONG, LAYOUT = "document.parse.long", "document.parse.layout"
TABLES, HANDWRITING = "document.extract.table", "document.extract.handwriting"


def start(api, operation, content, media_type="application/octet-stream", **options):
    given = {"source": api.upload(content, media_type), **options}
    return api.start(given, operation, runtime="document")


def output_of(run):
    result = run.result()
    assert result["status"] == "completed", result
    return result["output"]


def read(*arguments, **options):
    return output_of(start(*arguments, **options))


def result(api, output, name):
    content = download(api, output["results"][name]["artifactId"]).content
    assert len(content) == output["results"][name]["sizeBytes"]
    return json.loads(content) if name in ("boxes", "tables") else content


def progress(events):
    return [(each["done"], each["total"]) for each in events if each["type"] == "run.progress"]


def usage(run):
    return answer(run.api.get(f"/api/agent/runs/{run.id}/usage"))["total"]
