"""On a ThreadStore most of a team's messages have left its state. Roles remember all the same, at a constant cost."""

import random

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver

from unfray import Action, Role, Team, ThreadStore
from unfray.store.codec import Codec
from unfray.store.rows import Rows
from unfray.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "t"}}


def saved_state(store):
    return store.get_tuple(THREAD).checkpoint["channel_values"]


def texts(messages):
    return [message.text for message in messages]


class Echo(Action):
    def run(self, message):
        return f"{self.role.name}({message.text[-12:]})"


class Silent(Action):
    def run(self, message):
        return None


class Picky(Role):
    """Takes in what has its word."""

    word = ""

    def observe(self, news):
        return [message for message in news if message.type == "human" and self.word in message.text]


class Patient(Role):
    """Holds messages back, and takes them in later."""

    held = ()

    def observe(self, news):
        self.held = [*self.held, *(message for message in news if message.type == "human")]
        return [self.held.pop(), self.held.pop(0)] if len(self.held) > 5 else []


class Recall(Action):
    def run(self, message):
        self.role.add_memory("noted")
        return str([texts(self.role.get_memories(k, cause=cause)) for k, cause in ((3, None), (9, "user"))]).count("1")


def full_team(checkpointer, thread_id="t", **caps):
    roles = [
        Role("A", actions=[Echo, Action("Second", run=lambda message: message)]),
        Role("B", actions=[Recall], watch=[Echo, "user"]),
        Role("Quiet", actions=[Silent], watch=["Second", Recall]),
        Picky("Seldom", actions=[Echo], word="7"),
        Patient("Late", actions=[Echo]),
    ]
    return Team(roles, checkpointer=checkpointer, thread_id=thread_id, **caps)


def remembered(team):
    asked = [(k, cause) for k in (0, 1, 5, 40) for cause in (None, "user", Echo)]
    return {
        (role.name, *each): texts(role.get_memories(each[0], cause=each[1])) for role in team.roles for each in asked
    }


@pytest.mark.parametrize(("seed", "max_rounds"), [(0, 20), (1, 3)])
@pytest.mark.slow
def test_roles_remember_on_a_store_what_they_do_with_the_whole_thread_in_the_state(seed, max_rounds, store):
    teams, chance = [full_team(saver, max_rounds=max_rounds) for saver in (store, InMemorySaver())], random.Random(seed)
    for turn in range(8):
        said = [f"{turn}.{at}" for at in range(chance.choice([1, 2, 9, 20]))]
        noting = chance.randrange(8)
        for team in teams:
            for role in team.roles[noting : noting + 1]:
                role.add_memory(f"note {turn}")
        stored, whole = (team.run(said) for team in teams)
        assert (texts(stored.messages), stored.stop_reason) == (texts(whole.messages), whole.stop_reason)
    assert remembered(teams[0]) == remembered(teams[1])
    assert len(saved_state(store)["messages"]) < 12
    assert texts(teams[0].graph.get_state(THREAD).values["messages"]) == texts(store.messages("t"))


def echoing(store, turns, thread_id="t"):
    role = Role("A", actions=[Echo], checkpointer=store, thread_id=thread_id)
    for turn in range(turns):
        role.run(str(turn))
    return role


def echoed(*turns):
    return [text for turn in turns for text in (str(turn), f"A({turn})")]


@pytest.mark.slow
def test_memory_follows_a_rewind_and_a_fork(store):
    role = echoing(store, 15)
    store.fork("t", "mid-turn", at=19)
    store.rewind("t", 4)
    role.run("new")
    assert texts(role.get_memories()) == texts(role.get_memories(99)) == echoed(*range(11), "new")
    fork = echoing(store, 0, "mid-turn")
    assert fork.run().text == "A(9)"
    assert texts(fork.get_memories()) == texts(fork.get_memories(99)) == echoed(*range(10))


@pytest.mark.slow
def test_memory_reaches_past_a_removed_message_that_held_a_page_of_it(store):
    role = echoing(store, 15)
    holder = [message for message in store.messages("t") if "memory_pages" in message.response_metadata][-1]
    role.graph.update_state(THREAD, {"messages": [RemoveMessage(holder.id)]}, "think")
    kept = texts(role.get_memories(99))
    assert (kept[:6], kept[-4:]) == (echoed(0, 1, 2), echoed(13, 14))
    assert kept == texts(role.get_memories())


def test_a_prompt_with_memory_holds_all_of_it(store):
    role = echoing(store, 12)
    role.model = model = ScriptedModel(["ok"])
    role.set_actions([Action(prompt="Sum up:\n{memory}")])
    role.run("last")
    assert [line.partition(": ")[2] for line in model.requests[0][-1].text.splitlines()[1:]] == [
        *echoed(*range(12)),
        "last",
    ]


def test_a_change_to_a_remembered_message_changes_no_memory(store):
    role = echoing(store, 8)
    for message in [*role.get_memories(), *role.get_memories(16)]:
        message.content = "changed"
    assert texts(role.get_memories()) == echoed(*range(8))


def test_a_note_made_while_observing_is_kept_though_the_role_stays_asleep():
    class Watcher(Role):
        def observe(self, news):
            self.add_memory(f"Saw {news[0].text}")

    role = Watcher()
    role.run("one")
    assert texts(role.get_memories()) == ["Saw one"]


def test_a_team_in_which_nobody_speaks_remembers_and_keeps_a_small_state(store):
    role = Picky("P", actions=[Silent], word="!", checkpointer=store, thread_id="t")
    for turn in range(12):
        role.run([f"{turn}.{at}{'!' * (at % 2)}" for at in range(20)])
    taken = [f"{turn}.{at}!" for turn in range(12) for at in range(1, 20, 2)]
    assert texts(role.get_memories()) == texts(role.get_memories(500)) == taken
    assert len(role.result.messages) == 240
    assert len(store.state("t")["memories"]["P"]["ids"]) <= 42


@pytest.fixture
def cost(monkeypatch):
    """Of some work: the messages that it asks the store for, and the bytes that it writes."""
    counts = {}
    peek, seal = Rows.peek, Codec.seal

    def counted_peek(rows, which):
        found = peek(rows, which)
        counts["read"] += len(found)
        return found

    def counted_seal(codec, data):
        counts["written"] += len(data)
        return seal(codec, data)

    def measure(work):
        counts.update(read=0, written=0)
        with monkeypatch.context() as patch:
            patch.setattr(Rows, "peek", counted_peek)
            patch.setattr(Codec, "seal", counted_seal)
            work()
        return dict(counts)

    return measure


def long_team(size):
    """A talker, a listener, and a role that was woken only at the start."""
    seldom = Picky("Seldom", actions=[Action(run=lambda _: len(seldom.get_memories(4)))], word="wake")
    roles = [Role("A", actions=[Echo]), Role("Quiet", actions=[Silent], watch=[Echo, "user"]), seldom]
    team = Team(roles, checkpointer=ThreadStore(":memory:"), thread_id="t")
    team.run(["wake", "wake"])
    team.run([HumanMessage(f"old {at}") for at in range(size)])
    for _ in range(4):
        team.run("warm")
    return team


@pytest.mark.slow
def test_a_run_costs_the_same_on_a_long_thread_as_on_a_short_one(cost):
    def costs(team):
        ways = [team.run, team.roles[0].run, lambda text: team.graph.invoke({"messages": [text]}, THREAD)]
        return cost(lambda: [run(text) for run in ways for text in ("hello", "wake")])

    short, long = costs(long_team(20)), costs(long_team(1000))
    assert long["read"] <= short["read"]
    assert long["written"] <= 1.05 * short["written"]


@pytest.mark.slow
def test_the_last_few_memories_are_read_without_the_rest(cost):
    for role in long_team(1000).roles:
        assert cost(lambda role=role: role.get_memories(3))["read"] < 40


@pytest.mark.slow
def test_late_steps_of_one_run_hold_no_more_than_early_ones(store):
    class Tireless(Role):
        def think(self):
            return Echo()

    role = Tireless("A", max_steps=60, checkpointer=store, thread_id="t")
    sizes = [
        len(repr(saved_state(store)))
        for _ in role.graph.stream({"messages": ["go"]}, THREAD | {"recursion_limit": 200})
    ]
    assert max(sizes[-60:]) <= 1.05 * max(sizes[:60])
    assert store.messages("t")[-1].name == "A"
    assert len(role.get_memories(99)) == 61
