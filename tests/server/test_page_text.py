"""Markdown in the page, in real Chromium."""

import json

import pytest
import pytest_asyncio
from playwright.async_api import expect

from unfray.testing import Reply

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning"),  # LangServe's own
]

ANSWER = r"""## 解

**注意：**长*宽*高，见 https://a.example/北京。

$$
\begin{aligned} y &= x^2
- 3x \\ &= \text{<script>} \end{aligned}
$$

3. first
   ```python
   def f():
       return "<b>"
   ```
4. second

| $|x|$ | Price |
|---|--:|
| 1 | $5 and $10 |
| 2 | ![cat](https://a.example/cat.png) |
| 3 | <img src=x> |

$\href{javascript:alert(1)}{x}$ End."""

# Draws a growing text, a step for each round of requests, and tells what became of it.
STREAM = """async ([text, step]) => {
    const { drawMarkdown, markdown, allRendered } = await import('/page/markdown.js');
    const [timer, send] = [setTimeout, fetch];
    const counts = { sent: 0, received: 0, removed: 0, unshown: 0 };
    const node = document.body.appendChild(markdown(''));
    const size = (nodes) => [...nodes].reduce((sum, each) => sum + each.textContent.length, 0);
    new MutationObserver((all) => all.forEach((one) => (counts.removed += size(one.removedNodes))))
        .observe(node, { childList: true, subtree: true });
    window.fetch = async (url, options) => {
        const body = await (await send(url, options)).text();
        counts.sent += options.body.length;
        counts.received += body.length;
        return new Response(body);
    };
    let end = step;
    // A longer timer is the page's own, and no pause between two rounds.
    window.setTimeout = (next, delay) => delay > 100 ? timer(next, delay) : timer(() => {
        const lastWord = text.slice(0, end).match(/w\\d+(?= )/g)?.at(-1) ?? '';
        counts.unshown += !node.textContent.includes(lastWord);
        drawMarkdown(node, text.slice(0, (end += step)));
        next();
    });
    drawMarkdown(node, text.slice(0, end));
    await allRendered();
    const streamed = { ...counts };
    Object.assign(counts, { sent: 0, received: 0 });
    window.setTimeout = timer;
    const whole = markdown(text + '\\n');
    await allRendered();
    window.fetch = send;
    node.remove();
    return { ...streamed, whole: counts, isSame: node.innerHTML === whole.innerHTML };
}"""


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, site):
    """The test fails if a script raises, the content policy is broken, or another host is asked."""
    url, faults = site(lambda _: Reply(ANSWER, delay=0.005)), []
    async with await browser.new_context(locale="en-US", permissions=["clipboard-read", "clipboard-write"]) as context:
        page = await context.new_page()
        page.asked = []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        page.on("request", lambda sent: sent.url.endswith("/markdown") and page.asked.append(sent.post_data))
        await page.goto(url)
        await expect(page.locator("#title")).not_to_be_empty()
        yield page
    assert faults == []


async def ask(page):
    await page.locator("#text").fill("Go")
    await page.locator("#text").press("Enter")
    await expect(page.locator(".prose")).to_contain_text("End.")


async def test_an_answer_shows_what_was_said(page):
    await ask(page)
    prose = page.locator(".prose")
    await expect(prose.locator(".source")).to_have_text(r"$\href{javascript:alert(1)}{x}$")
    await expect(prose.locator("strong")).to_have_text("注意：")
    await expect(prose.locator("mtr")).to_have_text(["y=x2−3x", "=<script>"])
    await expect(prose.locator("mtd").first).to_have_css("text-align", "right")
    await expect(prose.locator("td:last-child")).to_have_text(["$5 and $10", "[Image: cat]", "<img src=x>"])
    await expect(prose.locator("a")).to_have_text(["https://a.example/北京", "[Image: cat]"])
    await expect(prose.locator("img, script, b")).to_have_count(0)
    await prose.locator(".code button").click()
    assert await page.evaluate("navigator.clipboard.readText()") == 'def f():\n    return "<b>"'
    colours = set()
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        for part in (".token-string", "pre"):
            colours.add(await prose.locator(part).evaluate("node => getComputedStyle(node).color"))
    assert len(colours) == 4


async def test_code_is_copied_where_the_browser_offers_no_clipboard(page):
    await ask(page)
    await page.evaluate("window.clipboard = navigator.clipboard; delete Navigator.prototype.clipboard")
    await page.locator(".code button").click()
    assert await page.evaluate("clipboard.readText()") == 'def f():\n    return "<b>"'


async def test_terms_outside_a_formula_keep_their_signs(page, store):
    store.append("t", [("user", "Go"), ("assistant", "y = x^2\n- 3x\n+ 2")])
    await page.evaluate("location.hash = '#thread/t'")
    await expect(page.locator(".prose li")).to_have_text(["3x", "2"])
    markers = "items => items.map((item) => getComputedStyle(item).listStyleType[1])"
    assert await page.locator(".prose li").evaluate_all(markers) == ["–", "+"]


@pytest.mark.parametrize("step", [3, 17])
async def test_a_streamed_answer_ends_as_a_stored_one(page, step):
    assert (await page.evaluate(STREAM, [ANSWER, step]))["isSame"]


@pytest.mark.parametrize(
    ("head", "line", "most"),
    [
        ("", "A paragraph with **w{} and** more.\n\n", 3),
        ("```python\n", "w{} = call(1, 'two')  # three\n", 25),
        ("1. Run:\n   ```python\n", "   w{} = call(1, 'two')\n\n", 25),
        ("", "- An item with w{} and $x^2$\n", 3),
        ("- One item\n", "  - with w{} and more in it\n", 25),
        ("| a | b |\n|-|-|\n", "| w{} and more | `code` |\n", 3),
        ("", "One line with w{} and **more** ", 25),
    ],
    ids=["paragraphs", "code", "code in an item", "list", "inner list", "table", "one line"],
)
async def test_a_long_answer_streams_in_linear_work(page, head, line, most):
    """If all of the text were sent for each of these 100 steps, that would be 50 times the work of sending it once."""
    text = (head + "".join(map(line.format, range(1000, 1500)))).strip()
    counts = await page.evaluate(STREAM, [text, len(text) // 100])
    assert counts["isSame"] and counts["unshown"] == 0
    assert counts["sent"] < most * counts["whole"]["sent"] and counts["received"] < most * counts["whole"]["received"]
    assert counts["removed"] < 2 * len(text)  # what is drawn stays


async def test_many_texts_take_one_request_and_a_very_long_one_several(page):
    draw = """async (texts) => {
        const { markdown, allRendered } = await import('/page/markdown.js');
        const nodes = texts.map((text) => markdown(text));
        await allRendered();
        return nodes.map((node) => node.querySelectorAll('strong').length);
    }"""
    texts = [f"**{number}** " + "word " * 200 for number in range(100)]
    assert await page.evaluate(draw, texts) == await page.evaluate(draw, texts) == [1] * 100
    assert len(page.asked) == 1
    assert await page.evaluate(draw, ["\n\n".join(texts * 3)]) == [300]
    assert max(len(json.loads(body)["texts"][0]) for body in page.asked) < 60_000


async def test_a_text_that_is_replaced_or_too_long(page):
    draw = """async (texts) => {
        const { markdown, drawMarkdown, allRendered } = await import('/page/markdown.js');
        const [node, seen] = [markdown(''), []];
        for (const text of texts) {
            drawMarkdown(node, text);
            await allRendered();
            seen.push(node.textContent);
        }
        return seen;
    }"""
    long = "word " * 60_000 + "end"
    texts = ["- a\n- b\n- c\n", "*d*", "", "`e`", long]
    assert await page.evaluate(draw, texts) == ["abc", "d", "", "e", long]


async def test_without_the_server_the_text_is_plain_until_it_is_back(page):
    await page.route("**/markdown", lambda route: route.abort())
    await ask(page)
    await expect(page.locator(".prose")).to_have_js_property("textContent", ANSWER)
    await expect(page.locator(".prose")).to_have_css("opacity", "1")
    await page.unroute("**/markdown")
    await expect(page.locator(".prose strong")).to_have_text("注意：")
    await expect(page.locator(".prose .raw")).to_have_count(0)


async def test_a_thread_opens_at_its_end_though_its_heights_change(page, store):
    store.append("t", [(role, "# a\n" * 9 + f"**{at}**") for at in range(20) for role in ("user", "assistant")])
    await page.evaluate("location.hash = '#thread/t'")
    await expect(page.locator(".prose strong").last).to_have_text("19")
    await expect(page.locator(".prose strong").last).to_be_in_viewport()
