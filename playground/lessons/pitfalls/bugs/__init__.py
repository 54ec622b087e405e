"""One record for each pitfall: its faulty code, its probe and its lesson."""
