"""Turn inputs into attempts: which student, which assignment, and which attempt counts."""
