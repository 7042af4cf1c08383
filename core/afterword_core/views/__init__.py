"""Entities, links and pages: pure functions of one scope's memories, of which nothing is stored."""
