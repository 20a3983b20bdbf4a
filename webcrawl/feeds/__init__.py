"""Local `-o`, `-O` and FEEDS files, made from the committed item log."""
