"""Scripts for calls that may never return. They run in a bare child of our own Python."""
