"""The base models of requests from the app's pages, and their validation.

The field names of these models and of their subclasses are the JSON keys that app/browser/ sends.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from workbench.server.responses import HttpError


class PageModel(BaseModel):
    """Unknown fields are ignored: several models read the same JSON object."""

    model_config = ConfigDict(defer_build=True)


class PageRequest(PageModel):
    """The fields that `postJson` in api_client.js adds to every request."""

    project: str
    kind: str
    holder: str = ""  # identifies the browser tab
    parts: tuple[str, ...] | None = None  # the kind's parts when the page was opened


class QueueRequest(PageRequest):
    """A request for items that are leased to one browser tab at a time."""

    held: tuple[str, ...] = ()  # the items whose leases the tab renews
    second: bool = False  # whether it gives second opinions


class PageAnswer(PageModel):
    """The fields that `enqueueAnswer` in api_client.js adds to every answer."""

    type: str
    key: str  # idempotency key, by which an undo also refers to the answer
    second: bool = False


def validate_data[Model](model: type[Model], data: object) -> Model:
    """Return decoded JSON as an instance of `model`.

    Raises:
        HttpError: With status 400, if `data` is invalid. That is a bug in a page, so it is logged.
    """
    try:
        instance: Model = _build_adapter(model).validate_python(data)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "body"
        problem = f"`{location}`: {first_error['msg']}"
        logging.getLogger(__name__).warning("Invalid %s at %s", model.__name__, problem)
        raise HttpError(f"The page sent invalid data at {problem}. Reload it.", 400) from error
    return instance


def validate_argument(function: Callable[..., object], data: object) -> Any:
    """Validate `data` against the annotation of the last parameter of `function`."""
    return validate_data(_get_last_annotation(function), data)


@cache
def _get_last_annotation(function: Callable[..., object]) -> Any:
    return [hint for name, hint in get_type_hints(function).items() if name != "return"][-1]


_build_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
