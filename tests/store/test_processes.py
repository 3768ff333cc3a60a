"""A store across `os.fork()`, and the locks between processes and threads."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from unfray import ThreadStore, create_agent
from unfray.errors import ThreadBusyError
from unfray.store import locks
from unfray.sync_bridge import iterate_sync
from unfray.testing import ScriptedModel

OPENING = """
import os, signal, threading, time
from unfray import ThreadStore, create_agent
from unfray.testing import ScriptedModel

store = ThreadStore()

def say(text, answer=lambda _: "ok"):
    create_agent(ScriptedModel(answer), checkpointer=store).invoke(text, {"configurable": {"thread_id": "t"}})

def fork(work):
    if not (child := os.fork()):
        signal.alarm(40)
        work()
        os.kill(os.getpid(), signal.SIGKILL)
    return child

def hold_the_thread():
    asked, answer = threading.Event(), threading.Event()
    threading.Thread(target=say, args=["held", lambda _: asked.set() or answer.wait() and "ok"]).start()
    asked.wait()
    return answer

say("first")
wait, go = os.pipe()
"""
SCENES = {
    "the parent closes": """
child = fork(lambda: (say("second"), os.write(go, b"."), time.sleep(0.3), say("third")))
os.read(wait, 1)
store.close()
os.waitpid(child, 0)
""",
    "the child closes": """
answer = hold_the_thread()
os.waitpid(fork(store.close), 0)
answer.set()
say("third")
""",
    "a turn runs at the fork": """
answer = hold_the_thread()
child = fork(lambda: say("third"))
time.sleep(0.2)
answer.set()
os.waitpid(child, 0)
""",
    "the parent dies in a turn": """
hold_the_thread()
fork(lambda: say("third"))
os._exit(0)
""",
    "writes run at the fork": """
def write():
    while not done:
        store.append("other", "text")

done = False
threading.Thread(target=write).start()
for text in ("second", "third"):
    os.waitpid(fork(lambda: (store.append("other", "text"), say(text))), 0)
done = True
""",
}


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.slow
def test_a_fork_of_the_process_loses_no_turn(db, scene):
    done = subprocess.run([sys.executable, "-c", OPENING + SCENES[scene]], capture_output=True, text=True, check=True)
    assert "Traceback" not in done.stderr
    with ThreadStore(db) as store:
        texts = [message.text for message in store.messages("t")]
    second = ["held"] if "hold_the" in SCENES[scene] else ["second"]
    assert texts == ["first", "ok", *second, *["ok"] * ("dies" not in scene), "third", "ok"]


def test_no_lock_file_stays(invoke):
    folder = Path("threads.db-locks")
    with ThreadStore() as store:
        invoke(create_agent(ScriptedModel(["ok"]), checkpointer=store), "Hi")
        store.fork("t", "copy")
        assert list(folder.iterdir()) == []
        (folder / ("0" * 32)).touch()  # as a killed process leaves it
        release = store._db.try_lock(b"busy")
        store.delete("t")
        assert len(list(folder.iterdir())) == 1
        release()
        assert list(folder.iterdir()) == []


def test_a_lock_has_one_holder_though_its_file_comes_and_goes():
    inside, most = [], []

    def contend(_):
        with ThreadStore() as store:
            for _ in range(400):
                if release := store._db.try_lock(b"t"):
                    inside.append(None)
                    time.sleep(0)
                    most.append(len(inside))
                    inside.pop()
                    release()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(contend, range(4)))
    assert set(most) == {1}


async def chunks():
    async with locks.hold("owner", "t", None) as place:
        for chunk in range(3):
            yield chunk
            place.follow_reader()


def test_a_stream_that_another_thread_reads_on_is_waited_for(monkeypatch):
    monkeypatch.setattr(locks, "_POOL_PATIENCE", 0.05)
    stream = iterate_sync(chunks())
    with ThreadPoolExecutor(1) as pool:
        pool.submit(next, stream).result()
        with pytest.raises(ThreadBusyError):
            pool.submit(list, iterate_sync(chunks())).result()
        next(stream)
        second = pool.submit(list, iterate_sync(chunks()))
        threading.Event().wait(0.3)
        assert (list(stream), second.result()) == ([2], [0, 1, 2])


def test_a_graphs_stream_may_pass_from_one_pool_thread_to_another(monkeypatch):
    monkeypatch.setattr(locks, "_POOL_PATIENCE", 0.05)
    config = {"configurable": {"thread_id": "t"}}
    with ThreadStore() as store, ThreadPoolExecutor(1) as pool:
        graph = create_agent(ScriptedModel(lambda _: "ok"), checkpointer=store)
        stream = graph.stream("One", config, stream_mode="values")
        pool.submit(next, stream).result()
        next(stream)
        second = pool.submit(graph.invoke, "Two", config)
        time.sleep(0.3)
        list(stream)
        assert [message.text for message in second.result()["messages"]] == ["One", "ok", "Two", "ok"]
