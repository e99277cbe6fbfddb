"""The commands. Their imports are inside them, so that `--help` does not wait for the stack."""
