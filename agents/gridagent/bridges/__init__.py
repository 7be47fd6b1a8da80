"""The agent on the front end of another scheduler: it reports what is there, and carries out orders."""
