"""GitHub organisations and GitLab groups: their repositories, and the tokens that open them."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self
from urllib.parse import quote, urlsplit

from stack2_assets.errors import UserError
from stack2_assets.settings import TYPED_CREDENTIALS, is_url, origin_of

if TYPE_CHECKING:
    from stack2_assets.sources.api import Api

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class HostError(Exception):
    def __init__(self, explanation: str, status: int | None = None) -> None:
        super().__init__(explanation)
        self.status = status


class Remote(NamedTuple):
    """A repository to clone, with what its host says about it."""

    host: str
    name: str
    url: str
    stars: int | None = None
    forks: int | None = None
    license: str | None = None


@dataclass(frozen=True)
class Account(ABC):
    """An organisation, a group or a user. `server` has the form `https://host:port`."""

    server: str
    name: str

    PUBLIC: ClassVar[str]
    TOKEN_VARIABLES: ClassVar[tuple[str, ...]]
    # The user name that goes with a token when git asks for one.
    GIT_USER: ClassVar[str]

    @classmethod
    def parse(cls, typed: str) -> Self:
        first = typed.partition("/")[0]
        if not is_url(typed):
            has_host = "." in first and "/" in typed
            typed = f"https://{typed}" if has_host else f"https://{cls.PUBLIC}/{typed.lstrip('@')}"
        path = urlsplit(typed).path.strip("/")
        name = re.sub(r"^(orgs|groups)/|/-/.*|(?<=/)repositories$", "", path).strip("/")
        if not typed.startswith(("https://", "http://")) or not re.fullmatch(r"[\w./-]+", name):
            raise UserError(f"{typed} is not the name or the web address of an account")
        return cls(origin_of(typed).replace(f"//www.{cls.PUBLIC}", f"//{cls.PUBLIC}"), name)

    @property
    def host(self) -> str:
        return urlsplit(self.server).hostname or ""

    def variables(self) -> tuple[str, ...]:
        return self.TOKEN_VARIABLES

    def token(self) -> str | None:
        if typed := TYPED_CREDENTIALS.get(self.server):
            return typed[1] or typed[0]
        for variable in self.variables():
            if token := os.environ.get(variable, "").strip():
                if self.server.startswith("http:") and self.host not in _LOOPBACK:
                    raise UserError(f"{variable} is not sent unencrypted; use https://{self.host}")
                if not re.fullmatch(r"[!-~]+", token):
                    raise UserError(f"{variable} holds characters that no token has")
                return token
        return None

    def remotes(self, ssh: bool, is_opted_out: Callable[[str], bool]) -> list[Remote]:
        from stack2_assets.sources.api import Api  # a local run needs no HTTP client

        try:
            return list(self._remotes(Api(self._api_root(), self.token()), ssh, is_opted_out))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise HostError(f"it does not answer as {type(self).__name__} does") from error

    @abstractmethod
    def _api_root(self) -> str: ...

    @abstractmethod
    def _remotes(
        self, api: "Api", ssh: bool, is_opted_out: Callable[[str], bool]
    ) -> Iterator[Remote]: ...


def _of_group_or_user(api: "Api", group: str, user: str) -> list[Any]:
    try:
        return list(api.pages(group))
    except HostError as error:
        if error.status != 404:
            raise
        return list(api.pages(user))


class GitHub(Account):
    PUBLIC = "github.com"
    TOKEN_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
    GIT_USER = "x-access-token"

    def variables(self) -> tuple[str, ...]:
        own = () if self.host == self.PUBLIC else ("GH_ENTERPRISE_TOKEN",)
        return (*own, *self.TOKEN_VARIABLES)

    def _api_root(self) -> str:
        in_cloud = self.host == self.PUBLIC or self.host.endswith(".ghe.com")
        return f"https://api.{self.host}" if in_cloud else f"{self.server}/api/v3"

    def _remotes(
        self, api: "Api", ssh: bool, is_opted_out: Callable[[str], bool]
    ) -> Iterator[Remote]:
        # Oldest first, so that a repository made meanwhile shifts no page.
        path = f"{self.name}/repos?per_page=100&sort=created&direction=asc"
        for each in _of_group_or_user(api, f"/orgs/{path}&type=all", f"/users/{path}&type=owner"):
            yield Remote(
                self.host,
                each["full_name"],
                each["ssh_url" if ssh else "clone_url"],
                each.get("stargazers_count"),
                each.get("forks_count"),
                (each.get("license") or {}).get("spdx_id"),
            )


class GitLab(Account):
    PUBLIC = "gitlab.com"
    TOKEN_VARIABLES = ("GITLAB_TOKEN",)
    GIT_USER = "oauth2"

    def _api_root(self) -> str:
        return f"{self.server}/api/v4"

    def _remotes(
        self, api: "Api", ssh: bool, is_opted_out: Callable[[str], bool]
    ) -> Iterator[Remote]:
        path = f"{quote(self.name, safe='')}/projects?per_page=100&order_by=id&sort=asc"
        group = f"/groups/{path}&include_subgroups=true&with_shared=false"
        for each in _of_group_or_user(api, group, f"/users/{path}"):
            name = each["path_with_namespace"]
            yield Remote(
                self.host,
                name,
                each["ssh_url_to_repo" if ssh else "http_url_to_repo"],
                each.get("star_count"),
                each.get("forks_count"),
                None if is_opted_out(name) else _gitlab_license(api, each["id"]),
            )


def _gitlab_license(api: "Api", project: int) -> str | None:
    """Listings leave the licence out."""
    try:
        key: str | None = (api.get(f"/projects/{project}?license=true")["license"] or {}).get("key")
    except KeyError:
        return None  # the token may not see the code, which cloning will report
    except HostError as error:
        if error.status not in (403, 404):
            raise
        return None
    return key


def login(url: str, accounts: Iterable[Account]) -> tuple[str, str] | None:
    """The user name and password for a git URL. A token goes only to the server it is meant for."""
    if not url.startswith(("https://", "http://")):
        return None
    server = origin_of(url)
    if typed := TYPED_CREDENTIALS.get(server):
        return typed
    public = [kind(f"https://{kind.PUBLIC}", "") for kind in (GitHub, GitLab)]
    for account in (*accounts, *public):
        if account.server == server and (token := account.token()):
            return account.GIT_USER, token
    return None
