"""Typed records, issue codes and pure arithmetic, such as `late_penalties`. No I/O."""
