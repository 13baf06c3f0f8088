"""Hosts in network namespaces of their own, joined by a relay that delays and loses IP packets. It needs root on Linux.

The relay does what netem would, which not every kernel has. No host has a route to anything but the others.
"""

import fcntl
import os
import random
import selectors
import struct
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv4Address

_TUNSETIFF, _BARE_IP = 0x400454CA, 0x1001
_DEVICE = "slow"


def address_of(host):
    """Hosts count from 0."""
    return IPv4Address("10.77.0.1") + host


def ip(*words):
    subprocess.run(["ip", *map(str, words)], check=True)


@contextmanager
def hosts(count, delay, loss):
    """For each host, the words that run a command on it. A packet takes `delay` seconds, or is lost."""
    names = [f"fedpact-{os.getpid()}-{host}" for host in range(count)]
    with ExitStack() as stack:
        for name in names:
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
        words = ["ip", "netns", "exec", names[0], sys.executable, __file__, str(delay), str(loss), *names]
        relay = stack.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if not relay.stdout.readline():
            sys.exit("The relay did not start.")
        yield [["ip", "netns", "exec", name] for name in names]


def traffic(pid):
    """The bytes that the host of this process has taken in and sent, with IP's and TCP's own."""
    with open(f"/proc/{pid}/net/dev") as file:  # noqa: PTH123
        fields = next(line for line in file if _DEVICE in line).partition(":")[2].split()
    return int(fields[0]), int(fields[8])


def _devices(names):
    for host, name in enumerate(names):
        device, link = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK), f"{_DEVICE}{host}"
        fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", link.encode(), _BARE_IP))
        ip("link", "set", "dev", link, "netns", name)
        ip("-n", name, "address", "add", f"{address_of(host)}/16", "dev", link)
        ip("-n", name, "link", "set", "dev", link, "txqueuelen", 10_000, "up")
        ip("-n", name, "link", "set", "dev", "lo", "up")
        yield address_of(host).packed, device


def relay(delay, loss, names):
    """Until its input is closed."""
    devices, under_way, rng = dict(_devices(names)), deque(), random.Random(0)
    waiting, passed, lost, late = selectors.DefaultSelector(), 0, 0, 0.0
    for source in (sys.stdin.fileno(), *devices.values()):
        waiting.register(source, selectors.EVENT_READ)
    print("ready", flush=True)
    while True:
        for source, _ in waiting.select(max(0, under_way[0][0] - time.monotonic()) if under_way else None):
            if source.fd == sys.stdin.fileno():
                extra = 1000 * late / max(passed, 1)
                print(
                    f"The relay passed {passed:,} packets, {extra:.1f} ms late on average, and lost {lost:,}.",
                    file=sys.stderr,
                )
                return
            with suppress(BlockingIOError):
                while packet := os.read(source.fd, 2**16):
                    if packet[0] >> 4 != 4 or packet[16:20] not in devices:
                        continue
                    if rng.random() < loss:
                        lost += 1
                    else:
                        under_way.append((time.monotonic() + delay, packet))
        while under_way and under_way[0][0] <= (now := time.monotonic()):
            due, packet = under_way.popleft()
            os.write(devices[packet[16:20]], packet)
            passed, late = passed + 1, late + now - due


if __name__ == "__main__":
    relay(float(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
