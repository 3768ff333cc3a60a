import pytest

from unfray import ThreadStore


@pytest.fixture
def store(db):
    with ThreadStore(db) as opened:
        yield opened


@pytest.fixture
def count_rows(store):
    def count(table):
        with store._db.transaction() as sql:
            return sql(f"SELECT COUNT(*) FROM unfray_{table}")[0][0]

    return count
