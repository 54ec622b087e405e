"""Files to take away: a run as one HTML page, and tables for a spreadsheet."""
