"""What people do with answers and threads on the page. In real Chromium."""

import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from playwright.async_api import expect

from unfray import create_roleplay
from unfray.messages import user
from unfray.server import create_app
from unfray.testing import call

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning"),  # LangServe's own
]


def said(store, thread_id):
    return [message.text for message in store.messages(thread_id)]


async def test_an_answer_and_its_code_are_copied_and_show_model_time_and_user(site, visit):
    answer = "Use **this**:\n\n```py\nprint('长*宽')\n```"
    options = {"permissions": ["clipboard-read", "clipboard-write"], "extra_http_headers": {"X-User": "mei"}}
    page = await visit(site([answer], user_header="X-User"), **options)
    await page.say("How?")
    for place, wanted in ((".ai .actions", answer), (".code", "print('长*宽')")):
        await page.button("Copy", page.locator(place)).click()
        assert (await page.evaluate("navigator.clipboard.readText()")).rstrip("\n") == wanted
    await expect(page.locator("#model, .ai .model")).to_have_text(["fake", "fake"])
    await expect(page.locator("#log time")).to_have_text([re.compile(r"\d:\d\d\s[AP]M$")] * 2)
    await expect(page.locator("#user")).to_have_text("Signed in as mei")


async def test_the_last_turn_is_asked_again_in_place_and_an_earlier_one_in_a_fork(agent_site, visit, store):
    store.create({"t": ["Tea?", ("assistant", "Green.")]})
    page = await visit(agent_site(["Hot.", "Warm.", "Three minutes.", "Black coffee."]), "#thread/t")
    await page.locator("#picker").set_input_files([{"name": "a.txt", "mimeType": "", "buffer": b"Sencha"}])
    await page.say("How hot?")
    await page.button("Regenerate").click()
    await expect(page.locator(".ai .prose")).to_have_text(["Green.", "Warm."])
    await page.idle()
    await page.reload()
    await expect(page.locator(".replaced")).to_contain_text("Hot.")
    assert agent_site.provider.requests[0]["messages"] == agent_site.provider.requests[1]["messages"]

    await page.button("Edit").last.click()
    await page.get_by_role("textbox", name="Edit").fill("How long?")
    await page.route("**/retry", lambda route: route.abort(), times=1)
    await page.keyboard.press("Control+Enter")
    await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    await expect(page.get_by_role("textbox", name="Edit")).to_have_value("How long?")
    await page.button("Send", page.locator(".editor")).click()
    await expect(page.locator(".message .text")).to_have_text(["Tea?", "Green.", "How long?", "Three minutes."])
    assert "Sencha" in str(agent_site.provider.requests[-1]) and "How hot" not in str(agent_site.provider.requests[-1])

    await page.idle()
    await page.button("Edit").first.click()
    await page.get_by_role("textbox", name="Edit").fill("Coffee?")
    await page.keyboard.press("Control+Enter")
    await expect(page.locator(".message .text")).to_have_text(["Coffee?", "Black coffee."])
    await page.get_by_role("link", name="Open the original").click()
    await expect(page.locator(".ai .prose")).to_have_text(["Green.", "Three minutes."])


async def test_the_list_has_titles_and_dates_and_renames_and_deletes(agent_site, visit, store):
    now = datetime.now(UTC).replace(hour=12)
    questions = {
        0: ["Hi", ("assistant", "Hello"), "## Why is the sky blue?"],
        1: ["红烧肉怎么做"],
        5: ["Old"],
        400: ["Older"],
    }
    store.create({str(days): messages for days, messages in questions.items()})
    with store._db.transaction(write=True) as sql:
        for days in questions:
            then = (now - timedelta(days)).timestamp()
            sql("UPDATE unfray_threads SET updated = ? WHERE name = ?", then, str(days).encode())
    page = await visit(agent_site([]), "#thread/5", timezone_id="UTC")
    await page.clock.set_fixed_time(now)
    month = f"{now - timedelta(400):%B %Y}"
    await expect(page.locator(".group, .thread span")).to_have_text(
        ["Today", "Why is the sky blue?", "Yesterday", "红烧肉怎么做", "Previous 7 days", "Old", month, "Older"]
    )
    await page.locator('.thread[href$="/5"]').hover()
    await page.button("Rename: Old").click()
    await page.keyboard.insert_text("<b>旧的</b>")
    await page.keyboard.press("Enter")
    await expect(page.locator("#title")).to_have_text("<b>旧的</b>")
    for answer, left in (("Cancel", 4), ("Delete", 3)):
        await page.locator('.thread[href$="/400"]').hover()
        await page.button("Delete: Older").click()
        await page.button(answer, page.get_by_role("dialog")).click()
        await expect(page.get_by_role("dialog")).to_have_count(0)
        await expect(page.locator(".thread")).to_have_count(left)
    assert {info.title for info in store.threads()} == {"Why is the sky blue?", "红烧肉怎么做", "<b>旧的</b>"}


async def test_a_thread_of_5000_messages_is_read_in_stretches(agent_site, visit, store):
    lines = [("assistant" if at % 2 else "user", f"Line {at}") for at in range(5000)]
    store.create({"长 #1": lines})
    page = await visit(agent_site([]))
    await page.locator(".thread").click()
    await expect(page.get_by_text("Line 4999", exact=True)).to_be_in_viewport()
    await expect(page.locator(".message")).to_have_count(50)
    for first in range(4950, 4700, -50):
        await page.locator("#scroller").evaluate("node => node.scrollTo(0, 0)")
        await expect(page.locator(".message").first).to_have_attribute("data-position", str(first - 50))
        await expect(page.get_by_text(f"Line {first}", exact=True)).to_be_in_viewport()
    await expect(page.locator(".message")).to_have_count(200)
    await page.button("Jump to the end").click()
    await expect(page.get_by_text("Line 4999", exact=True)).to_be_in_viewport()
    await expect(page.button("Jump to the end")).to_be_hidden()

    await page.locator("#search").fill("Line 1234")
    await page.locator(".hit", has_text="1234").click()
    await expect(page.locator(".found .text")).to_have_text("Line 1234")
    await expect(page.locator(".found")).to_be_in_viewport()
    await page.locator("#scroller").evaluate("node => node.scrollTo(0, node.scrollHeight)")
    await expect(page.locator(".message").last).to_have_attribute("data-position", "1333")
    await expect(page.get_by_text("Line 1283", exact=True)).to_be_in_viewport()


async def test_an_answer_goes_on_through_a_reload_and_is_followed_in_other_tabs(site, visit, held, store):
    store.create({"t": ["Hello", ("assistant", "Hi.")]})
    first, second = held("One two", " three."), held("Four", " five.")
    url = site([first, call("pay", to="Ann"), second])
    page = await visit(url, "#thread/t")
    other = await visit(url, "#thread/t", beside=page)
    await expect(other.locator(".prose")).to_have_text("Hi.")
    await page.say("Count", wait=False)
    await expect(other.locator(".message .text")).to_have_text(["Hello", "Hi.", "Count", "One two"])
    await page.reload()
    await expect(page.locator(".message .text")).to_have_text(["Hello", "Hi.", "Count", "One two"])
    first.release()
    for tab in (page, other):
        await tab.idle()
        await expect(tab.locator(".prose")).to_have_text(["Hi.", "One two three."])

    async with httpx.AsyncClient(timeout=60) as client:
        await client.post(f"{url}/threads/t/runs", json={"input": "Pay, says another program"})
    await other.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    await other.button("Approve").click()
    await expect(page.locator(".prose").last).to_have_text("Four")
    await page.button("Stop").click()
    await expect(other.locator(".ai").last).to_contain_text("Stopped before its end")
    assert said(store, "t")[-1] == "Four"


async def test_a_lost_connection_is_told_and_no_word_is_lost_or_repeated(agent_site, visit, held):
    page = await visit(agent_site([answer := held("One two", " three.")]))
    await page.say("Count", wait=False)
    await expect(page.locator(".prose")).to_have_text("One two")
    await page.route("**/events*", lambda route: route.abort())
    await page.evaluate("stop()")
    await expect(page.locator(".working")).to_contain_text("Reconnecting")
    await expect(page.locator(".prose")).to_have_text("One two")
    answer.release()
    await page.unroute("**/events*")
    await page.idle()
    await expect(page.locator(".prose")).to_have_text("One two three.")


async def test_search_hits_have_thread_and_date_and_are_paged_with_real_matches_first(agent_site, visit, store):
    garden = user("周末我们打算在后院收拾一下花园，再买些工具", metadata={"timestamp": "2023-04-05T12:00:00+00:00"})
    store.create({"garden": ["周末计划", garden], "peanuts": ["花生", *(f"花生 {at} 号" for at in range(24))]})
    store.create({"tools": ["工具", *(f"第 {at} 行" for at in range(30))]})
    page = await visit(agent_site([]), timezone_id="UTC")
    await page.locator("#search").fill("花园 工具")
    await expect(page.locator(".hit b")).to_have_text(["周末计划", "工具"])
    await page.locator("#search").fill("花园")
    await expect(page.locator(".hit .where")).to_have_text(["周末计划Apr 5, 2023"])
    await expect(page.locator(".hit mark")).to_have_text("花园")
    await page.locator("#search").fill("花生")
    await expect(page.locator(".hit")).to_have_count(20)
    await page.button("Show more").click()
    await expect(page.locator(".hit")).to_have_count(25)
    await expect(page.button("Show more")).to_have_count(0)
    await page.locator("#search").fill("花朵")
    await expect(page.locator("#threads li").first).to_contain_text("No message has these words")


async def test_a_play_that_was_stopped_or_capped_says_so_and_goes_on(host, store, serve, visit, held):
    script = ["Instruction: Boil water.", held("Solution: It"), "Solution: The kettle is on.", "<TASK_DONE>"]
    play = create_roleplay(serve(script).model(), max_rounds=1, with_task_specify=False)
    page = await visit(host(create_app({"roleplay": play}, store)))
    await page.say("Make tea", wait=False)
    await expect(page.locator(".side-assistant .prose")).to_have_text("Solution: It")
    await page.button("Stop").click()
    await expect(page.locator(".ending")).to_contain_text("The play was stopped.")
    await expect(page.locator(".side-assistant .prose")).to_have_text("Solution: It")
    await page.button("Go on").click()
    await expect(page.locator(".ending")).to_contain_text("The limit of rounds was reached.")
    await page.reload()
    await page.button("Go on").click()
    await expect(page.locator(".ending")).to_contain_text("The task is done.")
    await expect(page.button("Go on")).to_have_count(0)
