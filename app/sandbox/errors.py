"""What can go wrong in the sandbox. Each message is fit to show to a person as it is."""


class SandboxError(Exception):
    pass


class RequestFailed(SandboxError):
    """The API server answered, and refused."""

    def __init__(self, call: str, status: int, message: str) -> None:
        super().__init__(f"{call}: {status} {message}")
        self.status = status
        self.message = message
