"""What is meant for sharing quotes only a program's own diagnostics, and counts the lines that it leaves out."""
