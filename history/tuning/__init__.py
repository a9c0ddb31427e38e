"""Fits a policy, or bounds alone, to past runs whose outcomes are known."""
