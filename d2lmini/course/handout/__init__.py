"""Build the file that students install: this package, with chosen lessons."""
