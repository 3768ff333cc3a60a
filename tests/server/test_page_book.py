"""A book on the page, in real Chromium."""

import asyncio
import json
import re
from pathlib import Path

import docx
import httpx
import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

from unfray.testing import Failure, author

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning"),  # LangServe's own
]

PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
PLAN = "# Salt\n\n## Ebb\n\n## Flood\n\n## Calm"
ORDER = {"topic": "the sea", "kind": "novel", "length": 120, "outline": PLAN}


class Desk:
    """A server whose model is `author`. `answers` maps words of a prompt to a step that is taken once instead."""

    def __init__(self, site, visit):
        self.answers, self.prompts, self._usual, self._visit = {}, [], author(), visit
        self.url = site(self._answer)

    def _answer(self, body):
        self.prompts.append(prompt := body["messages"][1]["content"])
        step = self.answers.pop(next((words for words in self.answers if words in prompt), None), self._usual)
        return step(body) if callable(step) else json.dumps(step) if isinstance(step, dict) else step

    async def run(self, given):
        body = {"input": given, "config": {"configurable": {"thread_id": "b"}}}
        (await asyncio.to_thread(httpx.post, f"{self.url}/writer/invoke", json=body, timeout=60)).raise_for_status()

    async def open(self, *inputs, **device):
        for given in inputs:
            await self.run(given)
        page = await self._visit(self.url, "#thread/b" if inputs else "#new/writer", **device)
        await page.idle()
        return page


@pytest.fixture
def desk(site, visit):
    return Desk(site, visit)


def writing(chapter):
    return f"to write now is {chapter}"


async def tab(page, name):
    await page.button(name, page.locator("#book-tabs")).click()


async def confirm(page, name):
    await page.button(name, page.locator("dialog")).click()
    await expect(page.locator("dialog")).to_have_count(0)
    await page.idle()


async def saved(page):
    await page.button("Save").click()
    await expect(page.locator(".book-editor")).to_have_count(0)
    await page.idle()


async def texts(page):
    return await page.locator(".written .prose").all_inner_texts()


async def downloaded(page, ending):
    await page.button("Export").click()
    async with page.expect_download() as download:
        await page.get_by_role("link", name=f"The book (.{ending})").click()
    file = await download.value
    return file.suggested_filename, Path(await file.path())


async def check(page):
    await page.evaluate("import('/page/markdown.js').then((text) => text.allRendered())")
    found = (await Axe().run(page.page)).response["violations"]
    assert [(each["id"], node["target"], node["failureSummary"]) for each in found for node in each["nodes"]] == []
    assert await page.locator("#scroller").evaluate("node => node.scrollWidth <= node.clientWidth")


async def test_a_refused_order_keeps_its_fields_and_the_book_gets_its_own_title(desk):
    page = await desk.open()
    await page.get_by_label("Chapters").fill("3")
    await page.get_by_label("Length in words").fill("9000")
    await page.get_by_label("Brief", exact=True).fill("Told by the dog.")
    async with page.expect_file_chooser() as chooser:
        await page.button("From a file: My own outline").click()
    await (await chooser.value).set_files({"name": "plan.md", "mimeType": "text/plain", "buffer": PLAN.encode()})
    await expect(page.locator("[name=outline]")).to_have_value(PLAN)
    await page.say("A story of the sea")
    for _ in range(2):
        await expect(page.locator(".failure")).to_contain_text("at most 5,000")
        await expect(page.get_by_label("Length in words")).to_have_value("9000")
        await expect(page.locator("#text")).to_have_value("A story of the sea")
        await page.reload()
    await page.get_by_label("Length in words").fill("150")
    await page.button("Send").click()
    await expect(page.button("Add a chapter")).to_be_enabled()
    await expect(page.locator("#book-status")).to_contain_text("Understood: A novel, 3 chapters, 150 words.")
    await expect(page.locator(".meter")).to_contain_text(re.compile(r"3 of 3.*1\d\d of 150 words"))
    await expect(page.locator("#title")).to_have_text("Salt")
    await expect(page.locator(".thread")).to_contain_text("Salt")
    await page.say("add 200 chapters")
    await expect(page.locator(".failure")).to_contain_text("at most 5,000")
    await expect(page.locator("#text")).to_have_value("add 200 chapters")
    assert "Told by the dog." in desk.prompts[0]
    await page.get_by_role("link", name="New book").click()
    await expect(page.get_by_label("Chapters")).to_have_value("")


async def test_a_question_is_answered_with_one_tap(desk):
    desk.answers["\nunclear"] = {"kind": "unclear"}
    page = await desk.open(locale="zh-CN", **PHONE)
    await page.get_by_label("章数").fill("1")
    await page.get_by_label("总字数").fill("100")
    await page.locator("#text").fill("一个雨夜和一封旧信")
    await page.button("发送").tap()
    await page.button("小说").tap()
    await expect(page.button("加一章")).to_be_enabled()
    await page.locator("#text").fill("继续")
    await page.button("发送").tap()
    await expect(page.locator(".news")).to_contain_text("已经写完")
    await check(page)
    await page.button("是").tap()
    await expect(page.locator(".written")).to_have_count(2)
    await tab(page, "对话")
    await expect(page.locator(".understood")).to_have_text([re.compile("小说，1章"), re.compile("在最后加1章")])


async def test_text_appears_as_it_is_written_and_goes_on_when_the_tab_is_closed(desk, held, visit):
    rest = " ".join(f"wave{number}" for number in range(28)) + "."
    desk.answers[writing(2)] = step = held("🌊 The tide <b>rose</b>.\nIt was cold.\n", rest)
    page = await desk.open(ORDER | {"review_outline": True})
    await page.button("Go on").click()
    for _ in range(2):
        await expect(page.locator(".due .prose p").first).to_have_text("🌊 The tide <b>rose</b>.")
        await expect(page.button("Writing: Chapter 2")).to_be_in_viewport()
        await expect(page.locator(".meter")).to_contain_text("1 of 3")
        await page.reload()
    other = await visit(desk.url, beside=page)
    await page.close()
    step.release()
    await expect(other.locator(".thread:not(.running)")).to_be_visible()
    await other.locator(".thread").click()
    await expect(other.locator(".meter")).to_contain_text("3 of 3")
    await expect(other.locator("[data-section='2'] .prose p").last).to_have_text(rest)


async def test_an_unfinished_book_is_downloaded_as_it_is_shown_and_goes_on(desk):
    text = "　　雨还在下。\n　　“*你*来了。”\n1. 不是列表 <i>也不是标签</i>"
    order = ORDER | {"outline": PLAN.replace("Salt", "雨城：上/下"), "review_outline": True}
    page = await desk.open(order, "write one chapter", {"edits": {"1": text}, "go_on": False})
    shown = await page.locator(".cover h2, .written :is(h3, .prose p)").all_inner_texts()
    assert shown[2:] == [line.strip() for line in text.split("\n")]
    name, path = await downloaded(page, "txt")
    assert (name, path.read_text("utf-8").strip().split("\n\n")) == ("雨城：上 下.txt", shown)
    with (await downloaded(page, "docx"))[1].open("rb") as file:
        assert [each.text for each in docx.Document(file).paragraphs][-4:] == shown[1:]
    desk.answers[writing(3)] = Failure(402)
    await page.button("Go on").click()
    await expect(page.locator(".failure")).to_be_in_viewport()
    await page.button("Go on").click()
    await expect(page.locator(".meter")).to_contain_text("3 of 3")


async def test_chapters_are_rewritten_inserted_edited_and_deleted_and_that_is_undone(desk):
    page = await desk.open(ORDER)
    one, two, three = await texts(page)
    await page.button("Rewrite: Chapter 2").click()
    await page.get_by_label("What should change?").fill("More gulls")
    await confirm(page, "Rewrite")
    await expect(page.locator("[data-section='2']")).not_to_contain_text(two)
    assert any("More gulls" in prompt for prompt in desk.prompts)
    await page.button("Insert: Chapter 1").click()
    await page.get_by_label("Where").select_option("before")
    await confirm(page, "Write it")
    await expect(page.locator(".written")).to_have_count(4)
    assert (await texts(page))[1::2] == [one, three]
    await page.button("Edit: Chapter 2").click()
    await page.get_by_role("textbox", name="Chapter 2").fill("My own words.")
    await page.button("Edit: Chapter 2").click()
    await page.button("Delete: Chapter 1").click()
    await confirm(page, "Delete")
    await expect(page.get_by_role("textbox", name="Chapter 1")).to_have_value("My own words.")  # it follows its chapter
    await saved(page)
    await expect(page.locator("[data-section='1'] .prose")).to_have_text("My own words.")
    for _ in range(4):
        await page.button("Undo").click()
        await confirm(page, "Undo")
    await expect(page.locator(".written .prose")).to_have_text([one, two, three])
    await expect(page.button("Undo")).to_have_count(0)


async def test_outline_edits_survive_a_reload_another_thread_and_a_failed_approval(desk):
    page = await desk.open(ORDER | {"review_outline": True})
    field = page.get_by_role("textbox", name="Outline")
    await expect(page.locator("#book-status")).to_contain_text("Understood: A novel, 3 chapters")
    await field.fill('{"chapters": [')
    await page.reload()
    await page.get_by_role("link", name="New chat").click()
    await page.locator(".thread").click()
    await page.button("Approve").click()
    await expect(page.locator(".failure")).to_contain_text("JSON is broken")
    await expect(field).to_be_enabled()
    await expect(field).to_have_value('{"chapters": [')
    await page.button("Discard my changes").click()
    await expect(field).to_have_value(PLAN + "\n")
    await field.fill(PLAN.replace("Calm", "Storm"))
    await page.button("Approve").click()
    await expect(page.locator(".written h3").last).to_have_text("Chapter 3: Storm")
    await page.idle()
    await tab(page, "Outline")
    await page.button("Edit: Outline").click()
    await field.fill("# Salt\n\n## Ebb")
    await page.button("Save").click()
    await expect(page.locator(".failure")).to_contain_text("is written")
    await expect(field).to_be_enabled()
    await expect(field).to_have_value("# Salt\n\n## Ebb")


async def test_the_outline_is_changed_while_the_book_is_written(desk, held):
    desk.answers[writing(2)] = held("The tide rose.\n")
    page = await desk.open(ORDER | {"review_outline": True})
    await page.button("Approve").click()
    await expect(page.button("Writing: Chapter 2")).to_be_visible()
    await expect(page.locator(".due .prose")).to_be_visible()
    await tab(page, "Outline")
    await page.button("Edit: Outline").click()
    await page.get_by_role("textbox", name="Outline").fill(PLAN.replace("Calm", "Storm"))
    await saved(page)
    await expect(page.locator(".entry.written").last).to_contain_text("Storm")


async def test_edits_to_the_cast_and_the_ledger_reach_the_next_chapter(desk):
    page = await desk.open(ORDER | {"review_outline": True}, "write one chapter")
    await tab(page, "Cast")
    await page.button("Edit: Cast").click()
    await page.button("Add a person").click()
    await page.get_by_label("Name", exact=True).fill("Mara")
    await page.get_by_label("Description").fill("A one-eyed pilot")
    await tab(page, "Ledger")
    await page.button("Edit: Chapter 1: Ebb").click()
    await page.get_by_label("Facts").fill("The key is brass.\n\nThe boat leaks.")
    await page.reload()
    await saved(page)
    await expect(page.locator("dd").nth(1)).to_have_text("The boat leaks.")
    await tab(page, "Cast")
    await saved(page)
    asked = len(desk.prompts)
    await page.button("Go on").click()
    await expect(page.button("Add a chapter")).to_be_enabled()
    assert "A one-eyed pilot" in desk.prompts[asked] and "The key is brass." in desk.prompts[asked]
    await page.button("Edit: Cast").click()
    await page.button("Remove this person").click()
    await saved(page)
    await expect(page.get_by_text("Nobody is in the cast yet.")).to_be_visible()


async def test_affected_chapters_are_named_and_revised(desk):
    edits = {"edits": {"3": "He took out the key. The key is brass."}, "ledger": {"1": {"facts": ["The key is brass"]}}}
    page = await desk.open(ORDER, edits)
    desk.answers["affected: "] = {"affected": [1]}
    await page.button("Rewrite: Chapter 1").click()
    await confirm(page, "Rewrite")
    await expect(page.locator(".news li")).to_have_text("Chapter 3 The key is brass")
    await check(page)
    await page.button("Revise them").click()
    await expect(page.locator("[data-section='3']")).not_to_contain_text("He took out the key.")


async def test_a_manuscript_is_read_with_progress_and_stays_as_it_is(desk, held):
    body = "　　沈默推开门，雨还在下。他把伞靠在墙边，点了一支烟。\r\n　　“你来了。”她说。\r\n"
    own = f"《雨城》\r\n作者：某人\r\n\r\n第一章　来\r\n\r\n{body}\r\n第二章　信\r\n\r\n　　信封是空的。\r\n{body}"
    desk.answers["信封是空的"] = step = held(json.dumps({"summary": "信", "people": [{"name": "沈默"}]}))
    page = await desk.open()
    picker = page.locator(".manuscript input")
    await picker.set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": bytes(range(256))})
    await expect(page.locator(".failure")).to_contain_text("a.png cannot be read.")
    await picker.set_input_files({"name": "雨城.txt", "mimeType": "text/plain", "buffer": own.encode("gbk")})
    await expect(page.button("Read it and go on")).to_be_visible()
    await page.reload()
    await page.button("Read it and go on").click()
    await expect(page.locator(".work")).to_contain_text("Reading your manuscript: 2 of 2 chapters")
    step.release()
    await expect(page.button("Add a chapter")).to_be_enabled()
    await expect(page.locator(".cover")).to_have_text("雨城作者：某人")
    await expect(page.locator(".written h3").last).to_contain_text("第三章")
    assert (await downloaded(page, "txt"))[1].read_bytes().decode().startswith(own)
    await tab(page, "Cast")
    await expect(page.locator(".person h3")).to_contain_text(["沈默"])


async def test_a_manuscripts_chapters_go_by_their_own_numbers(desk, held):
    body = "The ferry left at dusk, and nobody came to see it go."
    own = "".join(f"Chapter {number}: {title}\n\n{body}\n\n" for number, title in [(21, "Dusk"), (22, "Salt")])
    page = await desk.open({"manuscript": own})
    await tab(page, "Ledger")
    await expect(page.locator(".book-head h2")).to_contain_text(["Chapter 21: Dusk", "Chapter 22: Salt", "Chapter 23"])
    await tab(page, "Book")
    await page.button("Delete: Chapter 22").click()
    await confirm(page, "Delete")
    await expect(page.locator(".written")).to_have_count(2)
    await expect(page.locator("#log")).not_to_contain_text("Salt")
    await expect(page.button("Rewrite: Chapter 23")).to_have_count(0)
    desk.answers["More gulls"] = step = held("Gulls.\n", body)
    await page.button("Add a chapter").click()
    await expect(page.get_by_label("Where")).to_contain_text("After Chapter 22")
    await page.keyboard.press("Escape")
    await page.button("Rewrite: Chapter 21").click()
    await page.get_by_label("What should change?").fill("More gulls")
    await page.button("Rewrite", page.locator("dialog")).click()
    await expect(page.button("Writing: Chapter 21")).to_be_visible()
    step.release()


async def test_chapters_whose_numbers_restart_are_named_with_their_volume(desk):
    chapters = "第一章 来\n\n雨还在下，他推开了门。\n\n第二章 去\n\n信封是空的，她没有说话。\n\n"
    page = await desk.open({"manuscript": f"第一卷 春\n\n{chapters}第二卷 秋\n\n{chapters}"}, locale="zh-CN")
    for volume in ("第一卷", "第二卷"):
        await expect(page.get_by_role("button", name=f"删除：第2章（{volume}")).to_have_count(1)


async def test_an_undo_that_is_refused_says_why_in_the_pages_language(desk):
    changed = {"outline": PLAN.replace("Flood", "Mutiny"), "go_on": False}
    page = await desk.open(ORDER | {"review_outline": True}, "write one chapter", changed, locale="zh-CN")
    await page.button("撤销").click()
    await desk.run({"go_on": True})  # elsewhere, so the open dialog does not know of it
    await page.button("撤销", page.locator("dialog")).click()
    await expect(page.locator("dialog .failure")).to_contain_text("cannot be undone")
    await page.button("取消").click()
    await expect(page.locator(".meter")).to_contain_text("3 / 3")
    await expect(page.locator("#book-status")).not_to_contain_text("尚未完成")
    await page.button("撤销").click()
    await expect(page.locator("dialog")).to_contain_text("第2章已经按改后的大纲写好")
    await expect(page.button("撤销", page.locator("dialog"))).to_have_count(0)


async def test_a_tutorial_has_sections_and_a_search_hit_opens_its_own(desk):
    code = "Run this zebra:\n\n```py\nprint(1)\n```"
    page = await desk.open({"topic": "Tea", "length": 600}, {"edits": {"1.2": code}})
    await tab(page, "Messages")
    await page.locator("#search").fill("zebra")
    await page.locator(".hit").click()
    await expect(page.locator(".found .code")).to_be_in_viewport()
    await expect(page.button("Rewrite: Chapter 1")).to_have_count(1)
    await expect(page.locator("#book-tabs button")).to_have_text(["Book", "Outline", "Messages"])
    await check(page)


@pytest.mark.parametrize("device", [{"color_scheme": "light"}, {"color_scheme": "dark", "locale": "zh-CN", **PHONE}])
async def test_no_part_breaks_a_rule_and_recurring_phrases_are_listed(desk, device):
    await check(await desk.open(**device))
    usual, tic = author(0.8), " A shiver ran down her spine like cold water."
    desk.answers |= {writing(chapter): lambda body: tic + usual(body) + tic for chapter in (1, 2, 3)}
    page = await desk.open(ORDER | {"length": 300}, {"cast": [{"name": "Mara", "relations": "Tom's aunt"}]}, **device)
    for part in await page.locator("#book-tabs button").all():
        await part.click()
        if await page.locator(".phrases").count():
            await page.locator(".phrases summary").click()
        for edit in await page.locator(".book-head button, .tools .standing + button").all():
            await edit.click()
            break
        await check(page)
        await expect(page.locator(".book-progress .primary")).to_be_in_viewport()
    await page.locator("#book-tabs button").nth(3).click()
    await expect(page.locator(".phrases")).to_contain_text("ran down her spine")
