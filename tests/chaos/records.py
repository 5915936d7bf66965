"""Record n, and what must become of it."""

import functools
from bisect import bisect
from decimal import Decimal

PARTITIONS = 12
PRODUCTS = 500
# What the columns hold at first. Each widening adds a character to both.
CODE_WIDTH, NAME_WIDTH = 3, 6


def key(n):
    """A key is written 20 times in quick succession and then never again, so that a stale write stays in sight."""
    return n // 2000 * 100 + n % 100


def is_bad(n):
    return n % 997 == 500


def gives_a_row(n):
    """The job's WHERE clause drops one record in 101."""
    return n % 101 != 7 and not is_bad(n)


def wide_code(widenings):
    """The code of a product that fits only after so many widenings, as does its name."""
    return "1" * (CODE_WIDTH + widenings)


@functools.cache
def details(code, edition):
    """The name, price and edition of a product. Each edition of the lookup table raises every price by a cent."""
    if len(code) <= CODE_WIDTH and int(code) >= PRODUCTS:
        return (None, None, None)
    return (f"商品 {code}", Decimal(int(code[:CODE_WIDTH]) * 37 + edition) / 100, edition)


class Records:
    def __init__(self, count):
        self.count = count
        # For each widening of the columns, the first record that may depend on it.
        self.widenings = []

    def code(self, n):
        """One in thirteen is the widest that there is, and one in eleven of the others is not in the table."""
        if n % 13 == 0 and (widenings := bisect(self.widenings, n)):
            return wide_code(widenings)
        return str(n * 7919 % (PRODUCTS + PRODUCTS // 10))

    def payload(self, n):
        k = '"none"' if is_bad(n) else key(n)
        return f'{{"n": {n}, "k": {k}, "code": "{self.code(n)}"}}'

    def row(self, n, edition=0):
        return (n, key(n), *details(self.code(n), edition))
