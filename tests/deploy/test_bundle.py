import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import venv

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packaging.utils import canonicalize_name

from tests.deploy.workloads import ROOT, output_of

# No index, link or cache that the machine's pip is configured with.
OFFLINE = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1"}
INSTALL = ["install", "--no-index", "--find-links", "wheels", "-r", "requirements.txt"]
EXTRAS = "documents", "speech-voices"
EXTRAS_ARE_THERE = "import ctranslate2, piper, rapidocr"
pytestmark = pytest.mark.slow


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def install(bundle, environment):
    venv.create(environment, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", environment]
    return run(*pip, *INSTALL, "--no-compile", cwd=bundle, env=OFFLINE)


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """Moved after it is made, as it would be."""
    made = tmp_path_factory.mktemp("bundle") / "made"
    output_of(run(sys.executable, ROOT / "scripts" / "bundle", made, *EXTRAS))
    return made.rename(made.with_name("carried"))


def test_it_installs_offline_and_checks_a_new_project(bundle, tmp_path):
    output_of(install(bundle, tmp_path / "venv"))
    backstay = tmp_path / "venv" / "bin" / "backstay"

    output_of(run(backstay, "init", "shop", cwd=tmp_path, env={}))

    assert "is sound" in output_of(run(backstay, "check", "shop", cwd=tmp_path, env={}))
    assert list(tmp_path.glob("venv/lib/*/site-packages/gateway/console/static/index.html"))
    output_of(run(backstay.with_name("python"), "-c", EXTRAS_ARE_THERE, cwd=tmp_path, env={}))
    model = {"BACKSTAY_EMBEDDING_DIR": str(bundle / "embedding")}
    assert "It embeds with" in output_of(run(backstay, "doctor", cwd=tmp_path, env=model))


def test_a_changed_wheel_is_refused(bundle, tmp_path):
    changed = shutil.copytree(bundle, tmp_path / "changed")
    with next(changed.glob("wheels/backstay-*")).open("ab") as wheel:
        wheel.write(b"\0")

    assert "DO NOT MATCH THE HASHES" in install(changed, tmp_path / "venv").stderr


def test_the_sbom_lists_each_wheel_at_its_pinned_version(bundle):
    text = (bundle / "sbom.cdx.json").read_text()
    sbom = json.loads(text)
    components = [sbom["metadata"]["component"], *sbom["components"]]
    pins = (line.split("==") for line in (ROOT / "constraints.txt").read_text().split())

    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    assert sorted(each["hashes"][0]["content"] for each in components) == sorted(
        map(sha256, bundle.glob("wheels/*"))
    )
    assert {(canonicalize_name(each["name"]), each["version"]) for each in sbom["components"]} <= {
        (canonicalize_name(name), version) for name, version in pins
    }


def test_the_checksums_cover_every_file(bundle):
    sums = bundle / "SHA256SUMS"
    listed = {bundle / line[66:]: line[:64] for line in sums.read_text().splitlines()}

    assert listed == {
        file: sha256(file) for file in bundle.rglob("*") if file.is_file() and file != sums
    }


def test_it_records_no_download_address_and_no_path(bundle):
    text = "".join(file.read_text() for file in bundle.iterdir() if file.is_file())

    assert set(re.findall(r"\w+://[^/]*", text)) == {"http://cyclonedx.org"}  # The SBOM's schema.
    assert str(ROOT) not in text


def test_it_overwrites_nothing(tmp_path):
    finished = run(sys.executable, ROOT / "scripts" / "bundle", tmp_path)

    assert finished.returncode == 1
    assert f"{tmp_path} exists" in finished.stderr
