"""The HTTP ways in. A route declares its roles, decodes, and calls a service."""
