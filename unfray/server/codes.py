"""The `code` of an error. Its text may change, while a client can rely on the code to put it into words of its own."""

from fastapi import HTTPException

from unfray.errors import InputError

_BY_STATUS = {
    400: "bad_input",
    401: "not_signed_in",
    403: "forbidden",
    404: "not_found",
    409: "conflict",
    413: "too_large",
    422: "bad_input",
    429: "too_many_runs",
    503: "unavailable",
}


class CodedError(HTTPException):
    """One that says more than its status does."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, message)
        self.code = code


class CodedInputError(InputError):
    """Its text is cleaned on the way out, like that of any `InputError`."""

    def __init__(self, code: str, cause: InputError) -> None:
        super().__init__(*cause.args)
        self.code = code


def code_of(error: HTTPException) -> str:
    return error.code if isinstance(error, CodedError) else _BY_STATUS.get(error.status_code, "internal")
