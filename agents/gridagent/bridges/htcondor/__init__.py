"""HTCondor, through its own Python bindings."""
