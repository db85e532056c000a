"""The log's formats and the checks on them. Pure: no I/O, and nothing else from the gateway."""
