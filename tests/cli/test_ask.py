import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from unfray.testing import Failure, Reply, author, call

TOOLS = '''
def weather(city: str) -> str:
    """The weather in a city."""
    print("looking it up")
    return f"Sunny in {city}"
'''


def test_only_the_answer_is_printed_and_the_thread_goes_on(cli, serve):
    provider = serve([call("calculator", expression="6 * 7"), "<think>Easy.</think>It is 42.", "A product."])
    assert cli("ask", "What is 6 * 7?", "--thread", "demo") == (0, "It is 42.\n", "")
    assert cli("ask", "What", "did I ask?", "--thread", "demo").out == "A product.\n"
    said = [message["content"] for message in provider.requests[-1]["messages"]]
    assert said == ["What is 6 * 7?", None, "42", "It is 42.", "What did I ask?"]


def test_flags_reach_the_request_and_json_reports_the_turn(cli, serve):
    provider = serve([call("weather", city="北京"), "晴。"])
    Path("tools.py").write_text(TOOLS)
    flags = ["--system", "Be brief.", "--language", "zh", "--tools", "tools.py", "--temperature", "0.1", "--json"]
    result = cli("ask", "天气？", *flags, "--max-tokens", "99", "--extra-body", '{"top_k": 5}', "--no-builtin-tools")
    report, request = json.loads(result.out), provider.requests[0]
    assert (report["answer"], report["stop_reason"], report["usage"]["calls"]) == ("晴。", "done", 2)
    assert report["tool_calls"][0]["result"] == "Sunny in 北京"
    assert result.err == "looking it up\n"
    assert (request["temperature"], request["max_tokens"], request["top_k"], len(request["tools"])) == (0.1, 99, 5, 1)
    assert request["messages"][0]["content"] == "Be brief.\n\n请一律用中文回答。"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_piped_input_goes_before_the_question(cli, serve, encoding):
    provider = serve(["ok"])
    cli("ask", "Translate.", piped="今天天气很好\r\n我们去公园\r\n".encode(encoding))
    assert provider.requests[0]["messages"][0]["content"] == "今天天气很好\n我们去公园\n\nTranslate."


def test_files_are_attached(cli, serve):
    provider = serve(["ok"])
    Path("notes.txt").write_text("Buy milk")
    Path("cat.png").write_bytes(b"\x89PNG" + bytes(20))
    cli("ask", "Look", "-a", "notes.txt", "-a", "cat.png")
    _, notes, image = provider.requests[0]["messages"][0]["content"]
    assert (notes["text"], image["image_url"]["url"][:14]) == ("[notes.txt]\nBuy milk", "data:image/png")


def test_writing_a_file_waits_for_approval(cli, serve):
    serve([call("write_file", path="a.txt", content="Hi"), "Written."])
    paused = cli("ask", "Write", "--files", ".", "--thread", "t")
    assert (paused.status, paused.out, Path("a.txt").exists()) == (3, "", False)
    assert "same tools as before" in cli("ask", "--resume", "--thread", "t", "-y").err
    assert cli("ask", "--resume", "--thread", "t", "--files", ".", "-y").out == "Written.\n"
    assert Path("a.txt").read_text() == "Hi"


def test_a_failed_turn_is_resumed(cli, serve):
    serve([Failure(402), "At last."])
    assert cli("ask", "Hi", "--thread", "t").status == 1
    assert cli("ask", "--resume", "--thread", "t").out == "At last.\n"


def test_an_answer_that_was_cut_off_is_told_beside_it(cli, serve):
    serve([Reply("So", finish="length")])
    result = cli("ask", "Hi")
    assert result.out == "So\n"
    assert "--max-tokens" in result.err


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--api-key", "sk-wrong-wrong-wrong"], "refused the API key"),
        (["--base-url", "DEAD"], "cannot be reached"),
        (["--db", "broken.py/threads.db"], "Cannot use the database"),
        (["--db", "."], "Cannot use the database"),
        (["--tools", "missing.py"], "no tools file"),
        (["--tools", "broken.py"], "broken.py, line 1: ZeroDivisionError"),
        (["--attach", "missing.png"], "Cannot attach"),
        (["--extra-body", "{"], "JSON object"),
        (["--approve", "nothing"], "the tools are"),
        (["--budget", "many"], "--budget"),
        (["--budget", "40"], "no room"),
        (["--files", "missing"], "missing"),
        (["--mcp", "broken.py"], "MCP file"),
        (["--colour"], "No such option"),
    ],
)
def test_a_mistake_gives_one_line_and_a_failing_status(cli, serve, args, complaint):
    serve(api_key="right")
    Path("broken.py").write_text("1 / 0")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        result = cli("ask", "Hi", *(a.replace("DEAD", f"http://127.0.0.1:{unheard.getsockname()[1]}") for a in args))
    assert (bool(result.status), result.out, result.err.count("\n")) == (True, "", 1)
    assert complaint in result.err
    assert "wrong-wrong" not in result.err


def test_a_base_url_without_a_model_is_one_line(cli):
    result = cli("ask", "Hi", "--base-url", "http://127.0.0.1:1/v1")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "UNFRAY_MODEL" in result.err


def test_doctor_passes_a_sound_setup(cli, serve):
    serve(["OK", call("calculator", expression="7391 * 604"), "4464164"])
    result = cli("doctor")
    assert result.status == 0
    assert [line[:2] for line in result.out.splitlines() if line[0] != " "] == ["ok"] * 4


def test_doctor_says_how_to_mend_each_fault(cli, serve):
    serve(api_key="right")
    result = cli("doctor", "--db", ".")
    assert result.status == 1
    assert "--db or UNFRAY_DB" in result.out
    assert "Check OPENAI_API_KEY" in result.out


def test_doctor_downloads_nothing(cli):
    assert "not downloaded yet" in cli("doctor").out


@pytest.mark.parametrize("command", [[], ["ask"], ["threads", "list"]])
def test_help_loads_nothing_heavy(command):
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "unfray", *command, "--help"], capture_output=True, text=True
    )
    assert shown.stdout.startswith("Usage: unfray")
    assert not any(name in shown.stderr for name in ("langchain", "langgraph", "pydantic", "numpy", " rich"))


@pytest.mark.parametrize(("summary", "verdict"), [("用户周五飞成都，订单号4719。", "ok  "), ("Booking 4719.", "FAIL")])
def test_a_thorough_doctor_tries_everything_in_the_chosen_language(cli, serve, summary, verdict):
    script = [
        "OK",
        call("calculator", expression="1"),
        "1",
        summary,
        "不客气",
        "设计午餐。",
        "先定汤。",
        "番茄蛋汤。",
        "<TASK_DONE>",
    ]
    serve([*script, *[author()] * 3])
    lines = cli("doctor", "--thorough", "--language", "zh").out.splitlines()[-4:]
    assert [line.partition(":")[0] for line in lines] == [
        "ok    tools",
        f"{verdict}  summary",
        "ok    play",
        "ok    chapter",
    ]


def test_a_wait_and_an_incomplete_answer_are_told_beside_the_answer(cli, serve):
    serve([Failure(429, headers={"Retry-After": "0.1"}), Reply("Half of", finish="pause_turn")])
    result = cli("ask", "Hi")
    assert (result.status, result.out) == (0, "Half of\n")
    assert "fake is rate-limited. Trying again in 0.1 s." in result.err
    assert "may be incomplete" in result.err
