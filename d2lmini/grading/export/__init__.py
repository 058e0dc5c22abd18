"""Send final scores and feedback to an LMS, as files to import or through its API."""
