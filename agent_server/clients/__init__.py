"""Client sessions: a loop in a web page, each of whose model requests is a run."""
