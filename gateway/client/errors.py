"""How a call fails. A receipt or proof that doesn't hold raises `InvalidProof` instead."""


class ClientError(Exception):
    """The client was set up wrongly, or got something that is no reply of a gateway's."""


class Unreachable(ClientError):
    """No answer came. The gateway may still have recorded the retrieval."""


class CallFailed(ClientError):
    """The gateway answered with an error, whose message never repeats the query."""

    def __init__(self, status: int, code: str, detail: str, retry_after: float | None) -> None:
        super().__init__(status, code, detail, retry_after)
        self.status = status
        self.code = code
        self.detail = detail
        self.retry_after = retry_after
        """Seconds to wait, if the same call may succeed later."""

    def __str__(self) -> str:
        return f"{self.status} {self.code}: {self.detail}"
