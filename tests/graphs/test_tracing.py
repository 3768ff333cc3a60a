"""What an OpenTelemetry instrumentor for LangChain sees."""

import pytest
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from unfray import Memory, create_agent
from unfray.testing import call
from unfray.tools import agent_tool


@pytest.fixture
def exporter():
    provider, instrumentor = TracerProvider(shutdown_on_exit=False), LangChainInstrumentor()
    provider.add_span_processor(SimpleSpanProcessor(spans := InMemorySpanExporter()))
    instrumentor.instrument(tracer_provider=provider)
    yield spans
    instrumentor.uninstrument()


def test_each_model_call_summary_and_tool_run_is_one_span_under_its_step(serve, run, store, exporter):
    provider = serve(
        [
            "They talked of this and that, and then of more.",
            call("clerk", task="Count"),
            "Three.",
            "Done.",
            "They talked of this and that, and then of counting.",
        ]
    )
    clerk = agent_tool(create_agent(provider.model(), name="clerk"), "Counts.")
    store.append("t", [("user", "Hi"), ("assistant", "ok")] * 3)
    run(create_agent(provider.model(), [clerk], memory=Memory(max_messages=6), checkpointer=store), "Count")

    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}

    def path(span):
        return [*path(spans[span.parent.span_id]), spans[span.parent.span_id].name] if span.parent else []

    kinds = [(span.attributes["openinference.span.kind"], path(span)) for span in spans.values()]
    assert [each for each in kinds if each[0] in ("LLM", "TOOL")] == [
        ("LLM", ["agent", "memory"]),
        ("LLM", ["agent", "model"]),
        ("LLM", ["agent", "tools", "clerk", "clerk", "model"]),
        ("TOOL", ["agent", "tools"]),
        ("LLM", ["agent", "model"]),
        *[("LLM", [])] * run.streams,  # the summary that follows a streamed answer
    ]
