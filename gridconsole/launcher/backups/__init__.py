"""`gridconsole backup` and `gridconsole restore`."""
