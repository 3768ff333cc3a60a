"""Markdown as the page shows it. See docs/page-text.md."""
