"""A catalog that follows a thread step by step is the same as one that meets it at the end."""

from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage

from unfray.search.catalog import Catalog
from unfray.search.passages import passages_of
from unfray.store.ranges import Ranges

SAYING = st.tuples(st.sampled_from([1, 1, 1, 2]), st.sampled_from([1, 1, 900]), st.sampled_from([0, 1, 600]))
STEP = st.tuples(st.lists(SAYING, max_size=3), st.sampled_from(["", "", "", "rewind", "restore", "unshown"]))


def number(term):
    return hash(term) & 0xFFFFFFFF


@given(st.lists(STEP, max_size=10))
def test_places_do_not_depend_on_how_a_thread_came_to_be(steps):
    followed, everything, shown, sizes, minute = Catalog(), [], {1: [], 2: []}, {1: 0, 2: 0}, 0
    for sayings, change in steps:
        new = []
        for thread, words, pause in sayings:
            minute += pause
            time = f"2026-01-{1 + minute // 1440:02}T{minute // 60 % 24:02}:{minute % 60:02}:00"
            new.append((thread, sizes[thread], HumanMessage("word " * words, response_metadata={"timestamp": time})))
            shown[thread] += [] if change == "unshown" else [sizes[thread]]
            sizes[thread] += 1
        shown[1] = {"rewind": shown[1][:-2], "restore": list(range(sizes[1]))}.get(change, shown[1])
        everything += new
        fresh = Catalog()
        for catalog, messages in ((followed, new), (fresh, everything)):
            catalog.add(passages_of(messages, number))
            catalog.show({thread: Ranges.of(rows).runs for thread, rows in shown.items()})
        assert [column.tolist() for column in followed.places] == [column.tolist() for column in fresh.places]
