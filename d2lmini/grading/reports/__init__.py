"""What is published from the gradebook: feedback pages, the class report and the CSV files."""
