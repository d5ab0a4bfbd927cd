"""What can be learned of an instrument from its data: one file for each unknown."""
