"""Why a request gets no answer. Each API writes this in its own error shape."""

# SDKs retry 408, 409, 429 and every 5xx, and not all of them heed `x-should-retry`. A stop that
# only a person can lift therefore has none of those statuses.
BAD_REQUEST = 400
UNAUTHENTICATED = 401
STOPPED = 403
NOT_FOUND = 404
TOO_LARGE = 413
GATE_UNAVAILABLE = 424
RATE_LIMITED = 429
PROVIDER_FAILED = 502


class GatewayError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(code)
        self.status, self.code, self.message = status, code, f"FuseOne: {message}"

    @property
    def may_be_retried(self) -> bool:
        return self.status in (RATE_LIMITED, PROVIDER_FAILED)


class ProviderError(Exception):
    """The provider gave no whole answer. `body` is its own error, which is passed on as it is."""

    def __init__(
        self,
        code: str,
        *,
        billed: bool,
        status: int = PROVIDER_FAILED,
        body: bytes = b"",
        in_stream: bool = False,
    ) -> None:
        super().__init__(code)
        self.code, self.status, self.body, self.in_stream = code, status, body, in_stream
        self.billed = billed  # the provider may have begun to generate
