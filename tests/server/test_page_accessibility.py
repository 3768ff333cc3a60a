"""axe-core's rules on each view of the page, and its use by the keyboard. In real Chromium."""

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

from unfray import Memory
from unfray.testing import Failure, Reply, call

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning"),  # LangServe's own
]

ANSWER = "# Tea\n\nSee $x^2$ and [this](http://127.0.0.1/tea).\n\n```py\nprint('a')  # b\n```\n\n|a|b|\n|-|-|\n|1|2|"
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


async def check(page):
    await page.evaluate("import('/page/markdown.js').then((text) => text.allRendered())")
    found = (await Axe().run(page.page)).response["violations"]
    assert [(each["id"], node["target"], node["failureSummary"]) for each in found for node in each["nodes"]] == []
    assert await page.locator("#scroller").evaluate("node => node.scrollWidth <= node.clientWidth")


@pytest.mark.parametrize("device", [{"color_scheme": "light"}, {"color_scheme": "dark", "locale": "zh-CN", **PHONE}])
async def test_no_view_breaks_a_rule(site, visit, store, device):
    store.create({"old": ["I like green tea"]}, user_id="local")
    store.correct_fact("local", "User", "home", "苏州")
    thought = Reply(ANSWER, fields={"reasoning_content": "Hmm."})
    play = [
        "Brew tea.",
        "Instruction: Boil it.",
        "Instruction: you do it\nInput: None",
        "Solution: Done.",
        Failure(401),
    ]
    url = site([thought, call("pay", to="Ann"), *play], Memory(scope="user"))
    page = await visit(url, **device)

    async def send(text):
        await page.locator("#text").fill(text)
        await page.locator("#send").click()
        await page.idle()

    await send("Which tea?")
    await send("Pay for it")
    await page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    await expect(page.locator(".account .elsewhere").first).to_be_attached()
    await check(page)
    await page.keyboard.press("Control+k")
    await check(page)
    await page.locator("#memory").click()
    await expect(page.locator(".fact")).to_be_visible()
    await check(page)
    await page.keyboard.press("Escape")
    await page.locator('[href="#new/roleplay"]').click()
    await check(page)
    await send("Make tea")
    await expect(page.locator(".failure")).to_be_visible()
    await check(page)


async def test_the_keyboard_reaches_a_threads_buttons_and_an_answer_is_announced(agent_site, visit):
    page = await visit(agent_site(["Green."]))
    await page.say("Which tea?")
    await expect(page.get_by_role("status")).to_have_text("Green.")
    await expect(page.locator(".thread")).to_have_text("Which tea?")
    await page.locator("#search").press("Tab")
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Title")).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(page.button("Rename: Which tea?")).to_be_focused()
    await page.locator("#scroller").press("Tab")
    await expect(page.button("Copy").first).to_be_focused()
    await expect(page.button("Copy").first).to_have_css("opacity", "1")
