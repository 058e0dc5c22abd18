"""Find the cause of a failed answer, and put it into words."""
