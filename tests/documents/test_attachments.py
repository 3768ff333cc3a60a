import json
import threading

import pytest

from unfray import Memory, ModelError, create_agent
from unfray.documents import reading
from unfray.errors import InputError
from unfray.messages import to_openai, user
from unfray.messages.media import attachment
from unfray.testing import Failure, call


def refusing_files(words):
    return lambda request: Failure(400, words) if "file_data" in json.dumps(request) else "Noted."


def last(provider):
    return json.dumps(provider.requests[-1], ensure_ascii=False)


@pytest.mark.slow
def test_a_model_that_takes_pdfs_gets_the_file_alone_and_a_word_file_as_text(serve, invoke, pdf, docx):
    provider = serve(["ok"])
    invoke(create_agent(provider.model()), message := user("Compare", files=[pdf(["Rent"]), docx("房租")]))
    _, file, text = parts = provider.requests[0]["messages"][0]["content"]
    assert (file.keys(), text) == ({"type", "file"}, {"type": "text", "text": "[attachment]\n房租"})
    assert to_openai(message)["content"] == parts


@pytest.mark.parametrize("words", ["file input is not supported", "no"])
def test_a_model_that_refuses_the_file_gets_its_text_in_every_turn(serve, run, store, pdf, words):
    provider = serve(refusing_files(words))
    graph = create_agent(provider.model(), checkpointer=store)
    run(graph, user("Read it", files=pdf(["房租是九百元"])))
    assert "房租是九百元" in last(provider)
    before = len(provider.requests)
    run(graph, "And again")
    assert "房租是九百元" in last(provider) and len(provider.requests) == before + 1


def test_a_model_known_to_take_no_pdfs_is_not_sent_one(serve, invoke, pdf):
    provider = serve(["ok"])
    invoke(create_agent(provider.model(profile={"pdf_inputs": False})), user(files=pdf(["Rent"])))
    assert provider.requests[0]["messages"][0]["content"] == "[attachment]\nRent"


def test_a_scan_that_the_model_refuses_says_that_it_has_no_text(serve, invoke, pdf):
    graph = create_agent(serve(refusing_files("no")).model())
    with pytest.raises(ModelError, match="attachment has no text"):
        invoke(graph, user("Read it", files=pdf([])))


def test_a_damaged_word_file_is_refused_at_once(docx):
    with pytest.raises(InputError, match="is damaged"):
        user(files=docx("Cut")[:-30])


async def test_a_file_block_is_read_once_and_off_the_event_loop(serve, store, pdf, monkeypatch):
    readers, extract = [], reading._extract
    monkeypatch.setattr(reading, "_extract", lambda data: readers.append(threading.current_thread()) or extract(data))
    graph = create_agent(serve(lambda _: "ok").model(), checkpointer=store)
    for content in ([attachment(pdf(["Rent"]))], "Again"):
        reading.forget()
        await graph.ainvoke({"role": "user", "content": content}, {"configurable": {"thread_id": "t"}})
    assert len(readers) == 1 and readers[0] is not threading.current_thread()


@pytest.mark.parametrize(
    ("filler", "fact", "question"),
    [
        (
            "Clause {} covers the usual duties.",
            "The tower key is under the anvil.",
            "Where is the tower key?",
        ),
        ("第{}条规定了双方通常的义务。", "灯塔的钥匙藏在铁砧下面。", "灯塔的钥匙在哪里？"),
    ],
)
@pytest.mark.parametrize("turns_between", [None, 0, 12])
def test_a_long_document_is_quoted_by_passage(serve, invoke, store, pdf, filler, fact, question, turns_between):
    pages = [[filler.format(40 * page + line) for line in range(40)] for page in range(30)]
    pages[17][9] = fact
    provider = serve(lambda _: "Noted. " * 80)
    graph = create_agent(provider.model(), checkpointer=store, memory=Memory(max_tokens=4000))
    invoke(graph, user(question if turns_between is None else "Keep this", files=pdf(*pages)))
    if turns_between is not None:
        for said in [*["Nice weather"] * turns_between, question]:
            invoke(graph, said)
    assert fact in last(provider).partition("<history>")[2]
    assert any(fact in str(hit) for hit in store.search(question))


@pytest.mark.slow
def test_search_history_reaches_the_document_in_hand(serve, invoke, store, docx):
    paragraphs = [f"Clause {number} covers the usual duties." for number in range(1200)]
    paragraphs[700] = "The key is under the anvil."
    provider = serve([call("search_history", query="anvil"), "ok"])
    graph = create_agent(provider.model(), checkpointer=store, memory=Memory(max_tokens=4000))
    state = invoke(graph, user("Look", files=docx(*paragraphs)))
    assert "under the anvil" in state["messages"][-2].content
