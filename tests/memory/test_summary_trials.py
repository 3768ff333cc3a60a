"""What becomes of the earlier summary when the provider refuses a request for the next one."""

import re

import pytest

from unfray import Memory, create_agent
from unfray.models.trials import PROBE
from unfray.testing import Failure

EARLIER = "Mei keeps bees in Dali, sells the honey on Sundays, and is saving up for a second van by next spring."


@pytest.fixture
def fold(serve, invoke, store):
    """Fold more turns into the earlier summary, on a provider that refuses by a rule. Gives each turn's summary."""

    def fold(refuses, said, turns=1):
        def answer(body):
            text = str(body)
            if is_fold(text) and "I am Mei" in text:
                return EARLIER
            if refuses(text):
                return Failure(400, "No.")
            if not is_fold(text):
                return "ok"
            topics = dict.fromkeys(re.findall(r"Topic\d+", text))
            return " ".join([EARLIER] * (EARLIER in text) + [*topics]) or "Nothing was said."

        model = serve(answer, context_window=2000).model()
        graph = create_agent(model, memory=Memory(max_messages=1, recall=False), checkpointer=store)
        store.append("t", [("user", "I am Mei."), ("assistant", "Hello.")])
        assert invoke(graph, "Hello")["summary"] == EARLIER
        store.append("t", [(role, text) for text in said for role in ("user", "assistant")])
        return [invoke(graph, "Go on")["summary"] for _ in range(turns)]

    return fold


def is_fold(text):
    return "running summary" in text


@pytest.mark.parametrize("count", [1, 4, 12])
def test_a_summary_that_is_only_suspected_is_kept(fold, count):
    def refuses(text):
        return is_fold(text) and "bees" in text and "Topic" in text

    (summary,) = fold(refuses, [f"Topic{n}" for n in range(count)])
    assert summary.startswith(EARLIER)
    assert "Nothing was said" not in summary


def test_a_suspected_summary_starts_anew_only_once_a_trial_confirms_it(fold):
    def refuses(text):
        return "bees" in text and (is_fold(text) or PROBE in text)

    suspected, confirmed = fold(refuses, [f"Topic{n} " + "word " * 300 for n in range(4)], turns=2)
    assert suspected == f"{EARLIER}\nTopic0 Topic1"
    assert confirmed == "Topic2 Topic3"
