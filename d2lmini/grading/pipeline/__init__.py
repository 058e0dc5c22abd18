"""One run of `grade`: import the inputs, grade what is outdated, and store the results."""
