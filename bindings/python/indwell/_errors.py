class Error(RuntimeError):
    """A failure of the library. `code` is one of the C interface's INDWELL_ERROR_* numbers."""

    def __init__(self, message: str, code: int = 0, bytes_needed: int = 0, bytes_held: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.bytes_needed = bytes_needed
        self.bytes_held = bytes_held


Error.__module__ = "indwell"
