"""`GridExecutor`. `remote/` is what its workers run."""
