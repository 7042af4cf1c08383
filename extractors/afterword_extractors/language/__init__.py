"""What the guards and the built-in extractor know of language: dates, tense, clauses, and what is English."""
