"""What the end-to-end tests share. The fixtures in conftest.py are the way in."""

from support.relay import Relay, free_port
from support.waiting import wait_until

__all__ = ["Relay", "free_port", "wait_until"]
