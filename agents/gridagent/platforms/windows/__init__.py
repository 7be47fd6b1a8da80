"""The agent on Windows. Only `commands` and `variables` can be imported elsewhere."""
