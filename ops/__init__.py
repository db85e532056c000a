"""Full-size checks and benchmarks. Run each as `python -m ops.NAME --help`."""
