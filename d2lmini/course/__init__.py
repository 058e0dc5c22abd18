"""Load source notebooks, build their student versions, and match submissions to them."""
