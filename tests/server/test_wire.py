import json
from datetime import date

import pytest
from langchain_core.messages import AIMessageChunk, HumanMessage

from unfray.server.wire import json_text, plain


@pytest.mark.parametrize(
    "value",
    [
        {"delta": [AIMessageChunk("你好", id="a")], "node": "model"},
        {"half": "a\ud83d", "\udc00": ["\ud83d", "\ude00"]},
        {"score": float("nan"), "limits": [float("inf"), 10**30]},
        {1: date(2030, 1, 2), (2, 3): "left out", "other": object()},
    ],
)
def test_the_text_of_a_value_is_strict_json_of_its_plain_form(value):
    assert json_text(value).encode() == json.dumps(plain(value), ensure_ascii=False, allow_nan=False).encode()


def test_a_message_is_written_with_its_extra_fields():
    message = HumanMessage("Hi", metadata={"room": 7})
    assert json.loads(json_text(message)) == dict(message)
