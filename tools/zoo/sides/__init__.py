"""The ways to run a network that are compared. Each lives in a process of its own."""
