"""The checks that every claim passes, whichever extractor made it. None does I/O."""
