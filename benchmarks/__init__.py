"""Speed and memory of each feature, beside its baseline. See docs/benchmarks.md."""
