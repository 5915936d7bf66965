"""Copies of enrichd under seeded faults (run.py), and a checker that knows only the records' numbers (checker.py)."""
