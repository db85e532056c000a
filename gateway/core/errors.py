"""The gateway's errors. A message names the cause and never repeats a query or a passage."""


class GatewayError(Exception):
    """A failure whose message is safe to show and to log."""

    status = 500
    code = "internal"
    retry_after = 1.0
    """Seconds to wait, for the statuses that invite another try."""


class InvalidInput(GatewayError):
    status = 400
    code = "invalid_input"


class Unauthenticated(GatewayError):
    status = 401
    code = "unauthenticated"


class Forbidden(GatewayError):
    status = 403
    code = "forbidden"


class NotFound(GatewayError):
    status = 404
    code = "not_found"


class Conflict(GatewayError):
    status = 409
    code = "conflict"


class TooLarge(GatewayError):
    status = 413
    code = "too_large"


class Refused(GatewayError):
    """A well-formed request that the collection's policy turns down."""

    status = 422
    code = "refused"


class RateLimited(GatewayError):
    status = 429
    code = "rate_limited"

    def __init__(self, message: str, retry_after: float = 1.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(GatewayError):
    """Something the gateway depends on failed; the same request may succeed later."""

    status = 503
    code = "unavailable"


class SetupError(GatewayError):
    """The installation or its settings need an operator's attention."""

    code = "setup"
