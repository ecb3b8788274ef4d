"""A generated shop, for the benchmarks that saved pages cannot serve."""
