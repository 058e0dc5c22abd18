"""The server behind `d2lmini mark`."""
