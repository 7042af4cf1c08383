"""Scores an extractor on labelled events, through the real pipeline."""
