"""Read and write one assignment through the web API of an LMS."""
