import pytest
from langchain.agents import create_agent

from unfray import Memory
from unfray.middleware import MemoryMiddleware


@pytest.fixture
def deep_agent():
    return pytest.importorskip("deepagents").create_deep_agent


@pytest.fixture(params=["langchain", "deepagents"])
def make(request):
    """Their agent with our memory, after any other middleware."""
    create = create_agent if request.param == "langchain" else request.getfixturevalue("deep_agent")

    def make(model, tools=(), *, memory=None, before=(), **options):
        middleware = [*before, MemoryMiddleware(memory or Memory(max_messages=4))]
        return create(model, list(tools), middleware=middleware, **options)

    return make
