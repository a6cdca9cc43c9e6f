"""Requests and WebSockets, and what to do while the brain is away."""

import json
import ssl
import time
import uuid
from collections.abc import Callable, Generator, Mapping
from http.client import HTTPException, IncompleteRead
from typing import Any, TypeVar
from urllib import request
from urllib.error import URLError
from urllib.parse import quote, urlencode

from ._endpoint import Endpoint
from ._errors import FarhandError, Unreachable

# How long the brain may say nothing, beyond any wait that was asked for.
SILENCE_SECONDS = 30.0
RETRY_SECONDS = 0.5
RESENDS = 20
PAGE = 1000
MAX_ENTRY_BYTES = 16 * 2**20

T = TypeVar("T")


def path_to(collection: str, id: str) -> str:
    # An id that is empty or only dots would name another route.
    if id in ("", ".", ".."):
        raise FarhandError(f'"{id}" is not an id of {collection}.')
    return f"/v1/{collection}/{quote(id, safe='')}"


def with_query(path: str, **query: object) -> str:
    given = {name: json.dumps(value) if isinstance(value, bool) else value for name, value in _given(query).items()}
    return f"{path}?{urlencode(given)}"


def _given(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


class Patience:
    """Keeps the time for which the brain has been away."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._away_since: float | None = None

    def reached(self) -> None:
        self._away_since = None

    def after(self, error: Unreachable) -> None:
        """Returns when it is time for another try, and raises if there is to be none."""
        if self._away_since is None:
            self._away_since = time.monotonic()
        if time.monotonic() - self._away_since >= self._seconds:
            raise error
        time.sleep(RETRY_SECONDS)


class Api:
    """Calls any route of the HTTP API. A path starts with `/v1/`."""

    def __init__(self, endpoint: Endpoint, patience: float) -> None:
        self.url = endpoint.url
        self.patience = patience
        self._is_here = endpoint.is_here
        self._headers = {"Authorization": f"Bearer {endpoint.token}"} if endpoint.token else {}
        self._tls = _tls_for(endpoint)
        # It has no handler for redirects, which would take the token to another host.
        self._opener = request.OpenerDirector()
        self._opener.add_handler(request.ProxyHandler({} if endpoint.is_here else None))
        self._opener.add_handler(request.HTTPHandler())
        self._opener.add_handler(request.HTTPSHandler(context=self._tls))

    def get(self, path: str, *, silence: float = SILENCE_SECONDS) -> Any:
        return self.parse(b"".join(self.stream(path, silence=silence)))

    def delete(self, path: str) -> Any:
        return self.parse(b"".join(self._send("DELETE", path, SILENCE_SECONDS)))

    def post(
        self,
        path: str,
        body: Mapping[str, object] | None = None,
        *,
        idempotency_key: str | None = None,
        silence: float = SILENCE_SECONDS,
    ) -> Any:
        """If the brain dies with the request in hand, it is sent again under the same key, and takes effect once."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        data = json.dumps(_given(body or {})).encode()
        resends = 0
        while True:
            try:
                return self.parse(b"".join(self._send("POST", path, silence, data, headers)))
            except Unreachable as error:
                # urllib wraps a timeout of connecting or sending. A bare one came while the answer was awaited.
                if isinstance(error.__cause__, TimeoutError):
                    advice = "The request may have been stored. Look before you send it again."
                    raise Unreachable(f"The brain at {self.url} doesn't answer.\n{advice}", uncertain=True) from error
                if resends == 0 and not error.uncertain:
                    raise
                if resends == RESENDS:
                    raise FarhandError(f"{error}\nThe request may have been stored before it went away.") from error
            resends += 1
            time.sleep(RETRY_SECONDS)

    def list(self, path: str, limit: int | None = None, **query: object) -> list[Any]:
        """Reads page after page, up to `limit` items."""
        items: list[Any] = []
        after = None
        while True:
            size = PAGE if limit is None else min(PAGE, limit - len(items))
            page = self.get(with_query(path, after=after, limit=size, **query))
            items += page["items"]
            after = page.get("next")
            if not after or len(items) == limit:
                return items

    def stream(self, path: str, *, silence: float = SILENCE_SECONDS) -> Generator[bytes, None, None]:
        """Gives an empty piece once the brain has answered, and then the answer's bytes as they come."""
        return self._send("GET", path, silence)

    def listen(self, path: str, tick: float | None) -> Generator[Any, None, None]:
        """Gives the entries of one WebSocket, and None after each `tick` seconds with no entry."""
        # Most scripts open no socket, and start sooner without the library.
        from websockets.exceptions import InvalidStatus, WebSocketException
        from websockets.sync.client import connect

        try:
            with connect(
                "ws" + self.url[4:] + path,
                additional_headers=self._headers,
                ssl=self._tls,
                proxy=None if self._is_here else True,
                max_size=MAX_ENTRY_BYTES,
                close_timeout=1,
            ) as socket:
                while True:
                    try:
                        text = socket.recv(tick)
                    except TimeoutError:
                        text = None
                    yield None if text is None else self.parse(text)
        except InvalidStatus as error:
            raise self._refusal(error.response.status_code, bytes(error.response.body or b"")) from None
        except (OSError, EOFError, WebSocketException) as error:
            raise self._unreachable(error) from error

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Tries again while the brain is away."""
        patience = Patience(self.patience)
        while True:
            try:
                return attempt()
            except Unreachable as error:
                patience.after(error)

    def parse(self, text: str | bytes) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            raise FarhandError(f"{self.url} didn't answer as a Farhand brain does.\nCheck the URL.") from None

    def _send(
        self, method: str, path: str, silence: float, data: bytes | None = None, headers: dict[str, str] | None = None
    ) -> Generator[bytes, None, None]:
        if not path.startswith("/"):
            raise FarhandError(f'"{path}" is not a path.\nStart it with /v1/.')
        outgoing = request.Request(self.url + path, data, self._headers | (headers or {}), method=method)
        try:
            with self._opener.open(outgoing, timeout=silence) as answer:
                if answer.status >= 300:
                    raise self._refusal(answer.status, answer.read(2**20))
                yield b""
                while chunk := answer.read1(2**16):
                    yield chunk
                # read1 doesn't complain of an answer that is shorter than it said.
                if answer.length:
                    raise IncompleteRead(b"", answer.length)
        except (OSError, HTTPException) as error:
            raise self._unreachable(error.reason if isinstance(error, URLError) else error) from error

    def _unreachable(self, cause: object, uncertain: bool = False) -> Unreachable:
        remedy = (
            "Use the name that its certificate is for. If that is from a CA of your own, set SSL_CERT_FILE."
            if isinstance(cause, ssl.SSLCertVerificationError)
            else "Start one with `farhand up`, or name yours with `farhand login URL`."
        )
        was_cut = isinstance(cause, ConnectionResetError | BrokenPipeError | IncompleteRead | ssl.SSLEOFError)
        return Unreachable(f"Can't reach the brain at {self.url}: {cause}.\n{remedy}", uncertain or was_cut)

    def _refusal(self, status: int, body: bytes) -> FarhandError:
        try:
            said = json.loads(body)["error"]
            message, code = str(said["message"]), str(said["code"])
        except (ValueError, LookupError, TypeError):
            message, code = f"{self.url} answered with status {status}, and not as a Farhand brain does.", None
        if status == 503 and code:
            return Unreachable(f"The brain at {self.url} is unavailable. {message}", uncertain=True)
        if status in (502, 503, 504):
            return self._unreachable(f"a proxy answered {status}", uncertain=True)
        if status == 401:
            message = f"The brain at {self.url} refused the token, or got none.\nSet FARHAND_TOKEN, or log in."
        return FarhandError(message, status, code)


def _tls_for(endpoint: Endpoint) -> ssl.SSLContext | None:
    if not endpoint.url.lower().startswith("https:"):
        return None
    if not endpoint.certificate:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=endpoint.certificate)
    return context
