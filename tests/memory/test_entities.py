"""Entities from a small model. The replies marked GRANITE are those of Granite 3.3 2B."""

import json

import pytest

from unfray import extract_entities
from unfray.memory.entities import Entities
from unfray.testing import ScriptedModel
from unfray.text import is_chinese

GRANITE_INVENTS = (
    '{"entities": [{"name": "杭州", "type": "place", "facts": {}}, '
    '{"name": "团子", "type": "pet", "facts": {"name": "团子", "age": "三岁"}}, '
    '{"name": "未知", "type": "other", "facts": {}}]}'
)  # some of its entities are left out
GRANITE_RAMBLES = (
    '{"entities":[{"name":"赵敏","type":"person","facts":{"过敏：花生; 设备：小米手机}}]} '
    '这段文本引入了赵敏的新信息，包括她的过敏和使用设备。":"这段文本引入了赵敏的新信息，包括她的过敏和使用设备。"}}]}'
)  # its rambling is shortened
NOTHING = '{"entities": []}'


def test_a_name_with_no_facts_must_be_in_the_text():
    found = extract_entities("我在杭州。我的猫叫团子，三岁了。", ScriptedModel([GRANITE_INVENTS]))
    assert list(found) == ["杭州", "团子"]


def test_facts_are_read_from_a_key_that_was_never_closed():
    found = extract_entities("我同事赵敏对花生过敏，她用的是小米手机。", ScriptedModel([GRANITE_RAMBLES]))
    assert found["赵敏"]["facts"] == {"过敏": "花生", "设备": "小米手机"}


@pytest.mark.parametrize("key", ["meeting at 10:30", "path /users/{id}", "og:title", "route /a/{id}: method"])
def test_a_key_may_hold_a_colon_or_a_brace(key):
    reply = json.dumps({"entities": [{"name": "Ann", "facts": {key: "yes"}}]})
    assert extract_entities("Ann.", ScriptedModel([reply]))["Ann"]["facts"] == {key: "yes"}


def test_a_server_is_told_that_facts_are_required_but_a_reply_without_them_is_read(serve):
    provider = serve(['{"entities":[{"name":"赵敏","type":"person"}]}'])  # as Granite answered while they were not
    assert extract_entities("赵敏对花生过敏。", provider.model()) == {"赵敏": {"type": "person", "facts": {}}}
    assert "'required': ['name', 'type', 'facts']" in str(provider.requests[0]["response_format"])


@pytest.mark.parametrize("text", ["我搬到上海了。", "I moved to Rome."])
def test_the_embedded_model_is_shown_examples_in_the_language_of_the_text(serve, text):
    provider = serve([NOTHING])
    extract_entities(text, provider.model(metadata={"embedded": True}))
    _, *examples, last = (message["content"] for message in provider.requests[0]["messages"])
    question = last.rpartition("</text>")[2]
    assert text in last and is_chinese(question) == is_chinese(text)
    assert [asked.rpartition("</text>")[2] for asked in examples[::2]] == [question] * 2
    for answer in examples[1::2]:
        facts = Entities.model_validate_json(answer).entities[0].facts
        assert is_chinese(" ".join(facts)) == is_chinese(text)


@pytest.mark.parametrize("options", [{}, {"metadata": {"embedded": True}, "context_window": 1000}])
def test_other_models_and_small_windows_go_without_examples(serve, options):
    provider = serve([NOTHING])
    extract_entities("我搬到上海了。", provider.model(**options))
    assert len(provider.requests[0]["messages"]) == 2
