"""The access checks of `crisp ui`, on a real HTTP server whose application answers every request with 200."""

import http.client
import os
import socket
import sys
import threading
from contextlib import ExitStack, closing

import pytest
import uvicorn
from starlette.responses import PlainTextResponse

from crisp_assets.operations.access import AccessControl

TOKEN = "a token/+"
BEARER, LOGIN_QUERY = {"Authorization": f"Bearer {TOKEN}"}, "token=a+token%2F%2B"


def create_socket_as_user(user_id):
    os.seteuid(user_id)
    try:
        return socket.socket()
    finally:
        os.seteuid(0)


@pytest.fixture
def start_server():
    """Return a function that starts a server on loopback, and returns a function that sends it a request."""

    def start_app(bind_host="127.0.0.1", ui_url=None):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = listener.getsockname()[1]
        app = AccessControl(PlainTextResponse("ok"), TOKEN, bind_host, port, ui_url)
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)

        def send_request(path="/", method="GET", user_id=None, **headers):
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                if user_id is not None:
                    connection.sock = create_socket_as_user(user_id)
                    connection.sock.connect(("127.0.0.1", port))
                connection.request(method, path, headers=headers)
                return connection.getresponse()

        return send_request

    with ExitStack() as stack:
        yield start_app


def test_a_request_needs_the_token_in_a_header_the_url_or_the_cookie(start_server):
    send_request = start_server()
    for path in ("/", "/graphql", "/favicon.png", "/?token=", "/?token=wrong", "/?token=%C3%A9"):
        response = send_request(path)
        assert (response.status, response.getheader("Set-Cookie")) == (401, None)
    for value in ("Bearer", "Bearer wrong", f"Basic {TOKEN}", "Bearer é"):
        assert send_request(Authorization=value).status == 401
    assert send_request(**BEARER).status == 200

    login = send_request(f"/?{LOGIN_QUERY}")
    cookie, *attributes = login.getheader("Set-Cookie").split("; ")
    assert (login.status, attributes) == (200, ["Path=/", "HttpOnly", "SameSite=Lax"])
    assert send_request(Cookie=cookie, Authorization="Basic of-a-proxy").status == 200
    assert send_request(Cookie=cookie[:-1]).status == 401


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux, to change user")
def test_a_cookie_works_only_for_the_local_user_who_logged_in(start_server):
    send_request = start_server()
    cookie = send_request(f"/?{LOGIN_QUERY}", user_id=60001).getheader("Set-Cookie").split("; ")[0]
    assert send_request(Cookie=cookie, user_id=60001).status == 200
    assert send_request(Cookie=cookie, user_id=60002).status == 401
    assert send_request(user_id=60002, **BEARER).status == 200


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/net")
def test_the_cookie_of_a_direct_login_and_that_of_a_proxy_are_not_interchangeable(start_server):
    send_request, forwarded = start_server(), {"X-Forwarded-For": "127.0.0.1"}
    for login_headers, other_headers in (({}, forwarded), (forwarded, {})):
        cookie = send_request(f"/?{LOGIN_QUERY}", **login_headers).getheader("Set-Cookie").split("; ")[0]
        assert send_request(Cookie=cookie, **login_headers).status == 200
        assert send_request(Cookie=cookie, **other_headers).status == 401


def test_a_browser_is_redirected_to_the_same_page_without_the_token(start_server):
    send_request = start_server()
    for path, expected in [("/runs?tab=all&", "/runs?tab=all"), ("//example.com/?", "/example.com/")]:
        response = send_request(path + LOGIN_QUERY, Accept="text/html")
        assert (response.status, response.getheader("Location")) == (303, expected)
        assert response.getheader("Set-Cookie")


def test_a_foreign_host_or_origin_is_rejected_even_with_the_token(start_server):
    send_request = start_server()
    for host in ("localhost:8000", "127.0.0.1", "[::1]:3000"):
        assert send_request(Host=host, Origin=f"http://{host}", **BEARER).status == 200
    for host in ("example.com", "127.0.0.1.example.com", "localhost@example.com", "192.0.2.1", ""):
        assert send_request(Host=host, **BEARER).status == 403
    for origin in ("http://example.com", "http://localhost:8001", "null", ""):
        assert send_request(method="POST", Host="localhost:8000", Origin=origin, **BEARER).status == 403


def test_a_mutation_requires_post(start_server):
    send_request = start_server()
    for query in ("query=mutation%7Bx%7D", "query=%7Bx%7D&query=%6Dutation%7Bx%7D", "query=%23%0Amutation+M%7Bx%7D"):
        statuses = [send_request(f"/graphql?{query}", method, **BEARER).status for method in ("GET", "HEAD", "POST")]
        assert statuses == [405, 405, 200]
    assert send_request("/graphql?query=%7Bversion%7D", **BEARER).status == 200


def test_the_host_and_origin_of_ui_url_are_allowed(start_server):
    send_request = start_server(ui_url="https://Crisp.example.com:443/data")
    for host in ("crisp.example.com", "127.0.0.1:3000"):  # a proxy may or may not pass Host on
        assert send_request(method="POST", Host=host, Origin="https://crisp.example.com", **BEARER).status == 200
    assert send_request(Host="crisp.example.com").status == 401
    assert send_request(Host="crisp.example.com", Origin="https://other.example.com", **BEARER).status == 403
    assert send_request(f"/?{LOGIN_QUERY}", Host="crisp.example.com").getheader("Set-Cookie").endswith("; Secure")


def test_a_wildcard_host_allows_ip_addresses_and_the_machines_name(start_server):
    send_request = start_server("0.0.0.0")
    hosts = ("192.0.2.1:3000", socket.gethostname(), "example.com")
    assert [send_request(Host=host, **BEARER).status for host in hosts] == [200, 200, 403]
