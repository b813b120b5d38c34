"""What a call costs through each interface, and how that grows with its input and the database."""
