"""`make bench`: the tables of docs/benchmarks.md that compare speed and follow memory."""

from benchmarks import crawls, memory, paths, reading, routing, shares

if __name__ == "__main__":
    for benchmark in (reading, paths, routing, crawls, shares, memory):
        benchmark.main()
