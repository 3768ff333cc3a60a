"""Example turns for the embedded model's list of entities.

Told the rules alone, it names attributes in English, lists mere words and misses what changed.
"""

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from unfray.messages.marks import as_json
from unfray.text import Phrase, is_chinese

_TEXTS = [
    Phrase(
        "<text>\nUser: I'm Jo Reed, a nurse in Leeds. My brother Sam is 30 and drives a Ford.\n</text>",
        "<text>\nUser: 我是陈静，在南京当护士。我哥叫陈峰，三十岁，开一辆比亚迪。\n</text>",
    ),
    Phrase(
        "Known entities:\n- User (person): name: Jo Reed; home: Leeds; job: nurse\n\n"
        "<text>\nAssistant: Nursing is hard work.\nUser: I am a teacher these days.\n</text>",
        "已知实体：\n- 用户 (person): 姓名: 陈静; 住址: 南京; 职业: 护士\n\n"
        "<text>\nAssistant: 护士很辛苦吧？\nUser: 我改行当老师了。\n</text>",
    ),
]
_ENGLISH_FACTS = [
    {
        "User": {"name": "Jo Reed", "home": "Leeds", "job": "nurse"},
        "Sam": {"relation": "the user's brother", "age": "30", "car": "Ford"},
    },
    {"User": {"job": "teacher"}},
]
_CHINESE_FACTS = [
    {
        "用户": {"姓名": "陈静", "住址": "南京", "职业": "护士"},
        "陈峰": {"关系": "用户的哥哥", "年龄": "三十岁", "汽车": "比亚迪"},
    },
    {"用户": {"职业": "老师"}},
]


def example_turns(question: str) -> list[BaseMessage]:
    """Texts that end with the question, in its language, each with its answer."""
    turns: list[BaseMessage] = []
    for text, people in zip(_TEXTS, _CHINESE_FACTS if is_chinese(question) else _ENGLISH_FACTS, strict=True):
        entities = [{"name": name, "type": "person", "facts": facts} for name, facts in people.items()]
        turns += [HumanMessage(f"{text.like(question)}\n\n{question}"), AIMessage(as_json({"entities": entities}))]
    return turns
