"""Which licence each file is under, and whether the policy admits it."""
