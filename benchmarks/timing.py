"""Measures of time and memory that the benchmarks share."""

import time
from pathlib import Path


def best_time(work, repeats=3, clock=time.perf_counter):
    """The shortest of several timings, and the last result."""
    seconds = []
    for _ in range(repeats):
        began = clock()
        result = work()
        seconds.append(clock() - began)
    return min(seconds), result


def peak_bytes():
    """Of this process alone. `ru_maxrss` would start from its parent's."""
    lines = Path("/proc/self/status").read_text(encoding="ascii").splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
