"""Where the brain is, and which token to show it. The rules are those of the `farhand` command."""

import os
import re
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ._errors import FarhandError


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str | None = field(repr=False)
    # No proxy stands before a brain on this computer.
    is_here: bool
    # For the brain of this home, whose certificate doesn't name its loopback address: the only one to accept.
    certificate: str | None = field(repr=False)


def find_endpoint(url: str | None, token: str | None, allow_http: bool | None) -> Endpoint:
    """The arguments, else the settings, else the last login, else the brain of this home."""
    # An unset variable in a script must not fall back to another brain, or to the owner's own token.
    for name, value in (("url", url), ("token", token)):
        if value is not None and not value.strip():
            raise FarhandError(f"The {name} is empty.\nGive one, or leave it out.")
    home = _home()
    saved, login = _read_toml(home / "farhand.toml"), _read_toml(home / "login.toml")
    if login and not (isinstance(login.get("url"), str) and isinstance(login.get("token"), str)):
        raise FarhandError(f"{home / 'login.toml'} is damaged.\nDelete it, and run `farhand login` again.")

    def setting(name: str) -> str:
        return (os.environ.get(f"FARHAND_{name.upper()}") or str(saved.get(name, ""))).strip()

    own_url = _read_text(home / "brain" / "url")
    default = f"http://{setting('http') or '127.0.0.1:7420'}"
    url = (url or setting("url") or str(login.get("url", "")) or own_url or default).rstrip("/")
    is_loopback = re.fullmatch(r"localhost|127(\.\d+){3}|::1", _host_of(url)) is not None
    is_here = url == own_url or is_loopback

    # A saved token goes only to the brain that it is for.
    login = login if login.get("url") == url else {}
    token = (token or setting("token") or str(login.get("token", ""))).strip() or None
    if token is None and is_here:
        token = _read_text(home / "brain" / "token")
    if token and not re.fullmatch(r"[!-~]+", token):
        raise FarhandError("The token is not valid.\nIt must be ASCII text with no spaces.")
    if allow_http is None:
        allow_http = setting("allow_http").lower() in ("true", "1", "yes", "on", "y", "enabled")
    if token and urlsplit(url).scheme == "http" and not (is_loopback or allow_http or login.get("allow_http") is True):
        raise FarhandError(
            f"The token wasn't sent to {url}: over plain HTTP, anyone on the way could read it.\n"
            "Use HTTPS or an SSH tunnel. On a network that you trust, set FARHAND_ALLOW_HTTP=true."
        )
    certificate = _read_text(home / "brain" / "certificate.pem") if url == own_url else None
    return Endpoint(url, token, is_here, certificate)


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass  # Its port or its brackets are malformed.
    raise FarhandError(f"The brain's URL can't be \"{url}\".\nIt must start with http:// or https://, and name a host.")


def _home() -> Path:
    if given := os.environ.get("FARHAND_HOME"):
        return Path(given)
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support" / "farhand"
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local") / "farhand"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "farhand"


def _read_text(path: Path) -> str | None:
    try:
        data = path.read_bytes()
        # Windows tools save text as UTF-16, or start UTF-8 with a byte order mark.
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").strip() or None
    except FileNotFoundError:
        return None
    except (OSError, UnicodeError) as error:
        raise FarhandError(f"Can't read {path}: {error}.\nIt must be a readable file, saved as UTF-8.") from None


def _read_toml(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(_read_text(path) or "")
    except tomllib.TOMLDecodeError as error:
        raise FarhandError(f"Can't read {path}: {error}.\nCorrect that line.") from None
