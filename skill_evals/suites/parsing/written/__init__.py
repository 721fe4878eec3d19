"""The written form of a suite and of a trigger file: every key, with its other names, its type and its description.

Both the reading of a file and the schemas for editors come from these declarations. `suite` declares a file with its
cases and queries, and `simulation` the objects that stand in for the world around a run. `values` has the types of
their keys. An assertion's keys are the fields of its class in `checks`.
"""
