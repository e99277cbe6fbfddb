"""One file for each format. `opening.open_source` turns any of them into blocks of standard columns."""
