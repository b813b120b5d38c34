"""What the document and speech services have in common."""
