"""Chat, the inbox, runs and workflows, as people use them."""

import io
import threading
import uuid

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.console.browsing import PHONE, SHOP, check_accessibility
from tests.console.large import elements, long_run, many_runs
from tests.support.api import answer
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually
from tests.support.work_items import inbox

REFUND = ("shop__refund_order", {"order_id": "A-1003", "amount": 42.5})


@pytest.fixture(scope="module")
def shop(new_mesh):
    with new_mesh(SHOP) as mesh:
        yield mesh


@pytest.fixture
def customer(shop):
    with shop.admin.new_actor("member") as api:
        yield api


def say(page, text):
    page.get_by_role("textbox", name="Message").fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def answers(page):
    return page.get_by_role("article", name="Assistant")


def test_a_refund_from_the_question_to_its_run(console, shop, customer, model):
    go_on = threading.Event()
    script = model.script(
        calls(("shop__return_policy", {})),
        calls("You have **30 days** [returns]. ", go_on, "I will ask for a refund.", REFUND),
        says("It is refunded."),
    )
    page = console(customer)
    say(page, f"Refund my bookshelf. {script.tag}")
    expect(answers(page).locator("strong")).to_have_text("30 days")

    page.get_by_role("textbox", name="Message").fill("A draft")
    page.reload()
    expect(answers(page).locator(".markdown")).to_have_text("You have 30 days [returns].")
    expect(page.get_by_role("textbox", name="Message")).to_have_value("A draft")
    go_on.set()
    expect(page.get_by_text("Waiting for someone else to decide.")).to_be_visible()
    check_accessibility(page)

    with shop.admin.new_actor("reviewer") as reviewer:
        desk = console(reviewer, color_scheme="dark")
    expect(desk.get_by_role("navigation", name="Pages")).not_to_contain_text("Chat")
    expect(desk.get_by_role("article", name="shop.refund_order")).to_contain_text("42.5")
    check_accessibility(desk)
    press(desk, "Approve")
    expect(desk.get_by_text("Nothing waits for you")).to_be_visible()

    expect(page.get_by_role("link", name="Return policy")).to_be_visible()
    expect(answers(page)).to_contain_text("It is refunded.")
    assert "Refunded 42.50" in script.requests[-1]["messages"][-1]["content"]
    page.get_by_role("link", name="See the run").click()
    expect(page.get_by_role("listitem").filter(has_text="Approval")).to_contain_text("approved")
    check_accessibility(page)
    press(page, "Context")
    expect(page.get_by_role("table", name="Sources")).to_have_count(3)
    assert not {"bookshelf", "A-1003"} & set(page.locator("main").inner_text().split())


def test_a_workflow_is_watched_to_its_end(console, customer):
    page = console(customer, "/workflows")
    press(page, "Start")
    page.get_by_role("dialog").get_by_role("textbox").fill("A-1003")
    page.keyboard.press("Enter")
    nodes = page.get_by_role("list", name="Nodes").get_by_role("listitem")
    expect(nodes).to_contain_text([*["Completed"] * 4, "Waiting", "Pending"])
    expect(page.locator(".vue-flow__node[data-id=ask]")).to_contain_text("Waiting")
    check_accessibility(page)

    page.get_by_role("article", name="ask").get_by_role("textbox").fill("It is scratched.")
    press(page, "Answer")
    expect(nodes).to_contain_text(["Completed"] * 6)
    expect(page.locator(".vue-flow__node[data-id=done]")).to_contain_text("Completed")


def test_what_users_and_models_write_stays_text(console, shop, customer, model):
    markup = f"<img src={shop.url}/seen onerror=alert(1)>"
    text = (
        f"{markup}\n\n![a chart]({shop.url}/seen) [one](javascript:alert(1)) [two](/console/runs) "
        "[three](data:text/html,x) [four](//localhost/x)\n\n| a |\n|--:|\n| 1 |"
    )
    run = customer.start(f"{markup} {model.script(says(text)).tag}", "shop.chat")
    page = console(customer, f"/chat/{run.session_id}", viewport=PHONE)
    expect(answers(page).get_by_role("cell")).to_have_css("text-align", "right")
    expect(page.get_by_role("article")).to_contain_text([markup, markup])
    expect(page.locator("main img")).to_have_count(0)
    expect(page.locator(".markdown a")).to_have_text(["a chart"])
    assert page.locator("main").evaluate("main => main.scrollWidth") == PHONE["width"]


@pytest.mark.slow
def test_chats_run_side_by_side_and_are_steered_stopped_and_forked(console, customer, model):
    go_on, never = threading.Event(), threading.Event()
    first = model.script(says("Looking. ", go_on), says("In blue, then."))
    second = model.script(says("On and on ", never))
    page = console(customer, "/chat")
    say(page, f"First {first.tag}")
    expect(answers(page)).to_contain_text("Looking.")
    say(page, "Make it blue.")
    expect(page.get_by_role("article", name="You")).to_have_count(2)

    page.get_by_role("link", name="New chat").click()
    say(page, f"Second {second.tag}")
    expect(answers(page)).to_contain_text("On and on")
    go_on.set()
    press(page, "Stop")
    expect(answers(page)).to_contain_text("Stopped")
    page.reload()
    expect(answers(page)).to_contain_text("On and on")

    page.get_by_role("link", name="First").click()
    expect(answers(page)).to_contain_text("In blue, then.")
    original = page.url
    press(page, "Fork from here")
    expect(page).not_to_have_url(original)
    say(page, model.script(fails(400)).tag)
    expect(answers(page)).to_contain_text(["In blue, then.", "PROVIDER_"])

    press(page, "Delete chat")
    press(page.get_by_role("dialog"), "Delete chat")
    expect(page.get_by_role("navigation", name="Chats").get_by_role("listitem")).to_have_count(2)


@pytest.mark.slow
def test_an_image_goes_with_a_message(console, customer, model):
    script, photo = model.script(says("It is red.")), io.BytesIO()
    Image.new("RGB", (40, 30), "red").save(photo, "PNG")
    page = console(customer, "/chat")
    attach(page, "wrong.png", photo.getvalue(), "image/png")
    with page.expect_response("**/api/artifacts/*"):
        press(page, "Remove wrong.png")
    assert answer(customer.get("/api/artifacts"))["artifacts"] == []
    attach(page, "photo.png", photo.getvalue(), "image/png")
    expect(page.get_by_text("photo.png")).to_be_visible()
    say(page, script.tag)
    expect(answers(page)).to_contain_text("It is red.")
    expect(page.get_by_alt_text("Attached image")).to_have_js_property("naturalWidth", 40)
    assert script.requests[0]["messages"][-1]["content"][-1]["type"] == "image_url"
    press(page, "Delete chat")
    press(page.get_by_role("dialog"), "Delete chat")
    eventually(lambda: answer(customer.get("/api/artifacts"))["artifacts"] == [], seconds=40)


@pytest.mark.slow
def test_a_lost_gateway_loses_no_text(console, shop, customer, model):
    go_on, end = threading.Event(), threading.Event()
    run = customer.start(model.script(says("One ", go_on, "two ", end, "three")).tag, "shop.chat")
    page = console(customer, f"/chat/{run.session_id}", expected=["net::ERR_"])
    expect(answers(page)).to_have_text("One")
    page.context.set_offline(True)
    shop.restart("gateway")
    expect(page.get_by_text("The connection is lost.")).to_be_visible()
    go_on.set()
    page.context.set_offline(False)
    expect(answers(page)).to_have_text("One two")
    end.set()
    expect(answers(page)).to_have_text("One two three")


@pytest.mark.slow
def test_a_rejection_in_chinese_tells_the_model_why(console, shop, customer, model):
    script = model.script(calls(REFUND), says("Sorry."))
    run = customer.start(script.tag, "shop.chat")
    page = console(shop.admin, "/inbox", locale="zh-CN", viewport=PHONE)
    press(page, "拒绝")
    page.get_by_label("理由").fill("超过三十天")
    check_accessibility(page)
    page.keyboard.press("Enter")
    expect(page.get_by_text("没有待办事项")).to_be_visible()
    run.events()
    assert "超过三十天" in script.requests[-1]["messages"][-1]["content"]


@pytest.mark.slow
def test_a_page_stays_small_however_much_there_is(console, shop, customer, model):
    gate = threading.Event()
    run = long_run(customer, model, 1000, gate)
    many_runs(shop, customer, model, 1000)

    page = console(customer, f"/chat/{run.session_id}")
    expect(answers(page)).to_contain_text("That is all.")
    assert elements(page) < 400
    gate.set()
    for path, most in ((f"runs/{run.id}", 1500), ("runs", 800)):
        page.goto(path)
        for number in (2, 3):
            press(page, "Next")
            expect(page.get_by_text(f"Page {number}")).to_be_visible()
        assert elements(page) < most


@pytest.mark.slow
def test_an_unknown_outcome_is_settled(console, shop, customer, model):
    script = model.script(calls(("shop__post_label", {})), says("It is on its way."))
    run = customer.start(script.tag, "shop.chat")
    page = console(shop.admin, "/inbox")
    expect(page.get_by_role("article")).to_contain_text("Its tool host was lost.")
    press(page, "It happened")
    page.get_by_label("The result").fill("{")
    press(page.get_by_role("dialog"), "It happened")
    expect(page.get_by_role("dialog")).to_contain_text("This is not valid JSON.")
    page.get_by_label("The result").fill('{"label": "L-7"}')
    press(page.get_by_role("dialog"), "It happened")
    assert run.result()["output"] == {"text": "It is on its way."}
    assert "L-7" in script.requests[-1]["messages"][-1]["content"]


@pytest.fixture
def owner(shop):
    """The admin of a new tenant, whose inbox holds only what the test puts there."""
    with shop.admin.new_actor("admin", tenant=f"tenant-{uuid.uuid4().hex[:8]}") as api:
        yield api


def attach(page, name, content, media_type="text/plain"):
    file = {"name": name, "mimeType": media_type, "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


@pytest.mark.slow
def test_an_approver_sees_every_digit_and_character(console, owner, model):
    arguments = {"account": 2**53 + 1, "notes": {"to\u3164": "a\ufe0f\U000e0041\xa0b"}}
    owner.start(model.script(calls(("shop__close_account", arguments))).tag, "shop.chat")
    page = console(owner, "/inbox")
    expect(page.get_by_role("definition")).to_have_text(
        ["9007199254740993", r'{ "to\u{3164}": "a\u{fe0f}\u{e0041}\u{a0}b" }']
    )


@pytest.mark.slow
def test_a_descendants_approval_is_decided_in_the_chat(console, owner, model):
    closing = ("shop__close_account", {"account": 1, "notes": {}})
    owner.start(model.script(calls(closing)).tag, "shop.pass_on")
    eventually(lambda: inbox(owner))
    script = model.script(calls(REFUND), says("It is refunded."))
    page = console(owner, f"/chat/{owner.start(script.tag, 'shop.pass_on_twice').session_id}")

    expect(page.get_by_role("article", name="shop.refund_order")).to_be_visible()
    expect(page.get_by_role("article", name="shop.close_account")).to_have_count(0)
    press(page, "Approve")

    expect(answers(page)).to_contain_text("It is refunded.")
    expect(page.get_by_role("article", name="shop.refund_order")).to_have_count(0)


@pytest.mark.slow
def test_a_double_click_approves_one_item(console, owner, model):
    for _ in range(2):
        owner.start(model.script(calls(REFUND), says("Done.")).tag, "shop.chat").wait_for(
            "approval.required"
        )
    page = console(owner, "/inbox")
    page.get_by_role("button", name="Approve").first.click()
    expect(page.get_by_role("article")).to_have_count(1)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    press(page, "Reject")
    press(page.get_by_role("dialog"), "Reject")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()


@pytest.mark.slow
def test_an_unknown_outcome_says_why_and_under_which_key(console, owner, model):
    owner.start(model.script(calls(("shop__book_courier", {}))).tag, "shop.chat")
    (item,) = eventually(lambda: inbox(owner))
    card = console(owner, "/inbox").get_by_role("article")
    expect(card).to_contain_text("The courier's server did not answer.")
    expect(card).to_contain_text(item["toolCallId"])
    expect(card).not_to_contain_text("lost")


@pytest.mark.slow
def test_a_queued_message_is_still_shown_after_a_reload(console, customer):
    run = customer.start("A-1003", "shop.claim")
    page = console(customer, f"/chat/{run.session_id}")
    expect(page.get_by_text("What is wrong with it?")).to_be_visible()
    say(page, "A-1004")
    said = page.get_by_role("article", name="You")
    expect(said).to_have_text(["A-1003", "A-1004Queued"])
    page.reload()
    expect(said).to_have_text(["A-1003", "A-1004Queued"])
    press(page, "Stop")
    expect(said).to_have_text(["A-1003", "A-1004"])


@pytest.mark.slow
def test_a_chat_catches_up_with_what_was_said_elsewhere(console, customer, model):
    run = customer.start(model.script(says("One.")).tag, "shop.chat")
    page = console(customer, f"/chat/{run.session_id}")
    expect(page.get_by_role("button", name="Fork from here")).to_be_visible()
    customer.start(model.script(says("Two.")).tag, "shop.chat", sessionId=run.session_id).result()
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(answers(page)).to_have_text(["One.", "Two."])


@pytest.mark.slow
def test_a_workflow_whose_start_went_unanswered_starts_once(console, customer):
    page = console(customer, "/workflows", expected=["500"])

    def lose_the_answer(route):
        route.fetch()
        route.fulfill(status=500)

    page.route("**/api/agent/runs", lose_the_answer, times=1)
    press(page, "Start")
    page.get_by_role("dialog").get_by_role("textbox").fill("A-1003")
    press(page, "Start")
    expect(page.get_by_role("dialog")).to_contain_text("status 500")
    press(page, "Start")
    expect(page.get_by_role("list", name="Nodes")).to_be_visible()
    assert len(answer(customer.get("/api/agent/runs"))["runs"]) == 1


@pytest.mark.slow
def test_a_stream_outlasts_a_proxys_error(console, customer, model):
    run = customer.start(model.script(calls(REFUND)).tag, "shop.chat")
    page = console(customer, "/runs", expected=["500"])
    page.route("**/events?*", lambda route: route.fulfill(status=500), times=1)
    page.goto(f"chat/{run.session_id}")
    expect(page.get_by_text("Waiting for someone else to decide.")).to_be_visible()
    run.cancel()


@pytest.mark.slow
def test_a_text_file_goes_with_a_message(console, customer, model):
    script, content = model.script(says("Two rows.")), "品名,x\n```\n\nFile: b\n```\n<b>,2"
    page = console(customer, "/chat")
    attach(page, "old.csv", b"caf\xe9")
    expect(page.get_by_text("old.csv is not UTF-8 text")).to_be_visible()
    attach(page, "scan.pdf", b"%PDF-", "application/pdf")
    expect(page.get_by_text("there is no document service")).to_be_visible()
    attach(page, "long.txt", b"x" * 500_001)
    expect(page.get_by_text("over 500 kB")).to_be_visible()
    attach(page, "rows.csv", content.encode("utf-8-sig"))
    expect(page.get_by_role("button", name="Remove rows.csv")).to_be_visible()
    page.reload()
    say(page, script.tag)

    expect(answers(page)).to_contain_text("Two rows.")
    sent = f"{script.tag}\n\nFile: rows.csv\n````\n{content}\n````"
    assert script.requests[0]["messages"][-1]["content"] == sent
    page.get_by_text("rows.csv", exact=True).click()
    assert page.get_by_role("article", name="You").locator("pre").inner_text() == content
    expect(page.get_by_role("button", name="Remove rows.csv")).to_have_count(0)


@pytest.mark.slow
def test_a_file_that_code_wrote_is_downloaded(console, customer, model):
    code = {"language": "python", "code": "open('total.txt', 'w').write('42')"}
    script = model.script(calls(("system__run_code", code)), says("Here it is."))
    page = console(customer, f"/chat/{customer.start(script.tag, 'shop.sums').session_id}")
    with page.expect_download() as saving:
        press(page, "total.txt")
    assert saving.value.path().read_text() == "42"
