"""Manual marking: the rules for saving marks and rubrics, and the server of `d2lmini mark`."""
