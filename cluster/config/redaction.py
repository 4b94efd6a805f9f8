"""Keeps tokens and passwords in an env's keyword arguments out of messages and event files."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

HIDDEN = "<hidden>"
SECRET_NAME = re.compile(
    r"token|secret|passw|pwd|(?<!filter_)key|auth|credential|cookie", re.IGNORECASE
)
# Within any string: a URL's password, a value in its query, or a long run of letters and digits.
SECRET_PART = re.compile(r"://[^/:@]*:([^/]+)@|[?&]\w+=([^&]+)|((?=[\w-]*\d)[\w-]{20,})")
SHORTEST_SECRET = 4  # replacing anything shorter would garble the rest of a message
# Gymnasium ends some of its errors with all the keyword arguments of the env.
GYMNASIUM_KWARGS = re.compile(r" with kwargs \(\{.*\}\)")


def without_text(value: Any, name: str = "") -> Any:
    """`value` with its numbers and switches only. Any string could be a token."""
    if SECRET_NAME.search(name):
        return HIDDEN
    if isinstance(value, Mapping):
        return {key: without_text(item, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_text(item) for item in value]
    return value if isinstance(value, int | float | None) else HIDDEN


def redact(text: str, kwargs: Any) -> str:
    """`text` without the values in `kwargs` that look like secrets, by their name or form."""
    secrets = {form for secret in _secrets(kwargs) for form in (secret, repr(secret)[1:-1])}
    text = GYMNASIUM_KWARGS.sub("", text)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return text


@contextmanager
def redacted(kwargs: Any) -> Iterator[None]:
    """Redact Rondel's log within the block, and any exception that leaves it."""

    def redact_record(record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage(), kwargs), None
        return True

    log = logging.getLogger("rondel")
    log.addFilter(redact_record)
    try:
        yield
    except Exception as error:
        _redact_error(error, kwargs)
        raise
    finally:
        log.removeFilter(redact_record)


def _redact_error(error: BaseException, kwargs: Any) -> None:
    """Rewrite the messages of `error` and of the exceptions that led to it."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    for link in chain:
        link.args = tuple(redact(a, kwargs) if isinstance(a, str) else a for a in link.args)
    for link, cause in pairwise(chain):
        if redact(str(cause), kwargs) != str(cause):  # Ray's errors keep their text elsewhere
            link.__cause__ = link.__context__ = None


def _secrets(value: Any, named_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets(item, named_secret or bool(SECRET_NAME.search(str(key))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, named_secret)
    elif isinstance(value, str):
        yield from ("".join(groups) for groups in SECRET_PART.findall(value))
        if named_secret:
            yield value
