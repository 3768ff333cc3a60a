import pytest

from unfray.errors import InputError
from unfray.transcripts.times import parse


@pytest.mark.parametrize(
    "cell",
    ["March 4, 2025 9:30am", "2025年3月4日 9:30", "4.3.2025 09:30", "2025/3/4 9:30", "Tue, 4 Mar 2025 09:30:00"],
)
@pytest.mark.parametrize("order", [None, "%d/%m/%Y"])
def test_a_date_that_shows_its_own_order_is_read(cell, order):
    assert parse(cell, order).isoformat() == "2025-03-04T09:30:00"


@pytest.mark.parametrize("zone", ["+0800", "GMT+8", "UTC+08:00"])
def test_an_offset_is_kept(zone):
    assert parse(f"4 March 2025 9:30 {zone}", None).isoformat() == "2025-03-04T09:30:00+08:00"


@pytest.mark.parametrize("cell", ["may", "12", "9:30", "March 2025", "1/2/25", "4 March 2025 9:30 CST", "9" * 40])
def test_nothing_is_made_up_for_a_time_that_is_not_whole(cell):
    with pytest.raises(InputError, match="is not a time"):
        parse(cell, None)


@pytest.mark.parametrize("cell", ["1/2/2025", "Thu 1-2-2025 9:30"])
def test_an_ambiguous_date_is_refused(cell):
    with pytest.raises(InputError, match="the day or the month"):
        parse(cell, None)
