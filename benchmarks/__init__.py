"""Speed and memory, on synthetic data. Run each as `python -m benchmarks.NAME`."""
