"""Wall time, for display and for dates that cross reboots; and uptime, for deadlines."""

import os
import sys
import time
from datetime import UTC, datetime

# Both stop while the machine sleeps, so opening the lid makes no run look stale.
if sys.platform == "darwin":
    _AWAKE = time.CLOCK_UPTIME_RAW
else:
    _AWAKE = time.CLOCK_MONOTONIC

HOUR, DAY = 3600, 86400
_CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


def now() -> float:
    return time.time()


def uptime() -> float:
    """Comparable between processes, but only within one boot."""
    return time.clock_gettime(_AWAKE)


def iso(when: float) -> str:
    return datetime.fromtimestamp(when, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def ulid() -> str:
    """A unique id that sorts by time."""
    bits = int(now() * 1000) << 80 | int.from_bytes(os.urandom(10))
    return "".join(_CROCKFORD[bits >> shift & 31] for shift in range(125, -1, -5))
