"""What `unfray doctor` has the user's own model do. Each trial says how it went, or raises what to change."""

from langchain_core.language_models import BaseChatModel

from unfray import Memory, RolePlaying, create_agent, create_writer
from unfray.cli.play_screen import ending_of
from unfray.errors import ConfigError
from unfray.roleplay.script import turns_of
from unfray.text import Phrase, harmless, is_chinese, language_rule, one_line
from unfray.tools import calculator

_SUM = Phrase("Calculate 7391 * 604 with the tool.", "请用工具计算 7391 * 604。")
_FACT = Phrase("I fly to Lisbon on Friday, and my booking number is 4719.", "我星期五飞成都，订单号是4719。")
_NOTED, _THANKS = Phrase("Noted.", "记住了。"), Phrase("Thanks.", "谢谢。")
_CAST = Phrase("cook|restaurant owner|Plan a two-course lunch", "厨师|餐厅老板|设计一份两道菜的午餐")
_STORY = Phrase("A story about a ferry that is late", "写一个渡船晚点的故事")
_LENGTH = 300


def tools(model: BaseChatModel, language: str) -> str:
    state = create_agent(model, [calculator], max_steps=2).invoke(_SUM.like(language_rule(language)))
    if not any(message.type == "tool" and message.status == "success" for message in state["messages"]):
        raise ConfigError("The model did not call the calculator. Try --tool-calling prompt, or another model.")
    return "the model called the calculator"


def summary(model: BaseChatModel, language: str) -> str:
    fact, noted, thanks = (words.like(language_rule(language)) for words in (_FACT, _NOTED, _THANKS))
    state = create_agent(model, memory=Memory(max_messages=1)).invoke([fact, ("assistant", noted), thanks])
    text = state.get("summary", "")
    if "4719" not in text:
        raise ConfigError(
            f"The summary lost a number that it was to keep. Keep recall on, or try a larger model: {_shown(text)}"
        )
    return _in(language, text)


def play(model: BaseChatModel, language: str) -> str:
    assistant, user, task = _CAST.like(language_rule(language)).split("|")
    result = RolePlaying(assistant, user, task, model=model, output_language=language, max_rounds=2).run()
    if result.stop_reason not in ("task_done", "max_rounds") or not result.rounds:
        raise ConfigError(f"{ending_of(result)} Try a larger model.")
    return f"ended with {result.stop_reason}; {_in(language, turns_of('assistant', result.messages)[0])}"


def chapter(model: BaseChatModel, language: str) -> str:
    order = {"topic": _STORY.like(language_rule(language)), "length": _LENGTH, "chapters": 1, "language": language}
    state = create_writer(model).invoke(order)
    written = state["report"][0]["written"]
    if not _LENGTH / 2 < written < _LENGTH * 2:
        raise ConfigError(f"Asked for {_LENGTH}, the model wrote {written}. Raise --max-tokens, or try another model.")
    return f"{written} of {_LENGTH} in {state['usage']['calls']} calls; {_in(language, state['messages'][-1].text)}"


ALL = [tools, summary, play, chapter]


def _in(language: str, text: str) -> str:
    if is_chinese(text) != is_chinese(language_rule(language)):
        raise ConfigError(f"The model did not write in {language}. Try one that knows it better: {_shown(text)}")
    return _shown(text)


def _shown(text: str) -> str:
    return f'"{harmless(one_line(text, 120))}"'
