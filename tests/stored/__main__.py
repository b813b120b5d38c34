"""`python -m tests.stored` saves a database of this version, for later versions to open."""

import json
import shutil
import tempfile
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

from backstay.local.encoders import default_embedding
from tests.operations.tools import postgres_program
from tests.stored.layout import ARTIFACTS, DUMP, KEYS, NOTES, PROJECT, RELEASES, read
from tests.stored.stocking import stock
from tests.support.api import answer
from tests.support.mesh import Mesh
from tests.support.scripted_model import ScriptedModel


def save(folder, scratch):
    default_embedding()  # A mesh would start without it.
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    with (
        ScriptedModel() as model,
        Mesh(scratch, PROJECT, MODEL_URL=model.url, **KEYS) as mesh,
        mesh.admin.new_actor("member") as member,
        mesh.admin.new_actor("reviewer") as reviewer,
    ):
        paths, notes = stock(mesh, model, member, reviewer)
        days = f"since={yesterday}&until={yesterday + timedelta(days=3)}"
        paths += [f"/api/agent/usage?by=operation&{days}", "/api/agent/usage/attempts"]
        notes["tokens"] = {"member": member.token, "reviewer": reviewer.token}
        notes["answers"] = {path: read(member, path) for path in paths}
        notes["inbox"] = read(reviewer, "/api/agent/work-items")
        notes["actors"] = read(mesh.admin, "/api/admin/actors")
        notes["auditRecords"] = read(mesh.admin, "/api/admin/audit/export")["records"]
        notes["auditHead"] = answer(mesh.admin.get("/api/admin/audit/verify"))["head"]

        folder.mkdir()
        postgres_program(
            *("pg_dump", "--format=custom", "--file", folder / DUMP, mesh.info["databaseUrl"]),
            "--exclude-table-data=session_store.tool_hosts",  # It has this machine's name.
        )
        shutil.copytree(mesh.data_dir / "artifacts", folder / ARTIFACTS)
    (folder / NOTES).write_text(json.dumps(notes, ensure_ascii=False, indent=1) + "\n", "utf-8")


def main():
    pyproject = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    folder = RELEASES / pyproject["project"]["version"]
    with tempfile.TemporaryDirectory() as scratch:
        save(Path(scratch, "saved"), Path(scratch))
        if folder.exists():
            shutil.rmtree(folder)
        shutil.copytree(Path(scratch, "saved"), folder)
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main()
