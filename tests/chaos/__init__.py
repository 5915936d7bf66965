"""Copies of enrichd under seeded faults, and a checker that knows only the records' numbers.

records.py says what each record must become, job.py is the job with its tables and topics, faults.py breaks things,
run.py plays a schedule of faults, and checker.py judges the result.
"""
