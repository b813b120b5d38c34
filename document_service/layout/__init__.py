"""From lines on an upright page to blocks in reading order, by geometry alone."""
