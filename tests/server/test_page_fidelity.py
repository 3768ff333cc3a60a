"""The page shows and sends what was said, and loses nothing. In real Chromium."""

import io
import re
import threading

import httpx
import pytest
from PIL import Image
from playwright.async_api import expect

from unfray import Memory
from unfray.testing import Failure, Reply, call

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning"),  # LangServe's own
]

ORDER = 1234567890123456789


def picture(name="dot.png"):
    Image.new("RGB", (8, 8), "red").save(data := io.BytesIO(), "PNG")
    return {"name": name, "mimeType": "image/png", "buffer": data.getvalue()}


async def test_an_edit_changes_no_other_value_and_survives_a_failed_send(agent_site, visit):
    ran, note = [], {"rate": 1.0, "tiny": 1e-7, "ids": [2**53 + 1], "text": '第一行\r\n"two"\u2028', "none": None}

    def refund(order: int, amount: int, note: dict) -> str:
        """Refund an order."""
        ran.append((order, amount, note))
        return "Refunded"

    script = [call("refund", order=ORDER, amount=500, note=note), "Done."]
    page = await visit(agent_site(script, [refund], approve=["refund"]))
    await page.say("Refund it")
    field = page.get_by_label("Arguments")
    await field.fill(edited := (await field.input_value()).replace("500", "50"))
    await page.route("**/runs", lambda route: route.abort(), times=1)
    await page.button("Approve").click()
    await expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    await expect(field).to_have_value(edited)
    await page.reload()
    await expect(field).to_have_value(edited)
    await page.button("Approve").click()
    await expect(page.locator(".prose")).to_have_text("Done.")
    assert repr(ran) == repr([(ORDER, 50, note)])
    await expect(page.locator(".call summary")).to_contain_text(f'{{"order":{ORDER},"amount":50,')
    await expect(page.locator(".call .status")).to_have_text(["edited", "done"])
    await expect(page.locator(".call pre")).to_contain_text(['"amount": 50,', '"amount": 500,', "Refunded"])


async def test_a_stopped_tool_has_an_unknown_outcome(agent_site, visit, held):
    gate, begun = held(), threading.Event()

    def transfer() -> str:
        """Transfer money."""
        begun.set()
        return gate({})

    def fail() -> str:
        """Fail."""
        raise ValueError("No funds")

    page = await visit(agent_site([call("fail"), call("transfer"), "I cannot tell."], [transfer, fail]))
    await page.clock.install()
    await page.say("Send it", wait=False)
    await expect(page.locator(".status")).to_have_text(["did not succeed", "running…"])
    while not begun.is_set() or "Waiting for transfer" not in await page.inner_text("#log"):
        await page.clock.fast_forward(9000)
    await page.button("Stop").click()
    await page.idle()
    await expect(page.locator(".status")).to_have_text(["did not succeed", "outcome unknown"])
    await page.say("Did it work?")
    await page.reload()
    await expect(page.locator(".prose")).to_have_text("I cannot tell.")
    await expect(page.locator(".status")).to_have_text(["did not succeed", "outcome unknown"])


async def test_a_withheld_attachment_says_so(agent_site, visit):
    refusal = Failure(400, "unknown variant `image_url`, expected `text`")
    page = await visit(agent_site(lambda body: refusal if "image_url" in str(body) else "Fine."))
    await page.locator("#picker").set_input_files([picture()])
    await page.say("What is this?")
    await expect(page.get_by_role("alert")).to_contain_text("The model cannot take this attachment.")
    await page.say("Never mind")
    await page.reload()
    await expect(page.locator(".human").first).to_contain_text("the model has not seen it")
    await expect(page.locator(".human").last).not_to_contain_text("the model has not seen it")


async def test_shown_words_a_draft_and_the_cause_of_a_failure_survive_a_reload(agent_site, visit, held):
    half = held("The first half", "", broken=True)
    page = await visit(agent_site([half, *[Failure(401, "Bad key")] * 9]))
    await page.locator("#text").fill("还没发\n的草稿")
    await page.locator("#picker").set_input_files([picture("猫.png")])
    await expect(page.locator("#files")).to_have_text("猫.png")
    await page.reload()
    await expect(page.locator("#text")).to_have_value("还没发\n的草稿")
    await expect(page.locator("#files img")).to_have_js_property("naturalWidth", 8)
    await page.button("Send").click()
    await expect(page.locator(".prose")).to_have_text("The first half")
    await page.locator("#text").fill("Typed meanwhile")
    half.release()
    cause = await page.locator(".failure .error").inner_text()
    assert "provider" in cause
    for _ in range(2):
        await expect(page.locator(".failure .error")).to_have_text(cause)
        await expect(page.locator(".prose")).to_have_text("The first half")
        await expect(page.locator("#text")).to_have_value("Typed meanwhile")
        await page.reload()


async def test_a_click_on_another_thread_counts_during_a_stream(agent_site, visit, store):
    """The list is drawn again between the press and the release."""
    store.create({"other": ["Another thread", ("assistant", "Its answer")]})
    page = await visit(agent_site([Reply("word " * 900, delay=0.5)]))
    await page.say("Talk", wait=False)
    await expect(page.locator(".prose")).to_contain_text("word")
    for turn in range(2):
        await page.locator('.thread[href$="other"]').hover(position={"x": 60, "y": 10})
        await page.mouse.down()
        store.rename("other", f"Name {turn}")
        await page.evaluate("import('/page/sidebar.js').then((list) => list.listThreads())")
        await expect(page.locator("#threads")).to_contain_text(f"Name {turn}")
        await page.mouse.up()
        await expect(page.locator(".prose")).to_have_text("Its answer")
        await page.locator(".thread.running").click()
        await expect(page.locator(".prose")).to_contain_text("word")
    await page.button("Stop").click()
    await page.idle()


async def test_typed_words_in_brackets_are_no_file(agent_site, visit):
    page = await visit(agent_site(lambda _: "[Plan]\nDo it."))
    await page.say("[Task]\nSort this")
    await page.locator("#picker").set_input_files([{"name": "a.txt", "mimeType": "", "buffer": b"c b a"}])
    await page.say("[任务]\n排序")
    await page.reload()
    await expect(page.locator(".message .text")).to_have_text(
        [re.compile(rf"^\[{word}\]\s*\S") for word in ("Task", "Plan", "任务", "Plan")]
    )
    await expect(page.locator(".document summary")).to_have_text(["a.txt"])


async def test_a_long_wait_explains_itself(agent_site, visit, held, serve):
    summary, silence = held("They spoke of tea."), held("", "At last.")
    memory = Memory(max_messages=1, model=serve(summary).model())
    page = await visit(agent_site(["Green.", silence], memory=memory))
    await page.clock.install()
    await page.say("Which tea?")
    await page.say("How hot?", wait=False)
    await expect(page.locator(".working")).to_contain_text("Summarising earlier messages")
    summary.release()
    while not re.search(r"has sent nothing for \d+ s", await page.inner_text(".working")):
        await page.clock.fast_forward(9000)
    silence.release()
    await expect(page.locator(".prose").last).to_have_text("At last.")
    await expect(page.locator(".working")).to_have_count(0)


@pytest.mark.parametrize("then", ["wait", "reload", "stop"])
async def test_a_summary_after_the_answer_neither_holds_it_up_nor_loses_the_next_message(
    agent_site, visit, held, serve, then
):
    summary = held("They spoke of tea.")
    summariser = serve(summary)
    memory = Memory(max_messages=2, model=summariser.model())
    page = await visit(agent_site(["Green.", held("Hot.") if then == "stop" else "Hot."], memory=memory))
    await page.say("Which tea?")
    await expect(page.button("Regenerate")).to_be_enabled()
    await expect(page.locator(".saw, .working, .ending")).to_have_class(["saw"])
    await page.say("How hot?", wait=False)
    await expect(page.locator(".working")).to_contain_text("Summarising earlier messages")
    await expect(page.locator(".human .text")).to_have_text(["Which tea?", "How hot?"])
    assert (len(summariser.requests), len(agent_site.provider.requests)) == (1, 1)
    if then == "stop":
        await page.button("Stop").click()
        await expect(page.button("Go on")).to_be_visible()
        await expect(page.locator(".message .text")).to_have_text(["Which tea?", "Green.", "How hot?"])
        return
    if then == "reload":
        await page.reload()
        await expect(page.button("Regenerate")).to_be_enabled()
        await expect(page.locator("#text")).to_have_value("How hot?")
        await page.button("Send").click()
    summary.release()
    await expect(page.locator(".message .text")).to_have_text(["Which tea?", "Green.", "How hot?", "Hot."])
    assert "They spoke of tea." in str(agent_site.provider.requests[1])


async def test_errors_are_in_the_pages_language_and_in_users_words(site, visit):
    url = site([call("pay", to="Ann"), Failure(401, "Bad key")])
    page = await visit(url, "#thread/none", locale="zh-CN")
    await expect(page.get_by_role("alert")).to_have_text("这个会话不存在，可能已被删除。")
    await page.get_by_role("link", name="新对话").click()
    await page.say("付款")

    async def answer_elsewhere_first(route):
        async with httpx.AsyncClient(timeout=60) as client:
            await client.post(route.request.url, content=route.request.post_data)
            await client.get(route.request.url.replace("/runs", "/events"))
        await route.continue_()

    await page.route("**/runs", answer_elsewhere_first, times=1)
    await page.button("批准").click()
    await expect(page.locator("#notice")).to_have_text("这里已不再等待你的回答，可能已在其他标签页处理过。")
    await expect(page.locator("#log .error:visible")).to_have_text("模型服务商拒绝了 API 密钥。")
    await expect(page.get_by_text("Bad key")).to_be_hidden()
    await page.get_by_text("详细信息").click()
    await expect(page.get_by_text("Bad key")).to_be_visible()
