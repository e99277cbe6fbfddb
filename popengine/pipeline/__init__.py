"""Whole runs, and the cluster that the commands run them on."""
