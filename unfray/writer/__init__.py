"""What a book is made of: its outline, its sections, their length and their continuity."""

from unfray.writer.ledger import UpdateLedger
from unfray.writer.outline import Outline
from unfray.writer.planning import WriteOutline
from unfray.writer.sections import WriteSection

__all__ = ["Outline", "UpdateLedger", "WriteOutline", "WriteSection"]
