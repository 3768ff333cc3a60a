import base64
import json

import openai
import pytest

from unfray.testing import Failure


def answer(request):
    return Failure(400, "no") if "file_data" in json.dumps(request) else "Noted."


def with_file(text, name, data):
    file = {"filename": name, "file_data": f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"}
    return [{"type": "text", "text": text}, {"type": "file", "file": file}]


@pytest.mark.parametrize("kind", ["pdf", "docx"])
@pytest.mark.slow
def test_a_clients_file_reaches_the_model_as_text_and_stays_in_one_thread(agent_site, chat, store, pdf, docx, kind):
    data = pdf(["房租是九百元"]) if kind == "pdf" else docx("房租是九百元")
    client = chat(agent_site(answer))
    for said in (with_file("Read it", f"lease.{kind}", data), "How much?", "Sure?"):
        assert client.say(said) == "Noted."
        assert str(agent_site.provider.requests[-1]).count("房租是九百元") == 1
    assert [len(store.messages(thread.id)) for thread in store.threads()] == [6]


@pytest.mark.slow
def test_a_clients_damaged_file_is_refused_and_the_chat_goes_on(agent_site, chat, docx):
    client = chat(agent_site(answer))
    with pytest.raises(openai.APIStatusError, match="is damaged") as refusal:
        client.say(with_file("Read it", "lease.docx", docx("Cut")[:-30]))
    assert refusal.value.status_code < 500
    assert client.say("Never mind") == "Noted."
