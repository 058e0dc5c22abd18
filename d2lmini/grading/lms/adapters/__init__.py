"""One adapter for each LMS, with all that we know of its files."""
