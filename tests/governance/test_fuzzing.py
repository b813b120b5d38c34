"""Schemathesis over the whole OpenAPI document."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.gateway.operations import OPERATIONS, OPTIONAL
from tests.governance.victim import Victim

VALID = {
    "operationKey": ["own.inspect"],
    "Idempotency-Key": ["a-key"],
    "query": ["tea"],
    "knowledgeBase": ["shelf.locked"],
    "amount": ["1000"],
    "limit": [1],
    "Source.kind": ["own.note"],
}
SHORT = ("--phases=fuzzing", "--max-examples=5")
LONG = ("--phases=coverage,fuzzing", "--max-examples=60")
# These go last, or the others would find nothing left to work on.
DESTRUCTIVE = "Archive|Cancel|Close|Delete|Erase|Forget|Revoke|Update"


def fuzz(api, known, effort, home):
    """Each call's operation and status, and whether it carried the token."""
    home.mkdir()
    for choice in ("exclude", "include"):
        options = (*effort, f"--{choice}-operation-id-regex={DESTRUCTIVE}")
        run_schemathesis(api, known, options, home)
    return [json.loads(line) for line in (home / "calls.jsonl").read_text().splitlines()]


def run_schemathesis(api, known, options, home):
    authorization = api.headers["Authorization"]
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", *options),
            *(str(api.base_url.join("/openapi.json")), f"--header=Authorization: {authorization}"),
            *("--checks=not_a_server_error", "--seed=1", "--generation-database=none"),
            *("--generation-with-security-parameters=false", "--suppress-health-check=all"),
            *(f"--exclude-path={each.path}" for each in OPTIONAL),
            *("--max-redirects=0", "--request-timeout=30", "--no-shrink", "--no-color"),
        ],
        cwd=home,
        env={
            "HOME": str(home),
            "SCHEMATHESIS_HOOKS": "tests.governance.fuzzing_hooks",
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "KNOWN_VALUES": json.dumps(known),
            "AUTHORIZATION": authorization,
            "CALLER": api.actor_id,
        },
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def assert_thorough(calls):
    refused = {name for name, status, sent_token in calls if status == 401 and sent_token}
    assert refused <= {"DownloadArtifact"}  # Whose `link` takes the token's place.
    tried = {name for name, _, sent_token in calls if sent_token}
    assert tried == {each.described["operationId"] for each in OPERATIONS}
    succeeded = {name for name, status, _ in calls if status < 300}
    assert len(succeeded) > len(tried) / 2, tried - succeeded


@pytest.mark.parametrize(
    "effort",
    [
        pytest.param(SHORT, id="short"),
        pytest.param(LONG, id="long", marks=[pytest.mark.slow, pytest.mark.timeout(1200)]),
    ],
)
def test_no_request_gets_a_5xx(new_mesh, own_model, project, tmp_path, effort):
    with new_mesh(project, MODEL_URL=own_model.url) as mesh:
        for tenant in ("acme", "default"):  # The operator goes last, and may break what it likes.
            with closing(Victim(mesh, own_model, tenant)) as victim:
                with mesh.admin.new_actor(tenant=tenant) as spare:  # The owner is needed later.
                    known = victim.ids | VALID | {"EraseActor.id": [spare.actor_id]}
                calls = fuzz(victim.admin, known, effort, tmp_path / tenant)

                assert victim.admin.get("/api/admin/actors").is_success
                assert victim.admin.get(f"/api/admin/actors/{victim.owner.actor_id}").is_success
            assert_thorough(calls)
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []
