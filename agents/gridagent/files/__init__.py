"""The agent's side of a job's files: fetching and caching them, and uploading what runners have packed."""
