"""The HTML report. Python writes the tables and charts, and the scripts in page/ only run the sample browser."""
