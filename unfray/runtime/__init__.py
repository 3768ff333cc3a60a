"""The life of a run: its thread, its steps, and the way to start, resume and cancel it."""
