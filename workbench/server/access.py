"""Access control settings: the bind address, the allowed hosts and origins, and the token."""

import hashlib
import hmac
import ipaddress
import os
import re
import secrets
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from platformdirs import user_config_path

from workbench.errors import UserError
from workbench.utils.atomic_write import set_permissions, write_atomically

LOOPBACK = "127.0.0.1"
LOCAL_HOSTS = ("localhost", LOOPBACK, "[::1]")
OPENREFINE_ORIGINS = ("http://localhost:3333", "http://127.0.0.1:3333")
TOKEN_VARIABLE = "WORKBENCH_TOKEN"
SESSION_SECONDS = 30 * 24 * 3600

_MIN_TOKEN_LENGTH, _MIN_DISTINCT_CHARACTERS = 20, 8
_TOKEN_HELP = (
    'Make one with: python -c "import secrets; print(secrets.token_urlsafe())" > token.txt, '
    f"then add --token-file token.txt, or set {TOKEN_VARIABLE}."
)
_HOST_PATTERN = re.compile(r"(?P<name>[a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


@dataclass(frozen=True)
class AccessToken:
    """The app's secret. Browsers and OpenRefine hold only what is derived from it."""

    secret: str = field(repr=False)
    file: Path | None = None  # where it was read, unless from the environment

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]*", self.secret):
            raise UserError(f"A token is ASCII text without spaces. {_TOKEN_HELP}")
        if len(self.secret) < _MIN_TOKEN_LENGTH or len(set(self.secret)) < _MIN_DISTINCT_CHARACTERS:
            raise UserError(
                f"This token is too easy to guess: it needs at least {_MIN_TOKEN_LENGTH} random "
                f"characters. {_TOKEN_HELP}"
            )

    @classmethod
    def load(cls, file: Path | None) -> AccessToken | None:
        """Read a token from `file`, or else from the environment. Return None if there is neither.

        There is no option for the secret itself, since other users can see a command line.

        Raises:
            UserError: If `file` is unreadable, or the token is weak.
        """
        if file is None:
            return cls(secret) if (secret := os.environ.get(TOKEN_VARIABLE, "").strip()) else None
        try:
            content = file.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise UserError(f"Can't read {file}: {error.strerror}. {_TOKEN_HELP}") from error
        return cls(content.strip(), file.absolute())

    @classmethod
    def load_personal(cls) -> AccessToken:
        """Read the user's own token, which is generated on first use and serves all projects."""
        file = user_config_path("entity-workbench", appauthor=False) / "token"
        try:
            if not file.exists():
                file.parent.mkdir(0o700, parents=True, exist_ok=True)
                with FileLock(file.with_suffix(".lock")):  # two apps may start at once
                    if not file.exists():
                        write_atomically(file, f"{secrets.token_hex(24)}\n".encode(), mode=0o600)
            set_permissions(file, 0o600)
            return cls(file.read_text(encoding="utf-8-sig", errors="replace").strip(), file)
        except OSError as error:
            raise UserError(
                f"Can't keep the app's token in {file}: {error.strerror}. {_TOKEN_HELP}"
            ) from error
        except UserError as error:
            raise UserError(f"{file} holds no valid token. Delete it to get a new one.") from error

    @property
    def cookie_name(self) -> str:
        """The session cookie's name. Cookies ignore ports, so it depends on the token."""
        return f"workbench_session_{self._derive('cookie name')[:8]}"

    @property
    def reconciliation_key(self) -> str:
        """The key in OpenRefine's URL, since that sends no header. It opens no other route."""
        return self._derive("reconciliation")

    def verify_secret(self, value: str) -> bool:
        """Return whether `value` is the token itself."""
        return _compare_securely(value.strip(), self.secret)

    def verify_reconciliation_key(self, value: str) -> bool:
        """Return whether `value` is the `reconciliation_key`."""
        return _compare_securely(value, self.reconciliation_key)

    def create_session(self) -> str:
        """Return a signed session value, `EXPIRY.SIGNATURE`, valid for `SESSION_SECONDS`."""
        expires_at = int(time.time()) + SESSION_SECONDS
        return f"{expires_at}.{self._derive(f'session until {expires_at}')}"

    def verify_session(self, value: str) -> bool:
        """Return whether `value` comes from `create_session` and has not expired."""
        expires_at, _, signature = value.partition(".")
        return _compare_securely(
            signature, self._derive(f"session until {expires_at}")
        ) and time.time() < int(expires_at)

    def _derive(self, purpose: str) -> str:
        return hmac.new(self.secret.encode(), purpose.encode(), "sha256").hexdigest()[:32]


@dataclass(frozen=True)
class AccessPolicy:
    """The address, token and trusted origins of one app. Only loopback may go without a token."""

    address: str = LOOPBACK
    token: AccessToken | None = None
    public_url: str | None = None  # an origin, such as that of a reverse proxy
    openrefine_origins: tuple[str, ...] = OPENREFINE_ORIGINS

    def __post_init__(self) -> None:
        if self.token is None and self.is_shared:
            cause = "--public-url" if self.public_url else f"Listening on {self.address!r}"
            raise UserError(f"{cause} lets others in, so it needs a token. {_TOKEN_HELP}")

    @classmethod
    def from_options(
        cls,
        host: str = LOOPBACK,
        token_file: Path | None = None,
        public_url: str | None = None,
        openrefine: Iterable[str] = (),
        *,
        use_token: bool = True,
    ) -> AccessPolicy:
        """Build the settings from command options. Loopback defaults to the personal token.

        Args:
            host: The address to bind.
            token_file: The file with the token. Default: the environment variable.
            public_url: The origin under which users reach the app, such as a reverse proxy's.
            openrefine: Further origins that may call the reconciliation service.
            use_token: False disables authentication, on loopback only.

        Raises:
            UserError: If an option is malformed, or a shared app would have no token.
        """
        address = host.strip("[] ").lower()
        public_origin = (
            None if public_url is None else _normalize_origin(public_url, "--public-url")
        )
        origins = (
            *OPENREFINE_ORIGINS,
            *(_normalize_origin(url, "--openrefine") for url in openrefine),
        )
        is_shared = _is_shared(address, public_origin)
        if not use_token:
            if is_shared or token_file:
                raise UserError(
                    f"--no-token is for --host {LOOPBACK} only, and can't be combined with "
                    "--public-url or --token-file."
                )
            return cls(address, None, None, origins)
        # The personal token opens all of the user's projects, so it is never handed to a team.
        token = AccessToken.load(token_file) or (None if is_shared else AccessToken.load_personal())
        return cls(address, token, public_origin, origins)

    @property
    def is_shared(self) -> bool:
        """Whether other machines can reach the app, directly or through a proxy."""
        return _is_shared(self.address, self.public_url)

    @property
    def token_hint(self) -> str:
        """A sentence for callers without the token. Other machines are told no path."""
        if self.is_shared or self.token is None:
            return "Whoever started the app has its token."
        if self.token.file is None:
            return f"The token is in the variable {TOKEN_VARIABLE} where the app was started."
        return f"The token is in the file {self.token.file}"

    @property
    def host_name(self) -> str:
        """The address in URL syntax, with brackets around IPv6."""
        return f"[{self.address}]" if ":" in self.address else self.address

    @property
    def is_wildcard_address(self) -> bool:
        """Whether the app listens on all network interfaces."""
        return self.address in ("0.0.0.0", "::", "")

    def build_url(self, port: int) -> str:
        """Return the app's direct URL on `port`."""
        bound_name = "localhost" if self.address == LOOPBACK else self.host_name
        name = socket.gethostname().lower() if self.is_wildcard_address else bound_name
        return f"http://{name}:{port}"

    def resolve_origin(self, host: str) -> str | None:
        """Return the app's origin for a Host header, or None if that is another site's name.

        Any port will do, so that a forwarded one works.
        """
        if (match := _HOST_PATTERN.fullmatch(host)) is None:
            return None
        name = match["name"]
        if self.public_url and f"//{name}:" in f"{self.public_url}:":
            return self.public_url
        # Only a name can be rebound to this machine by another site, so any IP address is safe.
        is_local_name = self.is_wildcard_address and (
            _is_ip_address(name) or name == socket.gethostname().lower()
        )
        return f"http://{host}" if is_local_name or name in (*LOCAL_HOSTS, self.host_name) else None


def _is_shared(address: str, public_url: str | None) -> bool:
    return public_url is not None or address not in (host.strip("[]") for host in LOCAL_HOSTS)


def _normalize_origin(url: str, option: str) -> str:
    """Return `url` in the form of an Origin header. `option` names it in the error message."""
    scheme, _, host = url.strip().lower().removesuffix("/").partition("://")
    if scheme not in _DEFAULT_PORTS or not _HOST_PATTERN.fullmatch(host):
        raise UserError(
            f"{option} takes a scheme and a host with no path, such as https://names.example.org "
            "or http://localhost:3334."
        )
    return f"{scheme}://{host.removesuffix(_DEFAULT_PORTS[scheme])}"


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return False
    return True


def _compare_securely(value: str, expected: str) -> bool:
    """Compare digests in constant time, so that timing reveals not even the length."""
    digests = (hashlib.sha256(text.encode(errors="replace")).digest() for text in (value, expected))
    return hmac.compare_digest(*digests)
