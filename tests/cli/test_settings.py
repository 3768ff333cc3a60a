import json
from pathlib import Path

import pytest

from unfray import chat_model
from unfray.errors import ConfigError
from unfray.settings import settings


def write_env(*lines, name=".env", encoding="utf-8"):
    Path(name).write_bytes("\r\n".join(lines).encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    "form",
    [
        "{}={}",
        'export {}="{}" # mine',
        "SET {}={}",
        'set "{}={}"',
        '$env:{} = "{}"',
        "$Env:{}='{}';",
        'setx {} "{}"',
    ],
)
def test_a_file_is_read_as_windows_saves_it(form, encoding, monkeypatch, caplog):
    monkeypatch.delenv("UNFRAY_DB")
    lines = [form.format("UNFRAY_DB", r"C:\new folder\threads.db"), form.format("UNFRAY_MODEL", "qwen")]
    write_env("# 这是我的模型设置，请不要把密钥告诉别人", "REM UNFRAY_KEY=old", *lines, encoding=encoding)
    found = settings()
    assert (found.db, found.model, found.key) == (r"C:\new folder\threads.db", "qwen", None)
    assert ".env" not in caplog.text


@pytest.mark.parametrize(
    ("environment", "file", "wins"),
    [
        ({"OPENAI_API_BASE": "a"}, [], "a"),
        ({}, ["openai_api_base=a"], "a"),
        ({"OPENAI_API_BASE": "a", "OPENAI_BASE_URL": "b"}, [], "b"),
        ({}, ["OPENAI_BASE_URL=b", "OPENAI_API_BASE=a"], "b"),
        ({"OPENAI_API_BASE": "a"}, ["OPENAI_BASE_URL=b"], "a"),
        ({"OPENAI_BASE_URL": ""}, ["HOST=a", "OPENAI_API_BASE=${HOST}"], "a"),
    ],
)
def test_which_address_wins(environment, file, wins, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    write_env(*file)
    assert settings().base_url == wins


def test_the_key_goes_to_the_address_of_the_other_name(cli, serve, monkeypatch):
    provider = serve(["Hello"], api_key="hunter22")
    monkeypatch.delenv("OPENAI_BASE_URL")
    write_env(f"OPENAI_API_BASE={provider.base_url}", "OPENAI_API_KEY=hunter22")
    assert cli("ask", "Hi").out == "Hello\n"


@pytest.mark.parametrize(
    "line", ["OPENAI_API_BASE＝http://h/v1", "OPENAI_BASE_URL: http://h/v1", '$env:OPENAI_BASE_URL="http://h/v1']
)
def test_no_key_goes_to_openai_while_an_address_cannot_be_read(line):
    write_env("OPENAI_API_KEY=hunter22", "", line)
    with pytest.raises(ConfigError, match="line 3 was not understood"):
        chat_model("qwen")


def test_a_command_warns_once_of_a_line_that_it_skips(cli, serve):
    serve(["Hello"])
    write_env("another program's line", "UNFRAY_KEY hunter22")
    assert cli("ask", "Hi").err == ".env, line 2 was not understood. Write it as NAME=value.\n"


def test_doctor_says_where_each_setting_came_from_and_shows_no_secret(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter22")
    write_env("# Mine", "", "OPENAI_API_BASE=http://me:hunter/2@h/v1?k=hunter3", "UNFRAY_CONTEXT_WINDOW=many")
    result = cli("doctor", "--model", "qwen", "--key", "hunter4")
    assert result.status == 1
    assert "hunter" not in result.out + result.err
    assert "It is set in .env, line 4" in result.out
    assert {
        "UNFRAY_MODEL: qwen (from the flag --model)",
        "OPENAI_API_BASE: http://***@h/v1?*** (from .env, line 3)",
        "OPENAI_API_KEY: set (from the environment)",
        "UNFRAY_TOOL_CALLING: not set (default)",
    } <= {line.strip() for line in result.out.splitlines()}


@pytest.mark.parametrize(
    ("name", "line", "warning"),
    [
        (".env.txt", "A=hunter2", ".env.txt is not read"),
        ("../.env", "A=hunter2", "parent folder"),
        (".env", "hunter2", "line 1 was not understood"),
        (".env", "OPENAI_API_KEY＝hunter2", "full-width"),
        (".env", "UNFRAY_KEY=“hunter2”", "curly quotes"),
        (".env", "OPENAI_API_KEY=${UNSET}", "${UNSET}, which is not set"),
        (".env", "OPEN_AI_API_KEY=hunter2", "Did you mean OPENAI_API_KEY?"),
        (".env", "OPENAI_MODEL_NAME=a", "Did you mean UNFRAY_MODEL?"),
        (".env", "BASE_URL=a", "Did you mean OPENAI_BASE_URL?"),
        (".env", "UNFRAY_COLOUR=a", "not one of unfray's settings"),
        (".env", "UNFRAY_BUDGET=900", "--budget"),
        (".env", "UNFRAY_DB=a", "(.env, line 1) is overridden by UNFRAY_DB (the environment)"),
    ],
)
def test_doctor_points_out_a_near_miss(cli, monkeypatch, name, line, warning):
    Path("work").mkdir()
    monkeypatch.chdir("work")
    write_env(line, name=name)
    result = cli("doctor")
    [said] = [line for line in result.out.splitlines() if line.startswith("warn")]
    assert warning in said
    assert "hunter2" not in result.out
    assert (result.status, result.err) == (0, "")


@pytest.mark.slow
def test_commands_warn_of_a_dead_mcp_server_and_go_on(cli, serve):
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"dead": {"command": "no-such-program"}}}))
    assert "warn  mcp: The MCP server 'dead' did not start" in cli("doctor", "--mcp", "mcp.json").out
    serve(["Hello"])
    result = cli("ask", "Hi", "--mcp", "mcp.json")
    assert (result.status, result.out) == (0, "Hello\n")
    assert "'dead' did not start" in result.err
