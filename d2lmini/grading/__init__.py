"""The grader and the instructor's tools. No lesson imports this package."""
