"""On a ThreadStore most of a long play's messages have left its state. Nothing else tells of that."""

import re
import shutil
from itertools import count

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from unfray import Memory, RolePlaying, StopReason, ThreadStore, create_roleplay
from unfray.store.rows import Rows
from unfray.testing import Reply, ScriptedModel, call

TASK, DONE, ROUNDS = "Build a trading bot", "<TASK_DONE>", 30
THREAD = {"configurable": {"thread_id": "t"}}
FACTS = {"Write part 2.": " Our broker is Zephyrine.", "Part 3 is this.": " The port is Quillon."}


def summarise(sent):
    """A summary tells the last part that it has read."""
    last = max(map(int, re.findall(r"[Pp]art (\d+)", sent[-1].text)), default=0)
    return f"They have worked on the bot, step by step, up to part {last}."


class Cast:
    """Models that go on from the last part that they hear of. `next` holds replies to give first."""

    def __init__(self):
        self.next = {"user": [], "assistant": []}
        self.user = ScriptedModel(lambda sent: self._reply("user", sent, "Write part {}.", 1))
        self.assistant = ScriptedModel(lambda sent: self._reply("assistant", sent, "Part {} is this.", 0))

    def _reply(self, side, sent, form, more):
        if self.next[side]:
            return self.next[side].pop(0)
        heard = re.findall(r"[Pp]art (\d+)", " ".join(m.text.split("</history>")[-1] for m in sent[1:]))
        text = form.format(int((heard or [0])[-1]) + more)
        return text + FACTS.get(text, "")

    def options(self, **options):
        memory = Memory(max_messages=6, model=ScriptedModel(summarise))
        models = {"user_model": self.user, "assistant_model": self.assistant}
        return models | {"with_task_specify": False, "memory": memory} | options

    def graph(self, saver, max_rounds, **options):
        return create_roleplay(checkpointer=saver, max_rounds=max_rounds, **self.options(**options))


@pytest.fixture
def cast():
    return Cast()


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """A play of two runs, which end after 20 rounds and after 30."""
    path = tmp_path_factory.mktemp("play") / "play.db"
    with ThreadStore(path) as store:
        for rounds in (20, ROUNDS):
            Cast().graph(store, rounds).invoke({"task": TASK}, THREAD)
    return path


@pytest.fixture
def long(played):
    """As after a restart."""
    with ThreadStore(shutil.copy(played, "long.db")) as store:
        yield store


def texts(messages):
    return [message.text for message in messages]


def transcript(rounds):
    turns = (text for n in range(1, rounds + 1) for text in (f"Write part {n}.", f"Part {n} is this."))
    return [TASK, *(text + FACTS.get(text, "") for text in turns)]


def saved(store, thread="t"):
    return store.get_tuple({"configurable": {"thread_id": thread}}).checkpoint["channel_values"]


def parts_in(value):
    return [int(number) for number in re.findall(r"[Pp]art (\d+)", str(value))]


@pytest.mark.slow
def test_each_side_is_sent_the_same_as_with_the_whole_play_in_the_state(store):
    def price() -> str:
        """The price."""
        return "It is 7."

    casts = Cast(), Cast()
    for cast, saver in zip(casts, (store, InMemorySaver()), strict=True):
        memory = Memory(max_messages=6, recall=False, model=ScriptedModel(summarise))
        for rounds in range(4, 21, 4):
            cast.next = {"user": ["Thank you!", call("price")], "assistant": [call("price"), "I will do that."]}
            cast.graph(saver, rounds, memory=memory, user_tools=[price], assistant_tools=[price]).invoke(
                {"task": TASK}, THREAD
            )
    stored, whole = ([texts(sent) for sent in each.user.requests + each.assistant.requests] for each in casts)
    assert stored == whole
    assert saved(store)["messages_offset"] > 20


@pytest.mark.parametrize("way", ["step", "instruct", "human"])
@pytest.mark.slow
def test_a_late_round_holds_reads_and_writes_what_an_earlier_one_did(way, cast, store, monkeypatch):
    options = cast.options(memory=Memory(max_messages=6, recall=False, model=ScriptedModel(summarise)))
    options |= {"max_rounds": 1 if way == "instruct" else 100, "human": "user" if way == "human" else None}
    play = RolePlaying("programmer", "trader", TASK, checkpointer=store, thread_id="t", **options)
    play.step()
    read, peek, numbers = [], Rows.peek, count(2)
    monkeypatch.setattr(Rows, "peek", lambda rows, which: read.extend(found := peek(rows, which)) or found)

    def costs(rounds):
        read.clear()
        for _ in range(rounds):
            text = f"Write part {next(numbers)}."
            if way == "step":
                play.step()
            else:
                play.graph.invoke(text if way == "instruct" else Command(resume=text), THREAD)
        with store._open("t") as rows:
            ((size,),) = rows.sql("SELECT LENGTH(body) FROM unfray_checkpoints ORDER BY id DESC LIMIT 1")
        return len(read), size, len(saved(store)["messages"])

    _, earlier, _, late = costs(14), costs(6), costs(30), costs(6)
    assert all(after <= 1.1 * before for before, after in zip(earlier, late, strict=True))
    assert late[2] < 30 < saved(store)["messages_offset"]


@pytest.mark.slow
def test_results_and_states_show_the_whole_play(long, cast, run):
    graph = cast.graph(long, ROUNDS + 2)
    for state in (run(graph, {"task": TASK}), graph.get_state(THREAD).values, long.state("t")):
        assert texts(state["messages"]) == transcript(ROUNDS + 2)
        assert "messages_offset" not in state
    assert all(chunk.type != "remove" for chunk in run.chunks)
    assert [len(each.values["messages"]) for each in graph.get_state_history(THREAD)] == [65, 61, 41]


@pytest.mark.parametrize("options", [{}, {"version": "v2"}, {"subgraphs": True}], ids=str)
def test_no_form_of_stream_tells_of_folding(long, cast, options):
    chunks = cast.graph(long, ROUNDS + 2).stream({"task": TASK}, THREAD, stream_mode=["updates", "values"], **options)
    shown = transcript(ROUNDS)
    for mode, data in ((c["type"], c["data"]) if "version" in options else c[-2:] for c in chunks):
        assert "messages_offset" not in str(data)
        if mode == "values":
            assert texts(data["messages"]) == shown
        else:
            shown += [message.text for update in data.values() for message in update.get("messages", [])]
    assert shown == transcript(ROUNDS + 2)


def test_the_messages_alone_can_be_asked_for(long, cast):
    graph = cast.graph(long, ROUNDS + 1)
    assert texts(graph.invoke({"task": TASK}, THREAD, output_keys="messages")) == transcript(ROUNDS + 1)
    state = cast.graph(long, ROUNDS + 2).invoke({"task": TASK}, THREAD, output_keys=["messages"])
    assert (list(state), texts(state["messages"])) == (["messages"], transcript(ROUNDS + 2))


def test_an_edit_or_a_removal_reaches_a_folded_message(long, cast):
    graph = cast.graph(long, ROUNDS + 1)
    first, second = graph.get_state(THREAD).values["messages"][1:3]
    graph.update_state(THREAD, {"messages": [HumanMessage("Begin.", id=first.id), RemoveMessage(id=second.id)]})
    assert texts(graph.invoke({"task": TASK}, THREAD)["messages"]) == [TASK, "Begin.", *transcript(ROUNDS + 1)[3:]]


def test_each_side_recalls_an_early_fact_and_a_person_may_instruct(long, cast):
    cast.next["assistant"] = ["It uses the port that we chose."]
    state = cast.graph(long, 2).invoke("Connect to our broker.", THREAD)
    assert "Zephyrine" in cast.assistant.requests[0][-1].text
    assert "Quillon" in cast.user.requests[0][-1].text
    assert (state["rounds"], state["messages"][-4].text) == (ROUNDS + 2, "Connect to our broker.")
    assert cast.graph(long, 2).invoke({"task": TASK}, THREAD)["rounds"] == ROUNDS + 2  # it is taken up once


def test_a_side_that_was_silent_for_long_catches_up(cast, store):
    graph = cast.graph(store, 1)
    for text in (TASK, *transcript(20)[3::2]):
        graph.invoke(text, THREAD)
    assert saved(store)["messages_offset"] > 10
    cast.graph(store, 2).invoke({"task": TASK}, THREAD)
    assert texts(store.messages("t")) == transcript(21)
    assert max(parts_in(cast.user.requests[-1][0].text)) > 15


@pytest.mark.parametrize("saver", ["store", "memory"])
@pytest.mark.parametrize(("side", "other"), [("user", "assistant"), ("assistant", "user")])
@pytest.mark.slow
def test_history_tools_find_only_what_their_side_may_see(side, other, saver, cast, store):
    def look_up() -> str:
        """Look it up."""
        return "Zephyrine, Zephyrine: CONFIDENTIAL"

    saver, tools = store if saver == "store" else InMemorySaver(), {f"{other}_tools": [look_up]}
    cast.next[other] = [sum([call("look_up")] * 20, Reply())]
    messages = cast.graph(saver, 16, **tools).invoke(TASK, THREAD)["messages"]
    hidden = max(at for at, message in enumerate(messages) if message.type == "tool")
    cast.next[side] = [call("search_history", query="Zephyrine"), call("read_message", message=hidden)]
    messages = cast.graph(saver, 17, **tools).invoke({"task": TASK}, THREAD)["messages"]
    assert "Our broker is Zephyrine" in next(m.text for m in messages if m.name == "search_history")
    assert "CONFIDENTIAL" not in str(getattr(cast, side).requests)


def test_the_deliverable_is_made_of_every_solution(long, cast):
    writer, cast.next["user"] = ScriptedModel(["All of it."]), [DONE]
    state = cast.graph(long, 99, model=writer, with_deliverable=True).invoke({"task": TASK}, THREAD)
    assert (state["deliverable"], parts_in(writer.requests[0][-1].text)) == ("All of it.", list(range(1, ROUNDS + 1)))


@pytest.mark.parametrize("kept", [0, 1, 12, 33, 40, 41, 46, 59])
def test_a_fork_knows_nothing_later_and_plays_on(long, cast, kept, invoke):
    long.fork("t", "copy", at=kept)
    long.delete("t")
    assert all(part <= kept // 2 for part in parts_in(long.state("copy").get("sides")))
    rounds = kept // 2 + 2
    state = invoke(cast.graph(long, rounds), {"task": TASK}, "copy")
    assert (texts(state["messages"]), state["rounds"]) == (transcript(rounds), rounds)
    assert max(parts_in(list(map(texts, cast.user.requests + cast.assistant.requests)))) == rounds


@pytest.mark.parametrize("turns", [1, 5, 10, 25])
def test_a_rewound_play_takes_its_next_step(long, cast, turns):
    long.rewind("t", turns)
    assert all(part <= ROUNDS - turns for part in parts_in(long.state("t").get("sides")))
    play = RolePlaying("specialist", "client", TASK, checkpointer=long, thread_id="t", **cast.options(max_rounds=99))
    assert play.step()[0].msg.text == f"Part {ROUNDS - turns + 1} is this."
    assert texts(long.messages("t")) == transcript(ROUNDS - turns + 1)


@pytest.mark.slow
def test_a_short_rewind_keeps_the_summaries_and_takes_back_the_ending(cast, store):
    cast.next["user"] = [*transcript(16)[1::2], DONE]
    graph = cast.graph(store, 17, model=ScriptedModel(lambda _: "All of it."), with_deliverable=True)
    assert graph.invoke(TASK, THREAD)["stop_reason"] is StopReason.TASK_DONE
    sides = store.state("t")["sides"]
    store.rewind("t")
    assert (store.state("t")["sides"], store.state("t").get("deliverable")) == (sides, None)
    assert texts(graph.invoke({"task": TASK}, THREAD)["messages"]) == transcript(17)


@pytest.mark.slow
def test_time_travel_shows_and_recalls_its_own_branch(long, cast):
    graph = cast.graph(long, 16)
    *_, earliest = graph.get_state_history(THREAD)
    cast.next["assistant"] = ["Part 21 is another."]
    state = graph.invoke("Write part 21 and 30.", earliest.config)
    expected = [*transcript(20), "Write part 21 and 30.", "Part 21 is another.", *transcript(36)[43:]]
    assert texts(state["messages"]) == texts(long.messages("t")) == expected
    assert "Part 30 is" not in str(cast.assistant.requests[0])


def test_a_fork_amid_a_step_that_folds_keeps_the_folded_messages(long, cast, monkeypatch):
    put, offset = long.put, saved(long)["messages_offset"]

    def crash(config, checkpoint, *rest):
        if checkpoint["channel_values"]["messages_offset"] > offset:
            raise OSError("The step's writes are saved, and its checkpoint is not.")
        return put(config, checkpoint, *rest)

    monkeypatch.setattr(long, "put", crash)
    with pytest.raises(OSError, match="not"):
        cast.graph(long, ROUNDS + 1).invoke({"task": TASK}, THREAD)
    monkeypatch.setattr(long, "put", put)
    long.fork("t", "copy")
    assert texts(long.messages("copy")) == transcript(ROUNDS + 1)[:-1]
    for thread in ("t", "copy"):
        state = cast.graph(long, ROUNDS + 1).invoke({"task": TASK}, {"configurable": {"thread_id": thread}})
        assert texts(state["messages"]) == transcript(ROUNDS + 1)


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_it_goes_on_whenever_its_steps_are_saved(long, cast, durability):
    state = cast.graph(long, ROUNDS + 8).invoke({"task": TASK}, THREAD, durability=durability)
    assert texts(state["messages"]) == texts(long.messages("t")) == transcript(ROUNDS + 8)
