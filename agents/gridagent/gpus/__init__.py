"""Which GPUs this node offers."""
