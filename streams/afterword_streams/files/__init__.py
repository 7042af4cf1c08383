"""Reading events from the files that people export or write: JSON, tables and archives."""
