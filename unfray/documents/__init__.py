"""The text of PDF and Word files."""

from unfray.documents.document import Document, format_of
from unfray.documents.reading import read_document

__all__ = ["Document", "format_of", "read_document"]
