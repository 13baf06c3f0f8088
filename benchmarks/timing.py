"""Timing that the benchmarks share."""

import time


def best_time(work, repeats=3, clock=time.perf_counter):
    """The shortest of several timings, and the last result."""
    seconds = []
    for _ in range(repeats):
        began = clock()
        result = work()
        seconds.append(clock() - began)
    return min(seconds), result
