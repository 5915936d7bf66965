"""Record n, and what must become of it. Everything follows from the number."""

from decimal import Decimal

PARTITIONS = 12
PRODUCTS = 5000


def key(n):
    """A key is written 20 times in quick succession and then never again, so that a stale write stays in sight."""
    return n // 2000 * 100 + n % 100


def product(n):
    """One in eleven is not in the table."""
    return n * 7919 % (PRODUCTS + PRODUCTS // 10)


def is_bad(n):
    return n % 997 == 500


def payload(n):
    product_id = '"none"' if is_bad(n) else product(n)
    return f'{{"n": {n}, "k": {key(n)}, "product": {product_id}}}'


def details(product_id):
    """The name and price of a product."""
    return (f"商品 {product_id}", Decimal(product_id * 37) / 100) if product_id < PRODUCTS else (None, None)


def row(n):
    return (n, key(n), *details(product(n)))
