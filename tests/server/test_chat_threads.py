"""Which thread a chat client's request belongs to."""

import json
import random

import pytest

from unfray import Memory

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # LangServe's own


def threads(store):
    return sorted([message.text for message in store.messages(info.id)] for info in store.threads())


@pytest.mark.usefixtures("db")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
def test_a_client_that_keeps_five_messages_ends_with_one_exact_thread(agent_site, chat, store, numbered, stream):
    mei = chat(agent_site(numbered, memory=Memory(max_messages=6)), window=5, stream=stream)
    mei.say("我的猫对鸡肉过敏。")
    for turn in range(24):
        mei.say("继续" if turn % 3 else f"Tell me about topic {turn}")
        for _ in range([0, 1, 0, 0, 2][turn % 5]):
            mei.regenerate()
    mei.say("我的猫对什么过敏？")
    assert threads(store) == [mei.texts]
    assert "鸡肉" in str([body for body in agent_site.provider.requests if "running summary" not in str(body)][-1])


@pytest.mark.parametrize("window", [3, 4, 5, None])
def test_a_model_that_always_says_the_same_keeps_its_thread(agent_site, chat, store, window):
    client = chat(agent_site(lambda _: "OK"), window=window)
    for turn in range(8):
        client.say(f"Note {turn}")
    assert threads(store) == [client.texts]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_people_who_say_much_the_same_never_see_each_others_words(agent_site, chat, seed):
    url, dice = agent_site(lambda _: "Hello! How can I help you today?"), random.Random(seed)
    people = {name: chat(url, window=dice.choice([3, 5, None])) for name in ("ann", "bob", "cyd")}
    for turn in range(36):
        name, person = dice.choice(sorted(people.items()))
        if len(person.messages) > 2 and dice.random() < 0.2:
            person.regenerate()
        else:
            person.say(dice.choice(["Hi", "Go on", f"{name}'s secret {turn}"]) if person.messages else "Hi")
        seen = str(agent_site.provider.requests[-1])
        assert [other for other in people if other != name and f"{other}'s secret" in seen] == []


def test_a_preset_greeting_does_not_lead_into_anothers_thread(agent_site, chat):
    url = agent_site(["Noted.", "Hello! How can I help you today?", "Nobody I know."])
    ann, bob = chat(url), chat(url)
    ann.say("My PIN is 4711")
    bob.messages = [{"role": "assistant", "content": ann.say("Hi")}]
    bob.say("Who am I?")
    assert "4711" not in str(agent_site.provider.requests[-1])


def test_an_edit_forks_and_can_be_regenerated_there(agent_site, chat, store, numbered):
    client = chat(agent_site(numbered), window=3)
    for text in ("One", "Two", "Three", "Four"):
        client.say(text)
    before = client.texts
    client.edit(4, "Drei")
    client.regenerate()
    client.say("Vier")
    assert threads(store) == sorted([before, client.texts])
    assert "One" in str(agent_site.provider.requests[-1])  # which the client no longer sends


def test_an_earlier_message_that_is_changed_in_place_forks_once(agent_site, chat, store, numbered):
    client = chat(agent_site(numbered))
    for text in ("One", "My password is hunter2", "Three"):
        client.say(text)
    before, client.messages[2]["content"] = client.texts, "Nothing"
    client.say("Four")
    client.say("Five")
    assert threads(store) == sorted([before, client.texts])
    assert "hunter2" not in str(agent_site.provider.requests[-1])


@pytest.mark.parametrize("change", ["cut", "edited", "older", "thought", "dropped"])
def test_a_last_answer_that_the_client_has_otherwise_stays_in_its_thread(agent_site, chat, store, numbered, change):
    client = chat(agent_site(numbered), window=5)
    client.say("One")
    older = client.say("Two")
    last = client.regenerate()
    kept = {"cut": last[:9], "edited": "Quite another", "older": older, "thought": f"<think>Hm</think>\n{last}"}
    client.messages[-1:] = [{"role": "assistant", "content": kept[change]}] if change in kept else []
    client.say("Three")
    client.say("Four")
    assert threads(store) == [[text.removeprefix("<think>Hm</think>\n") for text in client.texts]]


def test_search_results_that_came_with_a_question_leave_with_the_next(agent_site, chat, store, numbered):
    client = chat(agent_site(numbered), stream=True)
    for text in ("What is in the file?", "And on page two?", "Thanks"):
        wrapped = {"role": "user", "content": f"### Task:\nUse this.\n<context>Page {text[:2]}</context>\n{text}"}
        client.messages.append({"role": "user", "content": text})
        client.send([*client.messages[:-1], wrapped])
    client.say("Bye")
    assert [texts[1:] for texts in threads(store)] == [client.texts[1:]]


@pytest.mark.parametrize("role", ["system", "user"])
def test_prompts_that_are_injected_in_the_middle_are_read_and_not_recorded(agent_site, chat, store, numbered, role):
    client = chat(agent_site(numbered))
    client.messages.append({"role": "assistant", "content": "Welcome, traveller."})
    for turn in range(8):
        client.messages.append({"role": "user", "content": f"Step {turn}"})
        sent, note = client.messages[-7:], {"role": role, "content": f"[Note {turn}]"}
        client.send([*sent[:-3], note, *sent[-3:]] if turn > 1 else sent)
    assert threads(store) == [client.texts]
    assert str(agent_site.provider.requests[-1]).count("[Note") == 1


def test_a_clients_own_summary_does_not_take_the_place_of_the_history(agent_site, chat, store, numbered):
    client = chat(agent_site(numbered))
    for turn in range(8):
        client.messages.append({"role": "user", "content": f"Step {turn}"})
        summary = [{"role": "user", "content": f"Summary up to {turn}"}, {"role": "assistant", "content": "Noted."}]
        client.send([*summary, *client.messages[-3:]] if turn > 2 else None)
    assert threads(store) == [client.texts]


def test_a_history_from_elsewhere_starts_a_thread_that_holds_it(agent_site, chat, store, numbered):
    client = chat(agent_site(numbered))
    client.messages = [{"role": "user", "content": "Earlier"}, {"role": "assistant", "content": "Another model's"}]
    client.say("One")
    client.messages += [{"role": "user", "content": "Aside"}, {"role": "assistant", "content": "The other again"}]
    client.say("Two")
    assert threads(store) == [client.texts]


def test_a_changing_system_prompt_replaces_the_last(agent_site, chat, store, numbered):
    client = chat(agent_site(numbered, system_prompt="House rules."))
    for minute in range(3):
        client.system = f"It is 10:0{minute}."
        client.say("What time is it?")
    assert agent_site.provider.requests[-1]["messages"][0]["content"] == "House rules.\n\nIt is 10:02."
    assert threads(store) == [client.texts]


@pytest.mark.parametrize("header", ["X-Thread-Id", "X-OpenWebUI-Chat-Id"])
def test_a_header_names_the_thread_and_an_edit_branches_within_it(agent_site, chat, store, numbered, header):
    client = chat(agent_site(numbered), headers={header: "t"})
    client.say("One")
    client.regenerate()
    client.say("Two")
    client.say("Three")
    client.edit(2, "Zwei")
    assert (client.thread_id, threads(store)) == ("t", [client.texts])


@pytest.mark.slow
def test_a_lone_message_goes_on_unless_the_client_sends_whole_histories(agent_site, chat, store, numbered):
    url = agent_site(numbered)
    brief, whole = (
        chat(url, headers={"X-Thread-Id": "a"}, window=1),
        chat(url, headers={"X-OpenWebUI-Chat-Id": "b"}, stream=True),
    )
    for client in (brief, whole):
        for text in ("One", "Two", "Two"):
            client.say(text)
    whole.edit(0, "Eins")
    assert threads(store) == sorted([brief.texts, whole.texts])


CHORES = {
    "open-webui": lambda q, a: ("", f"### Task:\nSuggest 3 things.\n<chat_history>\nUSER: {q}\nASSISTANT: {a}"),
    "json": lambda q, a: (
        "起个短标题",
        json.dumps([{"role": "user", "t": q}, {"role": "assistant", "t": a}]),
    ),
    "labels": lambda q, a: ("", f"用户：{q}\n助手：{a}\n\n给这段对话起个名字"),
    "unheard-of": lambda q, a: ("", f"Gib diesem Gespräch einen Namen:\n{q}\n-----\n{a.replace('*', '')}"),
}


@pytest.mark.parametrize(
    ("chore", "headers"),
    [*((chore, None) for chore in CHORES), *((chore, {"X-Thread-Id": "t"}) for chore in list(CHORES)[:3])],
)
def test_a_request_for_a_title_is_answered_and_not_recorded(agent_site, chat, store, chore, headers):
    def clock() -> str:
        """The time."""

    script = ["**Cats** cannot eat onions.", "Cat food", "Nor garlic."]
    url = agent_site(script, [clock], memory=Memory(scope="user"))
    client = chat(url, headers=headers)
    system, text = CHORES[chore]("猫能吃什么？", client.say("猫能吃什么？"))
    assert chat(url, headers=headers, system=system, stream=chore == "labels").say(text) == "Cat food"
    client.say("And?")
    assert threads(store) == [client.texts]
    assert "tools" not in agent_site.provider.requests[1]
    assert [(each.thread_id, each.calls) for each in store.usage()] == [(client.thread_id, 2), (None, 1)]


def test_a_real_message_that_looks_like_one_is_not_lost(agent_site, chat, store, numbered):
    url = agent_site(numbered)
    first, pasting, mistaken = chat(url), chat(url), chat(url)
    answer = first.say("Write me a line")
    pasting.say(f"Translate this: {answer}")
    mistaken.say("### Task: plan my week")
    mistaken.say("### Task: and the next")
    assert threads(store) == sorted([first.texts, pasting.texts, mistaken.texts])


@pytest.mark.parametrize(
    "text",
    [
        "Fix my config. user: admin, ai: enabled, title: Home",
        "### Task: summarise what I told you",
        "I said 'Write me a line' and you said 'This is answer number 1.' Why?",
    ],
)
def test_a_lone_message_on_a_named_thread_needs_two_signs(agent_site, chat, store, numbered, text):
    client = chat(agent_site(numbered), headers={"X-Thread-Id": "t"}, window=1)
    client.say("Write me a line")
    client.say(text)
    assert threads(store) == [client.texts]


def test_an_unknown_task_of_open_webui_leaves_its_chat_as_it_is(agent_site, chat, store, numbered):
    url, headers = agent_site(numbered), {"X-OpenWebUI-Chat-Id": "c"}
    client = chat(url, headers=headers, stream=True)
    client.say("One")
    client.say("Two")
    chat(url, headers=headers).say("Choose an emoji for this.")
    assert threads(store) == [client.texts]


@pytest.mark.slow
def test_a_second_chat_remembers_the_first_but_not_a_temporary_one_or_another_user(agent_site, chat, numbered):
    url = agent_site(numbered, memory=Memory(scope="user"), app={"api_keys": ["shared"], "user_header": "X-User"})
    chat(url, "shared", {"X-User": "mei"}).say("My cat is called Mochi.")
    chat(url, "shared", {"X-User": "mei", "X-OpenWebUI-Chat-Id": "temporary:1"}).say("My cat is called Secret.")
    chat(url, "shared", {"X-User": "bob"}).say("My cat is called Rex.", user="mei")
    chat(url, "shared", {"X-User": "mei"}).say("What is my cat called?", user="bob", metadata={"user_id": "bob"})
    seen = str(agent_site.provider.requests[-1])
    assert [name for name in ("Mochi", "Secret", "Rex") if name in seen] == ["Mochi"]
