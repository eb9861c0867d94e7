"""A simulated network, for the demo, the tests and the benchmarks."""
