"""The real stages on a simulated log, clock, model and store. One seed picks the faults.

python -m tests.simulation FIRST_SEED SEEDS [PROCESSES]
"""
