"""Validate the URL of an assignment, find the token for its site, and open a client."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.lms.api.client import LmsClient
from d2lmini.grading.lms.api.records import AssignmentUrl
from d2lmini.grading.lms.api.session import LmsSession, LmsTokenError, get_origin, is_loopback
from d2lmini.grading.lms.registry import ADAPTERS, ADAPTERS_BY_NAME
from d2lmini.grading.models.lms_token import TOKEN_VARIABLE

KEYRING_SERVICE = "d2lmini"


def parse_assignment_url(text: str) -> AssignmentUrl:
    """Return the assignment at the URL `text`. A message never quotes its query or password."""
    try:
        parts = urlsplit(text.strip())
        is_valid = bool(parts.hostname) and parts.port != 0 and "\\" not in parts.netloc
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InvalidInputError("The URL has no valid host. Copy it from the assignment's page.")
    origin = get_origin(parts.geturl())
    if "@" in parts.netloc:
        raise InvalidInputError(f"The URL of {origin} contains a username. Remove it.")
    if parts.scheme != "https" and not (parts.scheme == "http" and is_loopback(origin)):
        raise InvalidInputError(f"{origin} would receive the token unencrypted. Use https://.")
    for lms in ADAPTERS:
        if assignment_url := lms.parse_assignment_url(origin, parts.path, parts.query):
            return assignment_url
    examples = " or ".join(filter(None, (lms.assignment_url_example for lms in ADAPTERS)))
    raise InvalidInputError(f"{origin}{parts.path} is not an assignment; expected {examples}.")


def parse_assignment_urls(texts: list[str]) -> list[AssignmentUrl]:
    """Return the distinct assignments of `texts`, which must share a site, as they do a token."""
    urls = list(dict.fromkeys(map(parse_assignment_url, texts)))
    if len(sites := sorted({each.site_url for each in urls})) > 1:
        raise InvalidInputError(f"The URLs are on {' and '.join(sites)}; expected one site.")
    return urls


def read_token(assignment_url: AssignmentUrl) -> str:
    """Return the token in the environment, or else the keyring's for the URL's host."""
    host = urlsplit(assignment_url.site_url).netloc
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or _read_keyring(host).strip()
    if not token:
        raise LmsTokenError(
            f"There is no token for {host}. Set {TOKEN_VARIABLE}, or store it with"
            f" `keyring set {KEYRING_SERVICE} {host}`."
            f" {ADAPTERS_BY_NAME[assignment_url.lms].token_instructions}"
        )
    if not (token.isascii() and token.isprintable()) or any(each in token for each in " \"'"):
        raise LmsTokenError(f"The token for {host} contains a space, a quote or a non-ASCII sign.")
    return token


@contextmanager
def open_client(assignment_url: AssignmentUrl) -> Iterator[LmsClient]:
    with LmsSession(assignment_url.site_url, read_token(assignment_url)) as session:
        yield ADAPTERS_BY_NAME[assignment_url.lms].create_client(assignment_url, session)


def _read_keyring(host: str) -> str:
    import keyring  # slow, and not needed with the environment variable

    try:
        return keyring.get_password(KEYRING_SERVICE, host) or ""
    except keyring.errors.NoKeyringError:
        return ""
    except keyring.errors.KeyringError as error:
        raise LmsTokenError(f"Cannot read the token for {host} from the keyring: {error}") from None
