"""Recordings scored against a tasks file, and the report. See docs/replay.md."""
