"""Memory that can be seen and changed on the page. In real Chromium."""

import json
import re

import pytest
from playwright.async_api import expect

from unfray import Memory
from unfray.testing import ScriptedModel

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning"),  # LangServe's own
]

DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.querySelector('main').dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
}"""


async def test_a_turn_from_another_thread_is_linked_and_back_returns(agent_site, visit, store):
    filler = [("assistant" if at % 2 else "user", f"Line {at}") for at in range(30)]
    store.create({"old": ["体检结果", ("assistant", "请说"), "我对花生过敏"], "t": filler}, user_id="local")
    page = await visit(agent_site(["花生。"], memory=Memory(scope="user")), "#thread/t")
    await page.say("我对什么过敏？")
    await page.locator(".saw summary").click()
    source = page.locator(".elsewhere li", has_text="我对花生过敏").get_by_role("link")
    await expect(source).to_contain_text("体检结果")
    await source.click()
    await expect(page.locator("#title")).to_have_text("体检结果")
    await expect(page.locator(".found")).to_contain_text("我对花生过敏")
    await page.button("Back").click()
    await expect(page.locator(".prose", has_text="花生。")).to_be_in_viewport()
    await expect(page.button("Back")).to_be_hidden()


async def test_a_fact_has_its_source_and_is_corrected_and_deleted(agent_site, visit, store):
    def reads(sent):
        facts = dict(re.findall(r"[Mm]y (\w+) is (\w+)", sent[-1].text.partition("<text>")[2]))
        return json.dumps({"entities": [{"name": "User", "type": "person", "facts": facts}]})

    memory = Memory(entities=True, scope="user", model=ScriptedModel(reads))
    page = await visit(agent_site(["Noted.", "Suzhou."], memory=memory))
    await page.say("My home is Hangzhou and my pet is Mimi")
    await page.get_by_role("link", name="New chat").click()
    await page.button("Memory").click()
    await page.locator(".fact", has_text="petMimi").get_by_role("link", name="My home is").click()
    await expect(page.locator(".found")).to_contain_text("my pet is Mimi")
    await page.button("Memory").click()
    await page.button("Correct: home").click()
    await page.keyboard.insert_text("苏州")
    await page.keyboard.press("Enter")
    await expect(page.locator(".fact", has_text="苏州")).to_contain_text("Set by you")
    await page.button("Delete: pet").click()
    await page.button("Delete", page.get_by_role("dialog").last).click()
    await expect(page.locator(".fact")).to_have_count(1)
    assert [(fact.attribute, fact.value) for fact in store.profile("local")] == [("home", "苏州")]
    await page.keyboard.press("Escape")
    await page.say("Where do I live?")
    assert "苏州" in str(agent_site.provider.requests[-1])


async def test_a_message_is_forgotten(agent_site, visit, store):
    store.create({"t": ["Hello there, tea", ("assistant", "Hi."), "My PIN is 8421", ("assistant", "Noted.")]})
    page = await visit(agent_site(["No."]), "#thread/t")
    await page.button("Forget", page.locator(".human", has_text="8421")).click()
    await page.button("Forget", page.get_by_role("dialog")).click()
    await expect(page.locator("body")).not_to_contain_text("8421")
    await expect(page.locator(".prose")).to_have_text(["Hi.", "Noted."])
    await page.say("Do you know my PIN?")
    assert "8421" not in str(agent_site.provider.requests) and store.search("8421") == []


async def test_a_temporary_chat_is_outside_the_memory_and_goes_when_it_is_left(agent_site, visit, store):
    store.create({"old": ["I am allergic to peanuts"]}, user_id="local")
    page = await visit(agent_site(["Unknown.", "Peanuts."], memory=Memory(scope="user")))
    await page.button("Temporary").click()
    await page.say("What am I allergic to? My secret is kiwi")
    await page.reload()
    await expect(page.locator("#banner")).to_contain_text("not remembered, and deleted")
    assert "kiwi" not in await page.title()
    await page.get_by_role("link", name="New chat").click()
    await expect(page.locator(".thread span")).to_have_text(["I am allergic to peanuts"])
    assert [info.id for info in store.threads()] == ["old"]
    await page.say("What am I allergic to, and what is my secret?")
    temporary, ordinary = map(str, agent_site.provider.requests)
    assert "peanuts" not in temporary and "peanuts" in ordinary and "kiwi" not in ordinary


async def test_a_dropped_export_is_imported_once_and_another_file_is_attached(agent_site, visit, store):
    turns = [{"sender": "human", "text": "去杭州玩几天？"}, {"sender": "assistant", "text": "三天。"}]
    export = json.dumps([{"uuid": "c1", "name": "杭州之行", "chat_messages": turns}])
    page = await visit(agent_site([]))
    for text, told in (
        ('{"a": [1', "cannot be read as conversations"),
        (export, "1 new"),
        (export, "0 new, 0 with new messages, 1 unchanged"),
    ):
        await page.evaluate(DROP, ["export.json", text])
        await page.button("Import", page.get_by_role("dialog")).click()
        await expect(page.locator(".report")).to_contain_text(told)
        await page.button("Close").click()
    await page.locator(".thread", has_text="杭州之行").click()
    await expect(page.locator(".prose")).to_have_text("三天。")
    assert [info.user_id for info in store.threads()] == ["local"]
    await page.evaluate(DROP, ["notes.txt", "Notes"])
    await expect(page.locator("#files")).to_have_text("notes.txt")
