import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from unfray import UnfrayError, create_agent
from unfray.testing import ScriptedModel, call
from unfray.tools import mcp_tools

SERVER = '''
import os
from mcp.server.fastmcp import FastMCP

server, seen = FastMCP("notes", log_level="CRITICAL"), []

@server.tool()
def note(text: str) -> str:
    """Take a note."""
    seen.append(text)
    return f"{os.environ['OWNER']} has {len(seen)} notes"

@server.tool()
def fail() -> str:
    """Fail."""
    raise ValueError("No ink")

@server.tool()
def die() -> str:
    """Crash."""
    os._exit(1)

if port := os.environ.get("PORT"):
    server.settings.port = int(port)
server.run("streamable-http" if port else "stdio")
'''


@pytest.mark.slow
def test_the_tools_of_a_real_server_work_sync_and_async_and_after_it_died(serve, invoke):
    Path("server.py").write_text(SERVER)
    entry = {"command": sys.executable, "args": [str(Path("server.py").absolute())], "env": {"OWNER": "Mei"}}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"notes": entry, "off": {"disabled": True}}}), "utf-8-sig")
    tools = mcp_tools("mcp.json")

    def result(way, reply):
        provider = serve([reply, "ok"])
        type(invoke)(way)(create_agent(provider.model(), tools), "Go")
        return provider.requests[1]["messages"][-1]["content"]

    assert result("invoke", call("note", text="a")) == "Mei has 1 notes"
    assert result("astream", call("note", text="b")) == "Mei has 2 notes"
    assert "No ink" in result("ainvoke", call("fail"))
    assert result("invoke", call("die")).startswith("Error")
    assert result("invoke", call("note", text="c")) == "Mei has 1 notes"


@contextmanager
def listening(port):
    env = os.environ | {"PORT": str(port), "OWNER": "Mei"}
    with subprocess.Popen([sys.executable, "-c", SERVER], env=env) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.05)
            yield
        finally:
            server.kill()


@pytest.mark.slow
def test_a_server_at_a_url_is_named_while_it_is_down_and_found_again_after_a_restart():
    def result():
        model = ScriptedModel([call("note", text="a"), "ok"])
        return create_agent(model, tools).invoke("Go")["messages"][-2].text

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with listening(port):
        with pytest.raises(UnfrayError, match="status 404"):
            mcp_tools({"notes": {"url": f"http://127.0.0.1:{port}/wrong"}})
        tools = mcp_tools({"notes": {"url": f"http://127.0.0.1:{port}/mcp"}})
        assert result() == "Mei has 1 notes"
    with listening(port):
        model = ScriptedModel([call("note", text="a") + call("note", text="b") + call("note", text="c"), "ok"])
        results = create_agent(model, tools).invoke("Go")["messages"][2:-1]
        assert sorted(each.text for each in results) == [f"Mei has {n} notes" for n in (1, 2, 3)]
    assert "MCP server 'notes'" in result()
    with listening(port):
        assert result() == "Mei has 1 notes"


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("missing.json", "Cannot read"),
        ({"mcpServers": []}, "are given as"),
        ({"mcpServers": {"x": {}}}, "needs a command or a url"),
        ({"mcpServers": {"x": {"command": "no-such-program"}}}, "'x' did not start"),
    ],
)
def test_a_server_that_cannot_be_used_is_named(config, complaint):
    with pytest.raises(UnfrayError, match=complaint):
        mcp_tools(config)
