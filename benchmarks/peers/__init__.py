"""The other side of each job. Every module runs in an environment of its own."""
