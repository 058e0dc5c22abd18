"""URLs, tokens, and the session that every client uses. All servers are on loopback."""

import threading

import keyring
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.lms.api import connection, session
from d2lmini.grading.lms.api.session import LmsError, LmsSession, LmsTokenError
from d2lmini.grading.sandbox.environment import build_environment
from tests.support.moodle_stand_in import LoopbackServer

TOKEN = "secret-token"
PAGE = "/mod/assign/view.php?id=7"


class ScriptedServer(LoopbackServer):
    """Sends `responses` in order, and repeats the last."""

    def __init__(self, *responses):
        self.responses = list(responses)

    def handle_request(self, request):
        return self.responses.pop(0) if len(self.responses) > 1 else self.responses[0]


@pytest.mark.parametrize(
    ("text", "site_url"),
    [
        (f"https://lms.example{PAGE}", "https://lms.example"),
        (f" HTTPS://LMS.example:443/moodle{PAGE}&action=grading#top", "https://lms.example/moodle"),
        (f"http://[::1]:8080{PAGE}", "http://[::1]:8080"),
    ],
)
def test_url_is_normalized(text, site_url):
    url = connection.parse_assignment_url(text)
    assert (url.site_url, url.url) == (site_url, site_url + PAGE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"http://lms.example{PAGE}", "unencrypted"),
        (f"http://127.0.0.1.example{PAGE}", "unencrypted"),
        (f"https://ada:{TOKEN}@lms.example{PAGE}", "username"),
        (f"https://lms.example:port{PAGE}", "no valid host"),
        (f"https://lms.example/course/view.php?id=2&token={TOKEN}", "not an assignment"),
        ("https://lms.example/mod/assign/view.php?id=", "not an assignment"),
    ],
)
def test_invalid_url_is_rejected_without_its_secrets(text, cause):
    with pytest.raises(InvalidInputError, match=cause) as error:
        connection.parse_assignment_url(text)
    assert TOKEN not in str(error.value)


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["http://", "https://"]), st.text("ab.:@[]/\\?#%17 ", max_size=12))
def test_any_url_is_rejected_or_encrypted(scheme, host):
    try:
        url = connection.parse_assignment_url(scheme + host + PAGE)
    except InvalidInputError:
        return
    assert url.site_url.startswith("https://") and "@" not in url.site_url.split("/")[2]


def test_urls_of_two_sites_are_rejected():
    with pytest.raises(InvalidInputError, match="expected one site"):
        connection.parse_assignment_urls([f"https://a.example{PAGE}", f"https://b.example{PAGE}"])


def test_token_comes_from_the_environment_and_then_from_the_keyring(monkeypatch):
    url, stored = connection.parse_assignment_url(f"https://lms.example{PAGE}"), {}
    monkeypatch.setattr(keyring, "get_password", lambda *key: stored.get(key))
    monkeypatch.delenv("D2LMINI_LMS_TOKEN", raising=False)
    with pytest.raises(LmsTokenError, match="keyring set d2lmini lms.example"):
        connection.read_token(url)
    stored["d2lmini", "lms.example"] = "stored"
    assert connection.read_token(url) == "stored"
    monkeypatch.setenv("D2LMINI_LMS_TOKEN", "given\n")
    assert connection.read_token(url) == "given"


@pytest.mark.parametrize("inherit", [False, True])
def test_no_kernel_inherits_the_token(monkeypatch, inherit):
    monkeypatch.setenv("D2LMINI_LMS_TOKEN", TOKEN)
    assert TOKEN not in build_environment(inherit).values()


def test_redirect_to_another_origin_never_has_the_token():
    with ScriptedServer((200, {}, b"file")) as other:
        with ScriptedServer((307, {"Location": other.url}, b"")) as lms:
            client = LmsSession(lms.url, TOKEN)
            with pytest.raises(LmsError, match="token is only sent"):
                client.post(lms.url, {"token": TOKEN})
            assert other.requests == []
            response = client.get(lms.url, headers={"Authorization": f"Bearer {TOKEN}"})
    assert response.content == b"file" and "Authorization" not in other.requests[0].headers


def test_proxy_gets_no_unencrypted_request(monkeypatch):
    with ScriptedServer((200, {}, b"proxy")) as proxy, ScriptedServer((200, {}, b"lms")) as lms:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("NO_PROXY", raising=False)
        assert LmsSession(lms.url, TOKEN).post(lms.url, {"token": TOKEN}).content == b"lms"


def test_only_a_rate_limited_request_is_repeated(monkeypatch):
    delays = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", delays.append)
    limited = 429, {"Retry-After": 7}, b""
    with ScriptedServer(limited, (200, {}, b""), (502, {}, b""), limited) as lms:
        client = LmsSession(lms.url, TOKEN)
        assert client.post(lms.url).ok and delays == [7]
        with pytest.raises(LmsError, match="HTTP 502"):
            client.post(lms.url)
        assert len(lms.requests) == 3
        with pytest.raises(LmsError, match="limits the rate"):
            client.post(lms.url)


def test_timeout_is_named_without_the_query(monkeypatch):
    monkeypatch.setattr(session, "TIMEOUT_SECONDS", 0.05)
    is_finished = threading.Event()
    with ScriptedServer() as lms:
        lms.handle_request = lambda request: (is_finished.wait(), (200, {}, b""))[1]
        with pytest.raises(LmsError, match="timed out") as error:
            LmsSession(lms.url, TOKEN).get(lms.url, params={"token": TOKEN})
        is_finished.set()
    assert TOKEN not in str(error.value) and error.value.__suppress_context__


def test_truncated_body_is_an_error():
    with ScriptedServer((200, {"Content-Length": 9}, b"short")) as lms:
        client = LmsSession(lms.url, TOKEN)
        with pytest.raises(LmsError, match="Try again"):
            client.read_content(client.get(lms.url, stream=True), 9)


def test_site_without_web_services_is_named(monkeypatch):
    monkeypatch.setenv("D2LMINI_LMS_TOKEN", TOKEN)
    with ScriptedServer((403, {}, b"")) as lms:
        with connection.open_client(connection.parse_assignment_url(lms.url + PAGE)) as client:
            with pytest.raises(LmsError, match="web services enabled"):
                client.read_assignment()
    assert TOKEN not in lms.requests[0].path
