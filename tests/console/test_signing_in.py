import pytest
from playwright.sync_api import expect

from tests.console.browsing import check_accessibility, link_for, signed_in, watched_page
from tests.console.stock import remember
from tests.support.api import Api, refusal


def test_a_link_signs_in_once_and_signing_out_ends_it(browser, mesh, member):
    link = link_for(member, "/runs")
    with watched_page(browser, expected=["401"]) as page:
        page.goto(link)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        assert page.url == f"{mesh.url}/console/runs"
        assert page.evaluate("document.cookie") == ""
        (cookie,) = page.context.cookies()
        half = page.evaluate("localStorage['backstay.sign-in']")
        check_accessibility(page)

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.context.cookies() == []
        with Api(mesh.url, half, "") as thief:
            thief.cookies[cookie["name"]] = cookie["value"]
            assert refusal(thief.get("/api/agent/authority")) == (401, "UNAUTHENTICATED")

        page.goto(link)
        expect(page.get_by_text("This link has been used")).to_be_visible()
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("This token is not valid.")).to_be_visible()
        check_accessibility(page)
        page.get_by_label("Token").fill(member.token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("No runs yet")).to_be_visible()
        assert member.token not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


@pytest.mark.slow
def test_a_link_replaces_a_sign_in_only_if_the_user_agrees(browser, mesh, member):
    with signed_in(browser, member) as page, mesh.admin.new_actor("member") as other:
        page.once("dialog", lambda dialog: dialog.dismiss())
        with page.expect_event("dialog"):
            page.goto(link := link_for(other, "/runs"))
        expect(page.get_by_text(member.actor_id).first).to_be_attached()

        page.once("dialog", lambda dialog: dialog.accept())
        with page.expect_response("**/console/cookie"):
            page.goto(link)
        expect(page.locator("#content")).to_be_visible()
        expect(page.get_by_text(member.actor_id)).to_have_count(0)


@pytest.mark.slow
def test_the_next_actor_sees_nothing_that_the_last_left_open(browser, mesh, member):
    remember(member, "A private habit.")
    with (
        signed_in(browser, member, "/memory", expected=["401"]) as page,
        mesh.admin.new_actor("member") as other,
    ):
        page.get_by_role("button", name="Delete").click()
        expect(page.get_by_role("dialog")).to_contain_text("A private habit.")
        with page.expect_popup() as opening:
            page.evaluate("void open('memory')")
        second = opening.value
        second.get_by_role("button", name="Sign out").click()
        second.get_by_label("Token").fill(other.token)
        second.keyboard.press("Enter")

        expect(page.get_by_text(other.actor_id).first).to_be_attached()
        expect(page.get_by_text("A private habit.")).to_have_count(0)
