"""The HTTP session of every LMS client: it guards the token, and names the cause of a failure."""

import ipaddress
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote_plus, urlsplit

import requests
from requests.adapters import HTTPAdapter
from tqdm import tqdm
from urllib3.exceptions import ReadTimeoutError
from urllib3.util import Retry

from d2lmini.common.errors import UserError

TIMEOUT_SECONDS = 60  # to connect, and between two bytes of a response
PARALLEL_REQUEST_COUNT = 6
# A request is repeated only if the server did not process it, so a write is never duplicated.
RETRY_POLICY = Retry(
    total=5,
    connect=1,
    read=False,
    other=0,
    allowed_methods=None,
    status_forcelist=[429],
    backoff_factor=1,
    retry_after_max=60,
    raise_on_status=False,
)


class LmsError(UserError):
    """A request to the LMS failed. The message contains no token and no query string."""


class LmsTokenError(LmsError):
    """The token is missing, invalid or expired."""


class LmsSession(requests.Session):
    """Refuses to send `token` anywhere but to `site_url`, and to use HTTP off loopback."""

    def __init__(self, site_url: str, token: str) -> None:
        super().__init__()
        self.site_url, self.token = site_url, token
        self.host = urlsplit(site_url).netloc
        self.auth = lambda request: request  # or ~/.netrc would replace the Authorization header
        for scheme in ("http://", "https://"):
            self.mount(scheme, HTTPAdapter(max_retries=RETRY_POLICY))

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Send `request`. `requests` calls this for each redirect too."""
        url = request.url or ""
        host = urlsplit(url).hostname
        is_local = is_loopback(url) and is_loopback(self.site_url)
        if get_origin(url) != get_origin(self.site_url) and self._contains_token(request):
            raise LmsError(
                f"{self.host} directs a request to {get_origin(url)}, but the token is only sent"
                f" to {get_origin(self.site_url)}. If the LMS has moved, give its new URL."
            )
        if not url.startswith("https://") and not is_local:
            raise LmsError(f"{self.host} directs a request to {host} without HTTPS.")
        if is_local:
            options["proxies"] = {}  # a proxy could read a request that is not encrypted
        options["timeout"] = options.get("timeout") or TIMEOUT_SECONDS
        try:
            response = super().send(request, **options)
        except requests.RequestException as error:
            raise _convert_error(error, host) from None  # its text contains the URL
        if response.status_code == 429:
            raise LmsError(f"{host} limits the rate of requests (HTTP 429). Try again later.")
        if response.status_code >= 500:
            raise LmsError(f"{host} has a server error (HTTP {response.status_code}). Try again.")
        return response

    def rebuild_auth(self, prepared_request: Any, response: requests.Response) -> None:
        if get_origin(prepared_request.url) != get_origin(self.site_url):
            prepared_request.headers.pop("Authorization", None)

    def read_content(self, response: requests.Response, max_size: int) -> bytes:
        """Return the body of `response`, which was requested with `stream=True`, and close it."""
        content = bytearray()
        with response:
            try:
                for chunk in response.iter_content(2**16):
                    content += chunk
                    if len(content) > max_size:
                        raise LmsError(f"{self.host} sent more than the expected {max_size} bytes.")
            except requests.RequestException as error:
                raise _convert_error(error, self.host) from None
        return bytes(content)

    def _contains_token(self, request: requests.PreparedRequest) -> bool:
        parts = request.url, request.body, *request.headers.values()
        data = b" ".join(part if isinstance(part, bytes) else str(part).encode() for part in parts)
        return any(form.encode() in data for form in (self.token, quote_plus(self.token)))


def map_in_parallel[T, R](
    function: Callable[[T], R], items: Sequence[T], description: str = ""
) -> list[R]:
    """Return `function` of each of `items`, with a progress bar if there is a `description`.

    An exception cancels the calls that have not started.
    """
    with ThreadPoolExecutor(PARALLEL_REQUEST_COUNT) as executor:
        results = executor.map(function, items)
        is_disabled = None if description and items else True  # None: unless on a terminal
        return list(tqdm(results, description, len(items), leave=False, disable=is_disabled))


def get_origin(url: str) -> str:
    """Return the scheme, the host and any non-default port of `url`."""
    parts = urlsplit(url)
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower().removesuffix(default_port)}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _convert_error(error: requests.RequestException, host: str | None) -> LmsError:
    # While a body is read, `requests` reports a timeout as a ConnectionError.
    if isinstance(error, requests.Timeout) or isinstance(error.__context__, ReadTimeoutError):
        return LmsError(f"The request to {host} timed out after {TIMEOUT_SECONDS} s. Try again.")
    if isinstance(error, requests.exceptions.SSLError):
        return LmsError(
            f"The TLS connection to {host} failed. If its certificate is from your institution's"
            " own authority, set REQUESTS_CA_BUNDLE to that authority's certificate file."
        )
    if isinstance(error, requests.exceptions.ProxyError):
        return LmsError(f"Cannot connect to {host} through the proxy in HTTPS_PROXY.")
    if isinstance(error, requests.ConnectionError):
        return LmsError(f"The connection to {host} failed. Check the URL and the network.")
    return LmsError(f"The response of {host} is invalid ({type(error).__name__}). Try again.")
