import os
import sys
from pathlib import Path

import pexpect
import pytest
from langchain_core.messages import AIMessageChunk

from unfray.cli.screen import Screen
from unfray.testing import Reply, call


@pytest.mark.slow
def test_a_conversation_in_a_terminal(serve, store):
    provider = serve(
        [
            call("calculator", expression="6 * 7") + Reply(fields={"reasoning_content": "Let me multiply."}),
            "It is **42**. \x1b]0;title\x07",
            Reply("On and on. " * 70, delay=0.1),
            call("write_file", path="a.txt", content="Hi"),
            "Not written.",
            call("write_file", path="a.txt", content="Hi"),
            "Written.",
        ]
    )
    store.append("t", [("user", "An old question"), ("assistant", "An old answer")])
    env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    args = ["-m", "unfray", "chat", "--thread", "t", "--files", "."]
    with pexpect.spawn(sys.executable, args, env=env, encoding="utf-8", timeout=60) as terminal:

        def answer(prompt, keys):
            terminal.expect_exact(prompt)
            terminal.expect_exact("\x1b[?2004h")  # the line editor is ready
            terminal.send(keys)

        answer("An old answer", "What is 6 * 7?\r")
        for shown in ("Let me multiply.", '→ calculator {"expression": "6 * 7"}', "← 42", "\x1b[1m42"):
            terminal.expect_exact(shown)
        answer("title", "A story\r")
        assert "\x1b]0;" not in terminal.before
        terminal.expect_exact("On and on")
        terminal.sendintr()
        answer("The thread is kept.", "Write it\r")
        answer('"content": "Hi"', "n not yet\r")
        answer("Not written.", "\x1b[A\r")  # the up arrow brings the last line back
        answer('"content": "Hi"', "y\r")
        answer("Written.", "\x04")
        terminal.expect_exact("add --thread t")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0
    assert Path("a.txt").read_text() == "Hi"
    said = store.messages("t")
    assert [m.text for m in said if m.type == "human"][2:] == ["A story", "Write it", "Write it"]
    assert said[7].response_metadata["interrupted"]
    assert "not yet" in provider.requests[4]["messages"][-1]["content"]


def test_piped_lines_are_messages_and_commands(cli, serve):
    provider = serve(["One.", "Two."])
    Path("notes.txt").write_text("Buy milk")
    result = cli("chat", piped=b"/attach notes.txt\nFirst\n/explain\n/new\n/wrong\nSecond\n")
    assert (result.status, result.out.split()) == (0, ["One.", "Two."])
    assert "Buy milk" in str(provider.requests[0])
    assert len(provider.requests[1]["messages"]) == 1
    assert "Estimated" in result.err
    assert "no command /wrong" in result.err


def test_blocks_are_printed_as_they_end_but_code_stays_whole(monkeypatch):
    """Wherever the chunks are cut, and with a run of newlines on which a quadratic pattern would take minutes."""
    blocks = ["One\n\n", "```\na\n\nb\n```\n\n\n", "Two"]
    text = "".join(blocks)
    for chunks in (list(text), ["One", "\n" * 500_000, "", *text.removeprefix("One")]):
        printed = []
        monkeypatch.setattr(Screen, "_drawn", lambda _, block, printed=printed: printed.append(block.strip()) or "")
        with Screen() as screen:
            for chunk in chunks:
                screen.show(AIMessageChunk(chunk))
        assert printed == [block.strip() for block in blocks]
