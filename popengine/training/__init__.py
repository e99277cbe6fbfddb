"""Fitting models. This is the only user of scikit-learn."""
