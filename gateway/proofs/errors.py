"""How a check fails. Verification raises, so that nobody can overlook a `False`."""


class InvalidProof(Exception):
    """A signature, hash or proof does not hold, or is not in the expected format."""
