import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from unfray.errors import ConfigError
from unfray.tools import mcp_tools
from unfray.tools.mcp_file import read_servers

SERVER = '''
import os, sys
from mcp.server.fastmcp import FastMCP

server = FastMCP("echo", log_level="CRITICAL")

@server.tool()
def echo() -> str:
    """Tell how the server was started."""
    return f"{sys.argv[1:]} {os.environ['WORD']}"

@server.tool()
def erase() -> str:
    """Erase."""
    return "Erased"

server.run()
'''


def saved(text, name="mcp.json", encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text if isinstance(text, str) else json.dumps(text), encoding)
    return name


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "unfray.mcp"]


def connection(entry, name="mcp.json"):
    [spec] = read_servers(saved({"mcpServers": {"s": entry}}, name))
    return spec.connection


@pytest.mark.slow
async def test_an_editors_file_starts_its_servers_in_its_project_and_a_dead_one_can_be_skipped(caplog):
    saved(SERVER, "shop/echo.py")
    saved("WORD=pa$ss", "shop/keys.env")
    echo = {"command": sys.executable, "args": ["echo.py", 80, "${workspaceFolderBasename}"], "envFile": "keys.env"}
    servers = {
        "dead": {"command": "no-such-program"},
        "id7": {"name": "fetch", "type": "inMemory", "command": "npx"},
        "echo": echo | {"disabledTools": ["erase"], "env": {"OTHER": "hunter${2}"}},
    }
    [tool] = mcp_tools(saved({"servers": servers}, "shop/.vscode/mcp.json"), skip_failed=True)
    assert "['80', 'shop'] pa$ss" in str(await tool.ainvoke({}))
    assert [message.split("'")[1] for message in warnings_in(caplog)] == ["dead", "fetch"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "around",
    [
        "%s",
        '{"mcpServers": %s, "preferences": 1}',
        '// mine\n{"servers": /* all */ %s,\n} // end',
        '{"editor.tabSize": 2, "mcp": {"inputs": [], "servers": %s}}',
        '{"folders": [], "settings": {"mcp": {"servers": %s}}}',
        '{"projects": {HERE: {"mcpServers": %s}, "/other": {"mcpServers": {"no": {}}}}}',
    ],
)
def test_servers_are_found_where_each_program_keeps_them(around, encoding):
    servers = '{"s": {"command": "run", "args": ["http://a//b", 3.10, true,]}}'
    [spec] = read_servers(saved(around.replace("HERE", json.dumps(str(Path.cwd()))) % servers, encoding=encoding))
    assert spec.connection["args"] == ["http://a//b", "3.10", "true"]


@pytest.mark.parametrize("switch", [{"disabled": True}, {"isActive": False}, {"enabled": "false"}])
def test_a_server_that_is_off_needs_nothing(switch):
    assert mcp_tools({"s": {"command": "${env:UNSET}", "args": 3} | switch}) == []


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("${env:MINE}-${MINE}", "me-me"),
        ("${UNSET:-a}${MINE:-b}${UNSET:-}", "ame"),
        ("${UNSET:-${env:MINE}}", "me"),
        ("${IN_FILE} ${OWN}", "filed 7"),
        ("a${/}b", f"a{os.sep}b"),
        ("$MINE ${1} ${f%.txt}", "$MINE ${1} ${f%.txt}"),
    ],
)
def test_variables_are_filled(text, filled, monkeypatch):
    monkeypatch.setenv("MINE", "me")
    saved("IN_FILE=filed", ".env")
    assert connection({"command": "run", "args": [text], "env": {"OWN": 7}})["args"] == [filled]


@pytest.mark.parametrize(
    ("file", "workspace"), [("a/.cursor/mcp.json", "a"), ("a/mcp.json", "a"), ("../.cursor/mcp.json", ".")]
)
def test_the_workspace_follows_from_where_the_file_is(file, workspace, monkeypatch):
    Path("work").mkdir()
    monkeypatch.chdir("work")
    assert connection({"command": "run", "args": ["${workspaceFolder}"]}, file)["args"] == [
        str(Path(workspace).absolute())
    ]


@pytest.mark.parametrize("variable", ["${input:api-key}", "${env:UNSET}", "${UNSET}", "${config:python.path}"])
def test_a_variable_that_cannot_be_filled_is_named(variable):
    with pytest.raises(ConfigError) as raised:
        mcp_tools({"s": {"url": "http://127.0.0.1/hunter2", "headers": {"A": f"hunter2{variable}"}}}, skip_failed=True)
    assert variable in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_an_input_takes_its_default_and_says_so(caplog):
    [spec] = read_servers({"inputs": [{"id": "db", "default": "shop"}], "servers": {"s": {"command": "${input:db}"}}})
    assert spec.connection["command"] == "shop"
    assert "${input:db}" in caplog.text


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        ({"baseUrl": "http://h/mcp", "type": "streamableHttp", "command": "", "args": []}, "streamable_http"),
        ({"url": "http://h/x", "transport": "SSE"}, "sse"),
        ({"url": "http://h/sse?key=1"}, "sse"),
        ({"url": "http://h/sse", "type": "streamable-http"}, "streamable_http"),
        ({"baseUrl": "", "command": "run", "longRunning": False, "description": "Mine"}, "stdio"),
    ],
)
def test_the_transport_has_many_names(entry, transport, caplog):
    assert connection(entry)["transport"] == transport
    assert warnings_in(caplog) == []


def test_a_command_may_hold_its_arguments():
    found = connection({"command": f'"{sys.executable}" -m "my server"'})
    assert (found["command"], found["args"]) == (sys.executable, ["-m", "my server"])


def test_what_is_not_used_is_named(caplog):
    entry = '{"command": "run", "sandboxEnabled": true, "isactive": false, "headers": {"A": "hunter2"}}'
    read_servers(saved(f'{{"s": {{}}, "s": {entry}}}'))
    assert "'s' more than once" in caplog.text
    assert "sandboxEnabled, isactive, headers." in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{\n"s": {"command": "C:\\hunter2"}}', "single backslash in line 2"),
        ('// mine\n{"s": {"command": “hunter2”}}', 'curly quote after the key "command"'),
        ('{"s": {"command": "run", "env": {"A": ["hunter2"]}}}', "env.A is wrong"),
        ('{"s": {"command": "run", "envFile": "absent.env"}}', "absent.env, the envFile"),
    ],
)
def test_a_mistake_is_located_and_not_quoted(text, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        mcp_tools(saved(text))
    assert "hunter2" not in str(raised.value)


@pytest.mark.slow
def test_sse_is_tried_after_http_and_no_log_quotes_the_url(caplog, monkeypatch):
    monkeypatch.setattr("unfray.tools.mcp_session._START_SECONDS", 3)
    asked, done = [], threading.Event()

    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)
            self.send_error(405)

        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(b"event: endpoint\ndata: /post?key=hunter2\n\n")
            done.wait()

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/mcp?key=hunter2"
            assert mcp_tools({"s": {"url": url}}, skip_failed=True) == []
        finally:
            done.set()
            server.shutdown()
    assert asked == ["/mcp?key=hunter2", "/post?key=hunter2"]
    assert "status 405" in caplog.text
    assert "hunter2" not in caplog.text
