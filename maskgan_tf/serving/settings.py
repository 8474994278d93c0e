"""Where the server listens, whom it answers, and how much it takes on. Each field is also a flag of `bin/serve`."""

import ipaddress
import re
from dataclasses import dataclass

from maskgan_tf.errors import UserError
from maskgan_tf.settings import Settings, setting

TOKEN_VARIABLE = "MASKGAN_TOKEN"
MAX_BODY_BYTES = 1_000_000
MAX_DOCUMENT_BODY_BYTES = 5_000_000  # Markup takes far more room than its text.
MAX_TEXTS = 1_000


@dataclass(frozen=True, kw_only=True)
class ServerSettings(Settings):
    port: int = setting(8000, "The port to listen on; 0 for any free one.", low=0, high=65_535)
    host: str = setting("127.0.0.1", "The address to listen on. One that other machines can reach needs --token.")
    token: str | None = setting(None, f"A secret that clients must send. ${TOKEN_VARIABLE} sets it too.")
    allow_origins: tuple[str, ...] = setting((), "Web sites whose pages may call the API, such as https://example.org.")
    allow_hosts: tuple[str, ...] = setting((), "Public names under which a proxy serves it, such as fill.example.org.")
    max_work: int | None = setting(
        None, "The most work in one request, in tokens that the model reads (auto: by the model's size).", low=1
    )
    max_queue: int = setting(256, "How many requests may wait for the model. More are turned away.", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise UserError("--token needs a secret of ASCII letters, digits or punctuation, with no spaces.")
        if self.token is None and not is_loopback(self.host):
            raise UserError(
                f"--host={self.host} would let other machines use the model. "
                "Add --token=SECRET, or leave out --host to serve this machine alone."
            )
        for name in self.allow_hosts:
            if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?", name):
                raise UserError(f"--allow_hosts takes names such as fill.example.org, with no https://; got {name}.")
        for origin in self.allow_origins:
            if not re.fullmatch(r"https?://[^/\s*]+", origin):
                raise UserError(f"--allow_origins takes sites such as https://example.org, with no path; got {origin}.")


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
