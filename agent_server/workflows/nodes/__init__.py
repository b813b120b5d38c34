"""One executor for each kind of work. None of them knows which driver calls it."""
