"""A network link with latency, for kernels without netem: python delayed_link.py TAP TAP DELAY_SECONDS.

It creates both TAP devices, prints a line, and forwards frames between them until its standard input closes.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

# From linux/if_tun.h.
TUNSETIFF = 0x400454CA
IFF_TAP = 0x0002
IFF_NO_PI = 0x1000
MAX_FRAME_BYTES = 2**16


def create_tap_device(name):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    return descriptor


def forward_frames(first_descriptor, second_descriptor, delay_seconds):
    peers = {first_descriptor: second_descriptor, second_descriptor: first_descriptor}
    queue = deque()
    while True:
        timeout = max(queue[0][0] - time.monotonic(), 0) if queue else None
        readable, _, _ = select.select([sys.stdin, *peers], [], [], timeout)
        if sys.stdin in readable:
            return
        for source in readable:
            queue.append((time.monotonic() + delay_seconds, peers[source], os.read(source, MAX_FRAME_BYTES)))
        while queue and queue[0][0] <= time.monotonic():
            _, destination, frame = queue.popleft()
            # A device that is down rejects frames.
            with suppress(OSError):
                os.write(destination, frame)


if __name__ == "__main__":
    descriptors = [create_tap_device(name) for name in sys.argv[1:3]]
    print("ready", flush=True)
    forward_frames(*descriptors, float(sys.argv[3]))
