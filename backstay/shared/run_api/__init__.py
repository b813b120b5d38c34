"""The public API of runs and artifacts, which every service that executes runs serves."""
