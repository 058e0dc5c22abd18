"""What the Jupyter server does for the course page. `server_extension` imports it on demand."""
