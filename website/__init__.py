"""The course as a static site: `python -m website [DIR]`."""
