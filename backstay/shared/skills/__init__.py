"""Skills: reading their packages, and what a run may do with them."""
