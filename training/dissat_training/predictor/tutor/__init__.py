"""The tutor: a large model that is too slow to ship, and whose scores the scorer learns from."""
