"""Using a machine only while its owner is not. Every decision is made here, so none waits for the console."""
