"""Benchmarks, each measured with its baseline in the same run."""
