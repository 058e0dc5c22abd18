"""`d2lmini validate`: test the checks of a source notebook with right and wrong answers."""
