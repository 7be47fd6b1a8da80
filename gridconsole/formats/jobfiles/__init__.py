"""Job files of other schedulers, and workflow files, read into the requests that they mean."""
