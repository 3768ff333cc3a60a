"""Reading, correcting and deleting what is known of a user."""

from dataclasses import dataclass
from datetime import UTC, datetime

from unfray.errors import InputError, StoreError
from unfray.store import facts, users
from unfray.store.rows import Scoped
from unfray.store.saver import Saver
from unfray.text import one_line, well_formed

LONGEST_NAME, LONGEST_FACT = 80, 200


class NoSuchFact(StoreError, LookupError):
    pass


@dataclass(frozen=True, kw_only=True)
class Fact:
    """A correction cites no message. An entity that was only named has an empty attribute and value."""

    name: str
    type: str
    attribute: str
    value: str
    time: datetime  # of its message, or of the correction
    corrected: bool
    thread_id: str | None
    position: int | None
    message_id: str | None


class Profiles(Saver):
    def profile(self, user_id: str) -> list[Fact]:
        """All the facts that hold for a user, by entity. Empty if the user is unknown."""
        self._flush_all()
        with self._db.transaction() as sql:
            own = Scoped(sql, self._codec, users.find(sql, user_id))
            with self._cache.profile(own, own.id) as reader:
                standing, shown = list(reader.standing()), dict(reader.shown)
            cited = list({each.thread for each in standing if each.thread})
            names = dict(own.among("SELECT id, name FROM unfray_threads WHERE owner = ? AND id", cited))
        with_facts = {facts.entity_of(each.statement.name) for each in standing if each.statement.attribute}
        return [
            Fact(
                name=said.name,
                type=said.type,
                attribute=said.attribute,
                value=said.value or "",
                time=datetime.fromtimestamp(said.second, UTC),
                corrected=thread is None,
                thread_id=names[thread].decode(errors="surrogatepass") if thread else None,
                position=shown[thread].position(seq) if thread and seq is not None else None,
                message_id=said.message_id,
            )
            for said, _, _, thread, seq in standing
            if (thread is None or thread in names) and (said.attribute or facts.entity_of(said.name) not in with_facts)
        ]

    def correct_fact(self, user_id: str, name: str, attribute: str, value: str) -> None:
        """Set a fact, known or not. It stands until the user says otherwise in a later message."""
        attribute, value = _checked("attribute", attribute).casefold(), _checked("value", value)
        self._correct(user_id, _checked("name", name, LONGEST_NAME), attribute, value)

    def delete_fact(self, user_id: str, name: str, attribute: str | None = None) -> None:
        """Delete a fact with its earlier values, or without an attribute a whole entity. Its messages stay."""
        attribute = "" if attribute is None else _checked("attribute", attribute).casefold()
        self._correct(user_id, _checked("name", name, LONGEST_NAME), attribute, None)

    def _correct(self, user_id: str, name: str, attribute: str, value: str | None) -> None:
        with self._db.transaction(write=True, durable=True) as sql:
            own = Scoped(sql, self._codec, users.find_or_add(sql, user_id))
            known = facts.about(own, name)
            replaced = [each for each in known if attribute in ("", each.statement.attribute)]
            if value is None and not replaced:
                what = f"{attribute!r} of {name!r}" if attribute else repr(name)
                raise NoSuchFact(f"The profile of {str(user_id)!r} has no {what}. List it to see its names.")
            name, kind = (known[-1].statement.name, known[-1].statement.type) if known else (name, "other")
            facts.correct(own, replaced, name, kind, attribute, value)
        self._cache.forget(-own.id)
        self._db.scrub()


def _checked(what: str, text: object, longest: int = LONGEST_FACT) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > longest:
        raise InputError(f"A fact's {what} is a text of 1 to {longest} characters, not {repr(text)[:40]}.")
    return one_line(well_formed(text), longest)
