"""Columns that depend on what lies around a halo."""
