"""The store against a plain model: random steps, through the public API only, and a comparison after each.

A failure names its seed and prints its steps. `SEEDS=200 pytest tests/store/test_state_machine.py` tries more.
"""

import multiprocessing
import os
import random
import re
import signal
from contextlib import nullcontext
from typing import NamedTuple

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage

from unfray import Memory, ThreadStore, UnfrayError, create_agent
from unfray.testing import ScriptedModel

NAMES = ["a", "b", "线程"]
STEPS = 50


class Said(NamedTuple):
    type: str
    text: str

    @property
    def word(self):
        """No other text has it."""
        return self.text.split()[0]


def answer_to(text):
    return f"re{text.split()[0]} 好的"


def respond(sent):
    if sent[0].text.startswith("Be brief."):
        return answer_to(re.findall(r"\bw\d+", sent[-1].text)[-1])
    return "The user and the assistant exchanged numbered words, one after another. " * 4


def agent(store):
    memory = Memory(max_messages=4)  # so that most messages are folded
    return create_agent(ScriptedModel(respond), system_prompt="Be brief.", memory=memory, checkpointer=store)


def config(name):
    return {"configurable": {"thread_id": name}}


def run_turn(store, name, text):
    agent(store).invoke(text, config(name))


def run_turn_and_die(store, name, text):
    run_turn(store, name, text)
    os.kill(os.getpid(), signal.SIGKILL)


def serve_turns(db, pipe):
    """A second process, whose store and caches live through the whole test."""
    with ThreadStore(db) as store:
        for name, text in iter(pipe.recv, None):
            run_turn(store, name, text)
            pipe.send("done")


class Machine:
    """Each step does the same to the store and to `model`, a list of messages for each thread."""

    def __init__(self, db, seed):
        self.db, self.random = db, random.Random(seed)
        self.model, self.ever_said = {}, []
        self.pipe, far_end = multiprocessing.Pipe()
        self.other = multiprocessing.get_context("fork").Process(target=serve_turns, args=[db, far_end])
        self.other.start()
        far_end.close()
        self.store = ThreadStore(db)

    def close(self):
        self.other.kill()
        self.other.join()
        self.store.close()

    def step(self):
        steps = [self.turn] * 6 + [self.append, self.edit, self.remove, self.fork, self.rewind] * 2
        steps += [self.turn_in_second_process, self.turn_in_child] * 2
        steps += [self.create, self.time_travel, self.clear, self.delete, self.reopen]
        step, name = self.random.choice(steps), self.random.choice(NAMES)
        print(step.__name__, name)
        step(name)

    def turn(self, name):
        run_turn(self.store, name, self._ask(name))

    def turn_in_second_process(self, name):
        self.pipe.send((name, self._ask(name)))
        assert self.pipe.recv() == "done"

    def turn_in_child(self, name):
        """The child uses the store that it inherits, while the parent may close its own."""
        arguments = (self.store, name, self._ask(name))
        child = multiprocessing.get_context("fork").Process(target=run_turn_and_die, args=arguments)
        child.start()
        if self.random.random() < 0.5:
            self.reopen(name)
        child.join()
        assert child.exitcode == -signal.SIGKILL

    def append(self, name):
        new = self._conversation()
        self.store.append(name, list(map(tuple, new)))
        self.model.setdefault(name, []).extend(new)

    def create(self, name):
        new = self._conversation()
        with self._refused_if(taken := self._is_taken(name)):
            self.store.create({name: list(map(tuple, new))})
        if not taken:
            self.model[name] = new

    def edit(self, name):
        if said := self.model.get(name):
            at = self.random.randrange(len(said))
            said[at] = self._new(said[at].type)
            kind = HumanMessage if said[at].type == "human" else AIMessage
            self._change(name, kind(said[at].text, id=self.store.messages(name)[at].id))

    def remove(self, name):
        if len(said := self.model.get(name, [])) > 1:
            del said[at := self.random.randrange(len(said))]
            self._change(name, RemoveMessage(id=self.store.messages(name)[at].id))

    def fork(self, name):
        new_name, said = self.random.choice([other for other in NAMES if other != name]), self.model.get(name, [])
        count = self.random.randint(0, len(said))
        by_id = self.store.messages(name)[count - 1].id if count else 0
        at = self.random.choice([None, count, by_id])
        if self.random.random() < 0.7:
            self.delete(new_name)
        with self._refused_if(refused := name not in self.model or self._is_taken(new_name)):
            self.store.fork(name, new_name, at)
        if not refused:
            self.model[new_name] = said[: None if at is None else count]
            history = self.store.list(config(new_name))
            held = {m.text for saved in history for m in saved.checkpoint["channel_values"].get("messages", [])}
            assert held <= {message.text for message in self.model[new_name]}

    def rewind(self, name):
        said, turns = self.model.get(name, []), self.random.randint(1, 3)
        starts = [at for at, message in enumerate(said) if message.type == "human"]
        with self._refused_if(turns > len(starts)):
            gone = self.store.rewind(name, turns)
            assert plain(gone) == said[starts[-turns] :]
            del said[starts[-turns] :]

    def time_travel(self, name):
        """Run a turn, and then another from the checkpoint before it."""
        self.turn(name)
        before, said = agent(self.store).get_state(config(name)).config, list(self.model[name])
        self.turn(name)
        self.model[name] = said
        agent(self.store).invoke(self._ask(name), before)

    def clear(self, name):
        with self._refused_if(name not in self.model):
            self.store.clear(name)
            self.model[name] = []

    def delete(self, name):
        self.store.delete(name)
        self.model.pop(name, None)

    def reopen(self, _):
        self.store.close()
        self.store = ThreadStore(self.db)

    def compare(self):
        infos = {info.id: info for info in self.store.threads()}
        assert infos.keys() == self.model.keys()
        for name, said in self.model.items():
            assert plain(self.store.messages(name)) == said
            assert (infos[name].messages, infos[name].turns) == (len(said), [m.type for m in said].count("human"))
            state = self.store.state(name)
            assert plain(state.get("messages", [])) == said[state.get("messages_offset", 0) :]
        for sought in self.random.sample(self.ever_said, min(3, len(self.ever_said))):
            places = {(name, said.index(sought)) for name, said in self.model.items() if sought in said}
            assert {(hit.thread_id, hit.position) for hit in self.store.search(sought.word)} == places

    def _new(self, type):
        """Some texts are long enough to be stored apart."""
        filler = self.random.choice(["花生"] * 9 + ["long " * 1000 + "text"])
        self.ever_said.append(Said(type, f"w{len(self.ever_said)} {filler}"))
        return self.ever_said[-1]

    def _conversation(self):
        return [self._new(type) for type in ["human", "ai"] * self.random.choice([1, 1, 2, 20])]

    def _ask(self, name):
        question = self._new("human")
        self.ever_said.append(Said("ai", answer_to(question.text)))
        self.model.setdefault(name, []).extend(self.ever_said[-2:])
        return question.text

    def _change(self, name, message):
        if self.random.random() < 0.5 and self.store.info(name).kind:
            agent(self.store).update_state(config(name), {"messages": [message]})
        else:
            self.store.append(name, [message])

    def _is_taken(self, name):
        return self.store.get_tuple(config(name)) is not None

    def _refused_if(self, refused):
        return pytest.raises(UnfrayError) if refused else nullcontext()


def plain(messages):
    return [Said(message.type, message.text) for message in messages]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
@pytest.mark.slow
def test_the_store_agrees_with_a_plain_model(db, seed):
    machine = Machine(db, seed)
    try:
        for _ in range(STEPS):
            machine.step()
            machine.compare()
    finally:
        machine.close()
