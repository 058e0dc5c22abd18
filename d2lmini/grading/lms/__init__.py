"""Read the downloads, rosters and gradebook files of a learning management system."""
