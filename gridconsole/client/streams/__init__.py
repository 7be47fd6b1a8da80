"""A caller's end of the relayed streams that `stream_protocol.py` describes."""
