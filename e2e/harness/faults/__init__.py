"""A seeded run that mixes load with faults, and checks every call and what is left over."""
