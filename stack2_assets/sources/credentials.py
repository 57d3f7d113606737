"""Decides which secret may go to which server. Secrets are held in memory only."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from stack2_assets.errors import UserError
from stack2_assets.sources.hosts import PUBLIC_HOSTS, Account
from stack2_assets.urls import TYPED_CREDENTIALS, origin_of

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Login(NamedTuple):
    user: str
    password: str

    @property
    def secret(self) -> str:
        """In `https://TOKEN@host`, it stands in the user's place."""
        return self.password or self.user

    def __repr__(self) -> str:
        return "Login(***)"


class Credentials:
    """A variable's token belongs to one server: the first of the accounts' that can use it."""

    def __init__(self, accounts: Iterable[Account], urls: Iterable[str]) -> None:
        servers = set(map(origin_of, urls))
        public = [kind(f"https://{host}", "") for host, kind in PUBLIC_HOSTS.items()]
        owners: dict[str, str] = {}
        self._by_server: dict[str, Login] = {}
        for account in (*accounts, *(each for each in public if each.server in servers)):
            for variable in account.variables():
                token = os.environ.get(variable, "").strip()
                if token and owners.setdefault(variable, account.server) == account.server:
                    _check(account, variable, token)
                    self._by_server[account.server] = Login(account.GIT_USER, token)
                    break

    def of(self, url: str) -> Login | None:
        """What was typed into this very URL, else the token of its server."""
        typed = TYPED_CREDENTIALS.get(url)
        return Login(*typed) if typed else self._by_server.get(origin_of(url))


def _check(account: Account, variable: str, token: str) -> None:
    if account.server.startswith("http:") and account.host not in _LOOPBACK:
        raise UserError(f"{variable} is not sent unencrypted; use https://{account.host}")
    # The HTTP client would quote such a value in its error.
    if not re.fullmatch(r"[!-~]+", token):
        raise UserError(f"{variable} holds characters that no token has")
