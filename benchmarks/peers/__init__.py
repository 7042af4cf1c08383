"""Programs that run in the peers' environment. They import nothing of Afterword."""
