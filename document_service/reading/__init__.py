"""From a file to its pages. All of this runs in worker processes."""
