"""Moving rows into a catalogue."""
