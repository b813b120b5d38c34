"""The built-in operations of the document and speech services, in a project."""

from backstay.local.services import EXTRAS, environment_for
from backstay.shared.project import provider_key_variables
from tests.project.conftest import CONFIG

OCR = "document.ocr.fast"


def adjusting(key, fields):
    return f"{CONFIG}documents:\n  operations:\n    {key}: {fields}\n"


def test_a_section_adjusts_an_operation(project):
    usual = project.release().operations[OCR]
    adjusted = project.config(adjusting(OCR, "{permission: scan, timeout_seconds: 5}")).release()

    assert (usual.runtime, usual.permission) == ("document", OCR)
    assert (adjusted.operations[OCR].permission, adjusted.operations[OCR].input) == (
        "scan",
        usual.input,
    )


def test_a_mistake_in_a_section_has_its_place(project):
    unknown = project.config(adjusting("document.ocr.fest", "{}")).problem()
    fixed = project.config(adjusting(OCR, "{route: fast}")).problem()

    assert unknown.startswith("backstay.yaml:11: There is no operation `document.ocr.fest`.")
    assert fixed.startswith("backstay.yaml:11: There is no field `route`.")


def test_a_module_keeps_a_key_that_is_also_built_in(project):
    own = "module: speech\noperations:\n  synthesize: {route: fast}\n"

    release = project.write("modules/speech.yaml", own).release()

    assert release.operations["speech.synthesize"].runtime == "agent"


def test_an_optional_service_gets_the_keys_of_models_and_no_other_secret(project):
    project.config("""
        deployments:
          main: {endpoint: "http://127.0.0.1:8000/v1", model: small, api_key: "${MODEL_KEY}"}
        webhooks:
          desk: {endpoint: "http://127.0.0.1:8001", secret: "${HOOK_SECRET}"}
    """)
    keys = [provider_key_variables(project.path, of_models=each) for each in (False, True)]
    everything = dict.fromkeys(["MODEL_KEY", "HOOK_SECRET", "DATABASE_URL"], "secret")

    for service in EXTRAS:
        assert environment_for(service, everything, *keys) == {"MODEL_KEY": "secret"}
