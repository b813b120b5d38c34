from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from tests.artifacts.support import stored
from tests.support.api import answer
from tests.support.runs import tool_results
from tests.support.scripted_model import calls, says


def start(api, model, operation, *steps):
    """A step is one call or a list of them, or a whole reply."""
    steps = ([step] if isinstance(step, tuple) else step for step in steps)
    replies = (calls(*step) if isinstance(step, list) else step for step in steps)
    script = model.script(*replies, says("Done."))
    run = api.start(script.tag, operation)
    run.requests = script.requests
    return run


def told(run):
    result = run.result()
    assert result["status"] == "completed", result
    return tool_results(run.requests[-1])


def skill_md(name="tone", more="", body="Be brief."):
    return f"---\nname: {name}\ndescription: About {name}.\n{more}\n---\n{body}\n"


def zipped(*entries):
    """Each is a name or a ZipInfo, and its content."""
    with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for entry in entries:
            archive.writestr(*entry)
    return buffer.getvalue()


def prepare(api, archive):
    return api.post("/api/admin/skills/imports", json={"artifactId": stored(api, archive)})


def draft_of(api, text, *files):
    return answer(prepare(api, zipped(("SKILL.md", text), *files)), 201)["skill"]


def confirm(api, draft, **given):
    path = f"/api/admin/skills/imports/{draft['skillId']}/confirm"
    return api.post(path, json={"sha256": draft["sha256"]} | given)


def publish(api, text, *files):
    return answer(confirm(api, draft_of(api, text, *files)))
