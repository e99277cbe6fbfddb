"""Linking the subhaloes of a DMO run with those of its hydrodynamic twin."""
