"""Files into a store, once and again."""

import io
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from unfray import Memory, create_agent, import_file
from unfray.cli import app
from unfray.errors import InputError, StoreError
from unfray.testing import ScriptedModel

pytestmark = pytest.mark.usefixtures("db")


def chat(uuid, *texts, day=1):
    time = f"2025-03-{day:02}T09:30:00Z"
    messages = [{"sender": ("human", "assistant")[at % 2], "text": t, "created_at": time} for at, t in enumerate(texts)]
    return {"uuid": uuid, "name": f"About {uuid}", "chat_messages": messages}


def export(*chats):
    return io.BytesIO(json.dumps(chats).encode())


def texts(store, thread_id):
    return [message.text for message in store.messages(thread_id)]


def test_an_export_becomes_a_users_memory_with_its_titles_and_times(store):
    result = import_file(store, export(chat("cats", "我的猫叫年糕", "好"), chat("tea", "Tea?", day=2)), user_id="mei")
    listed = [(info.id, info.title, info.updated.day) for info in store.threads(user_id="mei")]
    assert listed == [(result.new[1], "About tea", 2), (result.new[0], "About cats", 1)]
    model = ScriptedModel(["年糕"])
    agent = create_agent(model, memory=Memory(scope="user"), checkpointer=store)
    agent.invoke("我的猫叫什么？", {"configurable": {"thread_id": "t", "user_id": "mei"}})
    assert "我的猫叫年糕" in str(model.requests) and "2025-03-01" in str(model.requests)


def test_a_newer_export_adds_only_what_is_new(store):
    old = [chat("a", "Go on", "Yes"), chat("b", "Two")]
    newer = [chat("c", "Three"), chat("a", "Go on", "Yes", "Go on", "Yes"), old[1]]
    import_file(store, export(*old), thread_id="x")
    for dry_run in (True, False):
        result = import_file(store, export(*newer), thread_id="x", dry_run=dry_run)
        assert (result.new, result.updated, result.unchanged) == (["x-3"], ["x-1"], 1)
    assert [import_file(store, export(*each)).unchanged for each in (newer, old)] == [3, 2]
    assert (texts(store, "x-1"), len(store.threads())) == (["Go on", "Yes"] * 2, 3)
    assert len(import_file(store, export(*old), user_id="bob").new) == 2


def test_a_thread_follows_its_conversation_to_another_branch_and_not_back(store):
    import_file(store, export(chat("a", "One", "1", "Two", "2")), thread_id="t", user_id="mei")
    import_file(store, export(chat("a", "One", "1", "Zwei", "2", day=5)), user_id="mei")
    import_file(store, export(chat("a", "One", "1", "Deux", "2", day=3)), user_id="mei")
    assert (texts(store, "t"), store.search("Two", user_id="mei")) == (["One", "1", "Zwei", "2"], [])


def test_what_was_said_here_stays_and_what_was_forgotten_stays_away(store):
    import_file(store, export(chat("a", "My password", "Noted")), thread_id="t")
    store.forget("t", store.messages("t")[0].id)
    store.append("t", "Said here")
    import_file(store, export(chat("a", "My password", "Noted", "More")))
    assert texts(store, "t") == ["Noted", "Said here", "More"]


def test_a_conversation_that_a_file_holds_twice_is_one_thread(store):
    result = import_file(store, export(chat("a", "One"), chat("a", "One", "1")))
    assert [texts(store, info.id) for info in store.threads()] == [["One", "1"]] == [texts(store, result.new[0])]


def test_a_fault_late_in_a_large_file_leaves_nothing(store, monkeypatch):
    monkeypatch.setattr("unfray.importing._BATCH_BYTES", 1)
    data = export(*(chat(str(number), "Hi") for number in range(5))).getvalue()
    with pytest.raises(InputError, match="cut off"):
        import_file(store, io.BytesIO(data[:-9]))
    store.append("x-5", "Taken")
    with pytest.raises(StoreError, match="'x-5' already"):
        import_file(store, io.BytesIO(data), thread_id="x")
    assert len(store.threads()) == 1
    shares = []
    assert len(import_file(store, io.BytesIO(data), on_progress=shares.append).new) == 5
    assert (shares == sorted(shares), shares[-1]) == (True, 1)


def test_the_command_ends_with_an_account_and_a_dry_run_gives_only_that(store):
    rows = [{"instruction": "안녕", "output": "네", "why": "Some words"}] * 2
    Path("rows.json").write_text(json.dumps(rows, ensure_ascii=False), "cp949")
    command = ["threads", "import", "rows.json", "--encoding", "cp949", "--thread", "t"]
    account = "Read 2 conversations with 4 messages (Alpaca).\nLeft out:\n  2 × the key 'why'\n"
    assert (CliRunner().invoke(app, [*command, "--dry-run"]).stdout, store.threads()) == (account, [])
    done = CliRunner().invoke(app, command)
    assert (done.stdout, done.stderr, texts(store, "t-2")) == ("t-1\nt-2\n", account, ["안녕", "네"])


def test_words_that_an_earlier_branch_had_too_do_not_hide_the_change(store):
    import_file(store, export(chat("a", "One", "1", "Go on", "Old")), thread_id="t")
    store.append("t", "Said here")
    import_file(store, export(chat("a", "One", "Eins", "Go on", "New", day=2)))
    assert texts(store, "t") == ["One", "1", "Go on", "Old", "Said here", "Eins", "Go on", "New"]


def test_a_dry_run_and_the_list_of_threads_know_which_export_is_newer(store):
    import_file(store, export(chat("a", "One", "1")), thread_id="t")
    import_file(store, export(chat("a", "One", "Eins", day=5)))
    assert import_file(store, export(chat("a", "One", "Un", day=3)), dry_run=True).updated == []
    assert [info.updated.day for info in store.threads()] == [5]


def rows(*texts, session="1"):
    return export(*({"session_id": session, "role": r, "content": t} for r, t in map(str.split, texts)))


def test_a_later_log_replaces_nothing(store):
    import_file(store, rows("user Hi", "assistant Yes", "user Tea"), thread_id="t")
    import_file(store, rows("user Hi", "assistant No"))
    assert texts(store, "t") == ["Hi", "Yes", "Tea", "No"]


def test_sessions_that_share_only_an_id_and_a_system_prompt_stay_apart(store):
    assert [len(import_file(store, rows("system Brief", f"user {word}")).new) for word in ("Tea", "Bees")] == [1, 1]


def tavern(*texts, **metadata):
    lines = [{"name": "Cat", "mes": text, "send_date": f"2025-03-01T09:0{at}:00Z"} for at, text in enumerate(texts)]
    return export({"chat_metadata": metadata}, *lines)


def test_a_branch_of_a_sillytavern_chat_does_not_replace_the_chat(store):
    import_file(store, tavern("Hello", "Tea"), thread_id="chat")
    import_file(store, tavern("Hello", "Milk", main_chat="Cat - 1"), thread_id="branch")
    assert (texts(store, "chat"), texts(store, "branch")) == (["Hello", "Tea"], ["Hello", "Milk"])


def test_a_newer_csv_of_sessions_adds_only_what_is_new(store):
    head, old = "session_id,role,content,time\n", "s,assistant,答,2025-03-02\ns,user,问,2025-03-01\n"
    import_file(store, io.BytesIO(f"{head}{old}".encode()), thread_id="t")
    result = import_file(store, io.BytesIO(f"{head}s,user,再问,2025-03-03\n{old}".encode()))
    assert (result.new, texts(store, "t")) == ([], ["问", "答", "再问"])


def test_ai_society_is_imported_once(store):
    play = {"id": "001_002_003", "specified_task": "Bake", "message_1": {"role_type": "USER", "content": "Knead"}}
    assert [len(import_file(store, export(play)).new) for _ in range(2)] == [1, 0]


def test_two_versions_of_a_conversation_in_one_file_are_reported(store):
    result = import_file(store, export(chat("a", "One", "1"), chat("a", "One", "Eins")))
    assert result.left_out == {"another version of a conversation with the same id": 1}


def timed(*turns):
    """Each turn is a text and its day."""
    messages = [chat("a", *[text] * (at + 1), day=day)["chat_messages"][at] for at, (text, day) in enumerate(turns)]
    return export({"uuid": "a", "chat_messages": messages})


@pytest.mark.parametrize("ending", [[], [("New", 3)]])
def test_words_of_an_abandoned_branch_are_new_when_they_are_said_again(store, ending):
    versions = [[("One", 1), ("1", 1), ("Go on", 1)], [("One", 1), ("Eins", 2)]]
    versions.append([*versions[1], ("Go on", 3), *ending])
    for turns in versions:
        import_file(store, timed(*turns), thread_id="t")
    assert [import_file(store, timed(*turns)).unchanged for turns in versions] == [1, 1, 1]
    assert texts(store, "t") == [text for text, _ in versions[2]]
    store.forget("t", store.messages("t")[2].id)
    import_file(store, timed(*versions[2], ("More", 4)))
    assert texts(store, "t") == ["One", "Eins", *(text for text, _ in ending), "More"]


def test_the_same_words_in_another_place_are_no_common_start(store):
    for turns in ([("One", 1)], [("Ok", 2), ("Yes", 2)], [("One", 1), ("Yes", 3), ("Ok", 3)]):
        import_file(store, timed(*turns), thread_id="t")
    assert texts(store, "t") == ["One", "Yes", "Ok"]


def test_a_log_that_is_imported_under_another_id_makes_new_threads(store):
    Path("log.csv").write_text("session_id,role,content\ns,user,Hi\ns,assistant,Hello\n")
    assert [import_file(store, "log.csv", thread_id=name).new for name in "aba"] == [["a"], ["b"], []]
