"""Reductions of a catalogue to a table."""
