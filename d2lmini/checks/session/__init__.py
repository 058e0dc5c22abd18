"""What a check knows of the student's IPython session, and shows in it."""
