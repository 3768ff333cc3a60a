"""The page, in real Chromium."""

import asyncio
import base64
import re
from pathlib import Path

import httpx
import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from playwright.async_api import expect

from unfray import Memory, create_agent, create_roleplay
from unfray.runtime.turn import Turn
from unfray.server import Limits, create_app
from unfray.testing import Failure, Reply, ScriptedModel, author, call

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning"),  # LangServe's own
]

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


async def test_a_chat_shows_reasoning_and_calls_and_waits_for_approval(site, visit):
    thought = Reply("Paid **both**.", fields={"reasoning_content": "All is settled."})
    page = await visit(site([call("pay", to="Ann") + call("pay", to="Bob") + call("pay", to="Cy"), thought]))
    await page.say("Pay them")
    await page.reload()
    cards = page.locator(".pause")
    await expect(cards).to_have_count(3)
    await page.button("Approve", cards.filter(has_text="Ann")).press("Enter")
    await expect(cards).to_have_count(2)
    await (bob := cards.filter(has_text="Bob")).get_by_label("Arguments").fill("{")
    await page.button("Approve", bob).click()
    await expect(bob).to_contain_text("must be a JSON object")
    await bob.get_by_label("Arguments").fill('{"to": "Bea"}')
    await page.button("Approve", bob).click()
    await expect(cards).to_have_count(1)
    await cards.get_by_label("Reason").fill("Too dear")
    await page.button("Reject", cards).click()
    await expect(page.locator(".prose strong")).to_have_text("both")
    await page.idle()
    await expect(page.locator(".call")).to_contain_text(["Paid Ann", "Paid Bea", "Too dear"])
    await expect(page.get_by_text("All is settled.")).to_be_hidden()
    await page.get_by_text("Reasoning").press("Enter")
    await expect(page.get_by_text("All is settled.")).to_be_visible()


async def test_an_answer_streams_and_is_stopped_and_a_failed_run_goes_on(site, visit):
    slow = Reply("# Tea\n" + "word " * 900, delay=0.05)
    page = await visit(site([slow, slow, Failure(401, "Bad key"), "Back."]))
    for count, stop in enumerate([page.button("Stop").click, lambda: page.keyboard.press("Escape")], 1):
        await page.say(f"Talk {count}", wait=False)
        await expect(page.locator(".prose h2 + p")).to_have_count(count)
        await stop()
        await expect(page.get_by_text("Stopped before its end")).to_have_count(count)
        await page.idle()
    await page.say("Again")
    await expect(page.get_by_role("alert")).to_contain_text("refused the API key")
    await page.button("Go on").click()
    await expect(page.locator(".ai .prose").last).to_have_text("Back.")


async def test_stop_is_shown_during_reasoning_and_while_waiting_to_retry(site, visit):
    thinking = Reply("Late.", fields={"reasoning_content": "Hmm " * 900}, delay=0.05)
    page = await visit(site([thinking, Failure(429, headers={"Retry-After": "40"})]))
    await page.say("Think", wait=False)
    await expect(page.locator(".reasoning")).to_contain_text("Hmm")
    await page.button("Stop").click()
    await expect(page.locator(".ai", has_text="Stopped before its end")).to_contain_text("Hmm")
    await page.idle()
    await page.say("Again", wait=False)
    await expect(page.locator("#log")).to_contain_text(re.compile(r"fake is rate-limited. Trying again in \d+ s."))
    await page.button("Stop").click()
    await expect(page.get_by_text("Stopped before its end")).to_have_count(2)
    await expect(page.locator("#log")).not_to_contain_text("Trying again")


async def test_stop_waits_for_a_server_that_is_slow_to_save(site, visit, monkeypatch):
    close = Turn.close

    async def slowly(*args):
        await asyncio.sleep(4)
        await close(*args)

    monkeypatch.setattr(Turn, "close", slowly)
    page = await visit(site([Reply("word " * 900, delay=0.05)]))
    await page.say("Talk", wait=False)
    await expect(page.locator(".prose")).to_contain_text("word")
    await page.button("Stop").click()
    await expect(page.locator(".ai", has_text="Stopped before its end")).to_contain_text("word")


async def test_a_wait_and_an_incomplete_answer_are_told_in_chinese(site, visit):
    script = [Failure(429, headers={"Retry-After": "40"}), Reply("一半", finish="pause_turn")]
    page = await visit(site(script), locale="zh-CN")
    await page.say("你好", wait=False)
    await expect(page.locator("#log")).to_contain_text(re.compile(r"fake 受到限流，\d+ 秒后重试。"))
    await page.button("停止").click()
    await page.idle()
    await page.say("再来")
    await expect(page.locator(".ending")).to_contain_text("回答可能不完整")
    await expect(page.locator(".prose")).to_have_text("一半")


async def test_long_runs_of_one_character_are_drawn(site, visit):
    """A pattern that is quadratic in one of them would take minutes."""
    page = await visit(site([]))
    starts = ["", "# a #", "```\n", "- a\n", "[a](", "**a", "a|b\n"]
    drawn = """async ([starts, characters]) => {
        const { markdown } = await import('/page/markdown.js');
        return starts.flatMap((start) => [...characters].map((one) => markdown(`${start}${one.repeat(1e5)}\\nx`)))
            .filter((node) => node.childElementCount).length;
    }"""
    assert await page.evaluate(drawn, [starts, " `~*_#[(a"]) == len(starts) * 9


async def test_what_the_model_saw_and_search_export_and_delete(site, visit):
    page = await visit(site(lambda _: "好", memory=Memory(max_messages=1)))
    for text in ("我对花生过敏", "今天下雨", "我对什么过敏？"):
        await page.say(text)
    await expect(page.locator(".saw .bar")).to_have_count(3)
    saw = page.locator(".saw").last
    await expect(saw.get_by_role("img")).to_have_accessible_name(re.compile(r"Summary \d+, Recalled \d+, Recent \d+"))
    await saw.locator("summary").click()
    await saw.locator(".turns li", has_text="我对花生过敏").get_by_role("link").click()
    await expect(page.locator(".found")).to_contain_text("我对花生过敏")

    await page.get_by_role("link", name="New chat").click()
    await expect(page.locator(".welcome")).to_be_visible()
    await page.keyboard.press("Control+k")
    await page.keyboard.insert_text("下雨")
    await page.locator(".hit", has=page.locator("mark")).first.press("Enter")
    await expect(page.locator(".found")).to_contain_text("今天下雨")
    await page.button("Export").click()
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Markdown").click()
    assert "我对花生过敏" in Path(await (await download.value).path()).read_text()
    await page.button("Delete").click()
    await page.button("Delete", page.get_by_role("dialog")).click()
    await expect(page.locator("#threads")).to_have_text("Nothing found.")


async def test_text_stays_text_and_remote_images_are_not_loaded(site, visit):
    said = []
    url = site(lambda _: said[0])
    said.append(f'<img src="{url}/x.png" onerror="alert(1)"> ![cat]({url}/cat.png) [run](javascript:alert(1))')
    picture = {"type": "image", "url": f"{url}/cat.png"}
    given = {"input": [{"role": "user", "content": [{"type": "text", "text": said[0]}, picture]}]}
    page = await visit(
        url, "#thread/" + httpx.post(f"{url}/agent/invoke", json=given, timeout=60).json()["output"]["thread_id"]
    )
    await expect(page.locator(".human .text")).to_have_text(said[0])
    await expect(page.locator(".prose")).to_contain_text('onerror="alert(1)"> [Image: cat] [run](javascript:')
    await expect(page.locator("main img, #threads img, a[href^=javascript]")).to_have_count(0)
    await expect(page.locator('#log a[href$="/cat.png"]')).to_have_count(2)

    drawn = """async (texts) => {
        const { markdown, allRendered } = await import('/page/markdown.js');
        const nodes = texts.map((text) => markdown(text));
        await allRendered();
        return nodes.map((node) => node%s);
    }"""
    cases = {
        "## A *b* `<c>`": "<h3>A <em>b</em> <code>&lt;c&gt;</code></h3>",
        "这是**“重点”**吗 ~~no~~": "<p>这是<strong>“重点”</strong>吗 <del>no</del></p>",
        "snake_case_name, 2*3*4 and \\*this\\*": "<p>snake_case_name, 2*3*4 and *this*</p>",
        "3. a\n   - b\n\n4. c": '<p>a</p><ul class="minus"><li><p>b</p></li></ul></li><li value="4"><p>c</p>',
        "> a\n> b\n\n---": "<blockquote><p>a<br>b</p></blockquote><hr>",
        "a|b\n-|-:\n1|2": '<tr><td>1</td><td class="end">2</td></tr>',
        "```\n# a\n\n**b": "<code># a\n\n**b</code></pre>",
        f"见{url}/a_(b)。**half": f'rel="noopener noreferrer">{url}/a_(b)</a>。**half',
    }
    for wanted, html in zip(cases.values(), await page.evaluate(drawn % ".innerHTML", list(cases)), strict=True):
        assert wanted in html
    whole = "\n\n".join(cases)
    odd = [whole[:end] for end in range(len(whole))] + [piece * 5000 for piece in (">", "- ", "[", "**a ", "`", "|")]
    assert len(await page.evaluate(drawn % ".childElementCount", odd)) == len(odd)


async def test_files_have_thumbnails_and_a_refused_message_comes_back(site, visit):
    page = await visit(site(["Seen."], limits=Limits(body_bytes=2000)))
    files = {"notes.txt": "花生".encode(), "dot.png": base64.b64decode(PIXEL), "big.txt": b"x" * 2000}
    await page.locator("#picker").set_input_files([{"name": n, "mimeType": "", "buffer": b} for n, b in files.items()])
    await expect(page.get_by_role("alert")).to_contain_text("big.txt is too large")
    await expect(page.locator("#files img")).to_have_js_property("naturalWidth", 1)
    await page.say("Look " * 400)
    await expect(page.get_by_role("alert")).to_contain_text("too large for the server")
    await expect(page.locator("#text")).to_have_value("Look " * 400)
    await page.say("Look")
    await expect(page.locator(".document")).to_have_text("notes.txt花生")
    await expect(page.locator(".human img")).to_have_js_property("naturalWidth", 1)


async def test_in_chinese_enter_during_composition_does_not_send(site, visit):
    page = await visit(site(["你好！"]), locale="zh-CN")
    await expect(page.get_by_label("消息")).to_be_focused()
    keyboard = await page.context.new_cdp_session(page.page)
    await keyboard.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    await keyboard.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    await keyboard.send("Input.insertText", {"text": "你好"})
    as_in_safari = {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229}
    await keyboard.send("Input.dispatchKeyEvent", as_in_safari)
    await page.keyboard.press("Shift+Enter")
    await page.keyboard.insert_text("世界")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("模型看到了什么")).to_be_visible()
    assert [body["messages"][-1]["content"] for body in site.provider.requests] == ["你好\n世界"]


async def test_a_play_has_two_speakers_and_the_referees_notes(site, visit):
    flipped = "Instruction: write it yourself\nInput: None"
    script = ["Brew green tea.", "Instruction: Boil water.", flipped, "Solution: It boils at 80.", "<TASK_DONE>"]
    page = await visit(site(script), "#new/roleplay")
    await page.get_by_label("Who delivers").fill("cook")
    await page.say("Make tea")
    await expect(page.locator(".brief")).to_contain_text("Brew green tea.")
    speakers = ["client · instructs", "cook · delivers", "Referee · took the other's role", "cook · delivers"]
    await expect(page.locator(".speaker")).to_have_text([*speakers, speakers[0]])
    await expect(page.locator(".faulty")).to_contain_text("write it yourself")
    await expect(page.locator(".ending")).to_contain_text("The task is done.")


async def test_a_person_instructs_and_chooses_in_a_play(host, store, serve, visit):
    model = serve(["Solution: Boil it.", "Solution: Steep it."]).model()
    play = create_roleplay(model, human="user", critic="human", candidates=2, with_task_specify=False)
    page = await visit(host(create_app({"roleplay": play}, store)))
    await page.say("Make tea")
    await page.get_by_role("textbox", name="Your instruction").fill("Begin")
    await page.button("Send", page.locator(".pause")).click()
    second = await page.locator(".pause .prose").nth(1).inner_text()
    await page.button("Choose 2").click()
    await expect(page.locator(".side-assistant .prose")).to_have_text([second])


async def test_on_a_phone_in_the_dark_behind_a_key(site, visit):
    url = site(["```\n" + "wide " * 60 + "\n```\n" + "long" * 60], api_keys=["the-key"])
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
    page = await visit(url, **phone, color_scheme="dark", http_credentials={"username": "", "password": "the-key"})
    await page.locator("#text").fill("Hi")
    await page.button("Send").tap()
    await page.locator(".saw summary").tap()
    assert await page.locator("#scroller").evaluate("node => node.scrollWidth") == 360
    await expect(page.locator("body")).to_have_css("background-color", "rgb(25, 27, 28)")
    await expect(page.locator("#sidebar")).to_be_hidden()
    await page.button("Threads").tap()
    await page.locator(".thread").tap()
    await expect(page.locator("#sidebar")).to_be_hidden()


async def test_a_users_own_graph_is_a_chat(host, store, visit):
    def ask(state):
        return {"messages": [("assistant", f"In {interrupt('Which colour?')}.")]}

    own = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")
    page = await visit(host(create_app({"agent": create_agent(ScriptedModel([])), "mine": own}, store)))
    await page.get_by_role("link", name="mine").click()
    await expect(page.locator(".welcome")).to_be_visible()
    await page.say("Paint it")
    await page.locator(".pause textarea").fill("red")
    await page.button("Send", page.locator(".pause")).click()
    await expect(page.locator(".prose")).to_have_text("In red.")


@pytest.mark.parametrize("graph", ["agent", "roleplay", "writer"])
async def test_langserves_playground_runs_each_graph(browser, site, graph):
    url = site(author() if graph == "writer" else lambda _: "<TASK_DONE>")
    async with await browser.new_context() as context:
        page = await context.new_page()
        await page.goto(f"{url}/{graph}/playground/")
        await page.get_by_label("Add to Messages").click()
        await page.locator("table textarea").last.fill("Tea, in 200 words")
        await page.get_by_role("button", name="Start").click()
        await expect(page.locator("body")).to_contain_text('"interrupts": []')
