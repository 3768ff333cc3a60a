"""Keyword search over messages, wherever they are kept: passages, their catalog, and BM25."""
