"""A failed model call as hooks see it: our `ModelError`, which is also LangChain's error of that kind."""

from functools import cache

from langchain_core import exceptions as standard

from unfray.errors import Fault, ModelError

_KINDS: dict[Fault, tuple[type[Exception], ...]] = {
    Fault.AUTH: (standard.ModelAuthenticationError,),
    Fault.CONNECTION: (standard.ModelConnectionError, ConnectionError),
    Fault.NOT_FOUND: (standard.ModelNotFoundError,),
    Fault.OVERFLOW: (standard.ContextOverflowError,),
    Fault.RATE_LIMIT: (standard.ModelRateLimitError,),
    Fault.SERVER: (standard.ModelAPIError,),
    Fault.TIMEOUT: (standard.ModelTimeoutError, TimeoutError),
    **dict.fromkeys((Fault.MEDIA, Fault.MODERATION, Fault.QUOTA, Fault.REQUEST), (standard.ModelInvalidRequestError,)),
}


def for_hooks(error: ModelError) -> BaseException:
    """An error that came from no provider is given as it was raised."""
    if error.fault is Fault.INTERNAL and error.__cause__:
        return error.__cause__
    return _class_for(error.fault)(str(error), error.fault)


@cache
def _class_for(fault: Fault) -> type[ModelError]:
    return type("ModelError", (ModelError, *_KINDS.get(fault, ())), {"__module__": ModelError.__module__})
