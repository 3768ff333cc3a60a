"""The author's edits of the cast and the ledger reach later prompts, however long the book is."""

import asyncio
import json

import pytest

from unfray.testing import ScriptedModel
from unfray.writer.ledger import UpdateLedger, edited_notes, merged_cast
from unfray.writer.outline import Character

NOTED = {"summary": "Ines sails.", "dead": ["Pell"], "facts": ["The boat is red."], "opened": ["Who cut the rope?"]}


def crowd():
    """Chapters whose notes are far more than a prompt holds, and all bear on the last."""
    for at in range(120):
        lines = {"facts": [f"Market stall {at} sells figs."], "opened": [f"Who robbed market stall {at}?"]}
        yield {"text": "Rain.", "notes": {"summary": f"On day {at} the market opens late and closes early."} | lines}
    yield {"summary": "The market stall burns."}


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"facts": ["The boat is green."]}, "The boat is green."),
        ({"facts": ["船是绿色的。"]}, "船是绿色的。"),
        ({"opened": ["Where is the anchor?"]}, "Where is the anchor?"),
        ({"dead": ["Oren"]}, "Oren is dead (chapter 1)."),
        ({"summary": "Ines stays ashore."}, "Ines stays ashore."),
    ],
)
def test_no_note_of_the_models_crowds_out_an_edit(novel, prompt_for, changes, told):
    assert told in prompt_for(novel({"text": "Rain.", "notes": edited_notes(NOTED, changes)}, *crowd()))


def test_what_the_author_removes_is_no_longer_told(novel, prompt_for):
    def told(notes):
        prompt = prompt_for(novel({"text": "Rain.", "notes": notes}, {"summary": "Dawn."}))
        return [each in prompt for each in ("Pell is dead", "is red", "the rope", "Ines sails")]

    assert told(NOTED) == [True] * 4
    assert told(edited_notes(NOTED, {"dead": [], "facts": [], "opened": []})) == [False, False, False, True]


def test_an_edit_stays_pinned_through_the_next_until_it_is_removed():
    once = edited_notes(NOTED, {"facts": [*NOTED["facts"], "It leaks."]})
    twice = edited_notes(once, {"dead": ["Oren"]})
    assert twice["pinned"] == ["Oren", "It leaks."]
    assert edited_notes(twice, {"facts": []})["pinned"] == ["Oren"]


def test_a_thread_that_the_author_closes_is_not_open(novel, prompt_for):
    closing = {"text": "Sun.", "notes": edited_notes({"summary": "-"}, {"closed": ["Who cut the rope?"]})}
    assert "the rope" not in prompt_for(novel({"text": "Rain.", "notes": NOTED}, closing, {"summary": "Dawn."}))


def test_a_fact_that_bears_on_the_chapter_and_a_death_outlast_newer_notes(novel, prompt_for):
    *chapters, _ = crowd()
    prompt = prompt_for(novel({"text": "Rain.", "notes": NOTED}, *chapters, {"summary": "The boat is sold."}))
    assert "The boat is red." in prompt and "Pell is dead" in prompt and "stall 3 " not in prompt


def test_those_of_a_large_cast_who_are_in_the_chapter_are_told_as_they_now_are(novel, prompt_for):
    extras = [{"name": f"Extra{at}", "description": "A sailor with a long and winding past. " * 3} for at in range(60)]
    ines = {"name": "Ines Roca", "description": "She is left-handed.", "relations": "Pell's aunt."}
    book = novel("Rain.", {"summary": "Ines rows."}, cast=[*extras[:30], ines, *extras[30:]])
    assert "Ines Roca: She is left-handed. Pell's aunt." in prompt_for(book)


def test_people_found_in_a_manuscript_do_not_overwrite_the_authors_cast(novel):
    people = [{"name": "Ines", "description": "A thief.", "relations": "Pell's aunt."}, {"name": "Pell"}, 7]
    model, book = ScriptedModel([json.dumps({"summary": "-", "people": people})]), novel("Ines met Pell.")
    notes = asyncio.run(UpdateLedger(book=book, slot=book.slots[0], with_cast=True, model=model).run())
    cast = merged_cast([Character(name="Ines Roca", description="A pilot.")], notes.people)
    assert [each.line() for each in cast] == ["- Ines Roca: A pilot. Pell's aunt.", "- Pell"]
