"""The built-in operations of the document and speech services, in a project."""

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
