"""Each page with data in it. The fixture `console` also looks for console errors, and runs axe."""

import json
import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.console.browsing import PHONE, check_accessibility
from tests.console.stock import MARKUP, PROJECT, ask, evaluated, lead_a_team, remember
from tests.support.api import Api, answer, refusal


@pytest.fixture(scope="module")
def mesh(new_mesh):
    with new_mesh(PROJECT, BACKSTAY_EMBEDDINGS="false") as mesh:
        yield mesh


@pytest.fixture
def owner(mesh):
    """The admin of a new tenant."""
    with mesh.admin.new_actor("admin", tenant=f"tenant-{uuid.uuid4().hex[:8]}") as api:
        yield api


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")


def choose_file(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").last.set_input_files(file)


def cells(page, words):
    return page.get_by_role("row").filter(has_text=words).first.get_by_role("cell")


def test_a_memory_is_added_found_inspected_and_deleted(console, member):
    kept = remember(member, MARKUP)
    page = console(member, "/memory")
    listed, dialog = page.locator("#content").get_by_role("listitem"), page.get_by_role("dialog")
    press(page, "Add a memory")
    dialog.get_by_label("Preference").fill("I drink green tea.")
    press(dialog, "Save")
    expect(listed).to_contain_text(["I drink green tea.", MARKUP])

    search(page, "coffee")
    expect(page.get_by_text("No memory matches")).to_be_visible()
    search(page, "tea")
    expect(listed.first).to_contain_text("I drink green tea.")
    press(listed.first, "Details")
    expect(dialog).to_contain_text("All your sessions")
    check_accessibility(page)
    page.keyboard.press("Escape")

    press(listed.first, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_text("No memory matches")).to_be_visible()
    assert [each["memoryId"] for each in answer(member.get("/api/agent/memories"))["memories"]] == [
        kept
    ]
    search(page, "")
    expect(listed).to_contain_text([MARKUP])


def test_a_document_is_uploaded_found_replaced_and_deleted(console, owner):
    page = console(owner, "/knowledge", expected=["409"])
    dialog = page.get_by_role("dialog")
    check_accessibility(page)
    page.get_by_role("link", name="desk.manuals").click()
    expect(page.get_by_text("Text, Markdown, HTML and PDF")).to_be_visible()
    choose_file(page, "returns.txt", f"Shoes go back within 30 days. {MARKUP}".encode())
    expect(cells(page, "returns.txt").nth(1)).to_have_text("Ready")
    check_accessibility(page)

    search(page, "shoes")
    expect(page.get_by_role("list", name="Passages")).to_contain_text(MARKUP)
    search(page, "")

    choose_file(page, "returns.txt", b"Shoes go back within 60 days.")
    expect(page.get_by_text(re.compile("^returns.txt: "))).to_be_visible()
    assert len(answer(owner.get("/api/artifacts"))["artifacts"]) == 1
    press(page, "Details")
    choose_file(page, "returns.txt", b"Shoes go back within 60 days.")
    expect(dialog).to_contain_text(re.compile(r"Version in search\s*2"))
    page.keyboard.press("Escape")

    press(page, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_text("No documents yet")).to_be_visible()


def test_usage_that_is_unknown_is_not_shown_as_zero(console, owner, model):
    limit = {"measure": "runs", "period": "month", "amount": "1000"}
    answer(owner.post("/api/admin/limits", json=limit))
    ask(owner, model, "desk.ask", usage={"prompt_tokens": 1000, "completion_tokens": 500})
    ask(owner, model, "desk.guess", usage=None)
    page = console(owner, "/usage")

    expect(cells(page, "desk.ask")).to_have_text(["desk.ask", "1", "1,000", "500", "0.006"])
    expect(cells(page, "desk.guess")).to_have_text(["desk.guess", "1", *["Unknown"] * 3])
    expect(page.locator(".bars .unknown")).to_have_count(1)
    page.get_by_text("Show as a table").click()
    day = page.get_by_role("table", name="Day").get_by_role("cell")
    expect(day).to_have_text([re.compile(r"\d{4}-"), "2", "≥ 1,000", "≥ 500", "≥ 0.006"])
    expect(page.get_by_role("list", name="Limits")).to_contain_text("2 / 1,000")

    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_role("link", name="desk.guess").click()
    expect(page.get_by_text("Unknown / Unknown", exact=True)).to_be_visible()


@pytest.mark.slow
def test_no_arm_is_best_for_having_run_fewer_cases(console, mesh, owner, model):
    reports = [evaluated(mesh, owner, model, "desk.ask", *["Yes"] * count) for count in (1, 2)]
    page = console(owner, f"/evaluations/{','.join(each.artifact_id for each in reports)}")
    expect(cells(page, "Cost")).to_have_text(["Cost", "0.00006", "0.00012"])


def test_a_stored_report_is_compared_with_one_from_a_file(console, mesh, owner, model):
    evaluated(mesh, owner, model, "desk.ask", "Yes", "Yes")
    written = evaluated(mesh, owner, model, "desk.guess", "Yes", "A private no", store=False)
    owner.upload(b"Some other artifact.")
    page = console(owner, "/evaluations")

    choose_file(page, "wrong.json", b'{"version": 1}')
    expect(page.get_by_text("This is not a report")).to_be_visible()
    assert b"A private no" in written.to_json()
    choose_file(page, "report.json", written.to_json())
    expect(cells(page, "desk.guess")).to_contain_text(["desk.guess", "Missed", "50%"])
    newest = answer(owner.get("/api/artifacts"))["artifacts"][0]["artifactId"]
    stored = owner.get(f"/api/artifacts/{newest}/content").json()
    assert stored == json.loads(written.without_text().to_json())
    check_accessibility(page)

    expect(page.get_by_role("checkbox")).to_have_count(2)
    for box in page.get_by_role("checkbox").all():
        box.check()
    press(page, "Compare")
    expect(page.get_by_text("These reports differ in their cases and operations.")).to_be_visible()
    expect(cells(page, "Passed")).to_have_text(["Passed", "100% (2/2)Best", "50% (1/2)"])
    expect(cells(page, "Cost")).to_have_text(["Cost", "0.00012", "Unknown"])
    press(page, "Differing")
    differing = page.get_by_role("table", name="Cases").get_by_role("cell")
    expect(differing).to_contain_text(["case-2", "Passed", "Not passed"])
    expect(differing).to_have_count(3)


def test_a_teams_run_shows_its_tasks_messages_and_notes(console, member):
    lead_a_team(member)
    page = console(member, "/teams")
    expect(page.get_by_role("list", name="Members")).to_contain_text("Looks up orders.")
    check_accessibility(page)
    page.get_by_role("link", name="desk.lead").click()
    for view, words in [("Notes", "on Monday"), ("Messages", MARKUP), ("Tasks", "on Friday")]:
        press(page, view)
        expect(page.get_by_role("list", name=view)).to_contain_text(words)


def test_engines_and_health(console, mesh):
    page = console(mesh.admin, "/engines")
    expect(cells(page, "mock").nth(1)).to_have_text("Available")
    check_accessibility(page)
    press(cells(page, "goose"), "Details")
    expect(page.get_by_role("dialog")).to_contain_text("chat_completions")
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Health").click()
    expect(
        page.get_by_role("list", name="Health").get_by_text("Serving", exact=True)
    ).to_have_count(4)
    expect(cells(page, "Agent server").nth(2)).to_have_text("Serving")
    expect(cells(page, "Tool host").nth(2)).to_have_text("Serving")
    expect(cells(page, "unpriced").first).to_contain_text("scripted")
    expect(page.get_by_role("link", name=re.compile("Documents|Dictation"))).to_have_count(0)


def test_the_audit_log_is_filtered_and_verified(console, mesh, member):
    assert refusal(member.get("/api/admin/actors")) == (403, "FORBIDDEN")
    page = console(mesh.admin, "/audit")
    dialog = page.get_by_role("dialog")
    page.get_by_label("Decision").select_option("refused")
    expect(page).to_have_url(re.compile("decision=refused"))
    page.get_by_label("Actor").fill(member.actor_id)
    page.keyboard.press("Enter")
    expect(page.get_by_role("row")).to_have_count(2)
    check_accessibility(page)
    press(cells(page, "ListActors"), "Details")
    expect(dialog).to_contain_text("FORBIDDEN")
    press(dialog, "Close")

    press(page, "Verify")
    press(dialog, "Verify")
    expect(dialog).to_contain_text("The log is intact.")
    head = dialog.locator("pre").inner_text()
    dialog.get_by_label("An earlier head").fill(re.sub(r":\d+:", ":999999:", head, count=1))
    press(dialog, "Verify")
    expect(dialog).to_contain_text("Faults found")
    expect(dialog).not_to_contain_text("intact")


def test_an_actor_is_given_a_new_role_and_a_token_that_is_shown_once(console, mesh, owner):
    page = console(owner, "/access?view=roles")
    dialog = page.get_by_role("dialog")
    press(page, "New role")
    dialog.get_by_label("Name").fill("auditor")
    dialog.get_by_label("Permissions").fill("system.audit.read\ndesk.ask")
    press(dialog, "Save")
    expect(cells(page, "auditor").nth(1)).to_contain_text("system.audit.read")
    check_accessibility(page)

    press(page, "Actors")
    press(page, "New actor")
    dialog.get_by_label("Id").fill("night-audit")
    dialog.get_by_label("auditor").check()
    press(dialog, "Create")
    with Api(mesh.url, dialog.locator("pre").inner_text(), "night-audit") as made:
        assert made.get("/api/admin/audit").status_code == 200
        press(dialog, "Close")
        page.get_by_role("link", name="night-audit").click()
        page.get_by_label("auditor").uncheck()
        press(page, "Save")
        expect(page.get_by_text("Saved.")).to_be_visible()
        assert answer(owner.get("/api/admin/actors/night-audit"))["roles"] == []
        assert made.token not in page.content() + page.evaluate("JSON.stringify(localStorage)")

        press(page, "Revoke")
        press(dialog, "Revoke")
        expect(page.get_by_text("This actor has no key.")).to_be_visible()
        assert refusal(made.get("/api/agent/authority")) == (401, "UNAUTHENTICATED")


def test_a_refusal_is_shown_in_chinese(console, member):
    page = console(member, "/audit", locale="zh-CN", expected=["403"])
    expect(page.get_by_role("alert")).to_contain_text(re.compile("权限。详情：.*system.audit.read"))
    expect(page.get_by_role("link", name="审计日志")).to_have_count(0)


@pytest.mark.slow
def test_every_page_fits_a_phone_in_the_dark_and_in_chinese(console, mesh, model):
    remember(mesh.admin, "x" * 500)
    ask(mesh.admin, model, "desk.ask")
    report = evaluated(mesh, mesh.admin, model, "desk.ask", "Yes", "No")
    page = console(mesh.admin, "/memory", viewport=PHONE, color_scheme="dark", locale="zh-CN")
    for path in [
        *("memory", "knowledge", "knowledge/desk.manuals", "usage", "engines", "health", "audit"),
        *("teams", f"teams/{lead_a_team(mesh.admin).id}", "access", "access/admin"),
        *("evaluations", f"evaluations/{report.artifact_id}"),
    ]:
        page.goto(path)
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        check_accessibility(page)
        widths = "[document.documentElement, content].map((e) => e.scrollWidth - e.clientWidth)"
        assert page.evaluate(widths) == [0, 0], path
