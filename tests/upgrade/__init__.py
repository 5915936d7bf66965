"""What earlier releases stored. `scripts/record-upgrade` makes a folder of recordings, and test_upgrade.py opens them.

A recording is a job, the records that it read, and the offsets, tables and dead letters that it left.
"""
