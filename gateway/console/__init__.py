"""The console's files, and the cookie by which its page calls the public API."""
