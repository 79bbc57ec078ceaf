"""Who may use the API. The store holds only a digest of each token."""

import hashlib
import secrets

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ruleweir.errors import Denied, NotFound, Refused
from ruleweir.model import to_iso
from ruleweir.replies import Role, TokenView
from ruleweir.service.base import ServiceBase

_PREFIX = "token:"
_TICKET_MS = 120_000
_SESSION_MS = 7 * 86_400_000
_OWN = "node "


class Grant(Struct, frozen=True):
    """What a token allows. A ticket or session has its token's name, and is revoked with it."""

    name: str
    role: Role
    created_at: int
    expires_at: int | None = None
    ticket_until: int | None = None

    def view(self, token: str | None = None) -> TokenView:
        return TokenView(self.name, self.role, to_iso(self.created_at), token)


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class TokenService(ServiceBase):
    def tokens(self) -> list[TokenView]:
        lasting = (grant for grant in self._grants().values() if grant.expires_at is None)
        return sorted((grant.view() for grant in lasting), key=lambda view: view.name)

    def create_token(self, name: str, role: Role) -> TokenView:
        if not (0 < len(name) <= 100 and name.isprintable()) or name.startswith(_OWN):
            raise Refused(
                f'a token needs a name of up to 100 characters that does not begin with "{_OWN}".'
            )
        if any(grant.name == name for grant in self._grants().values()):
            raise Refused(f'there is a token "{name}" already. Revoke it, or choose another name.')
        grant = Grant(name, role, self.clock())
        return grant.view(self._issue(grant))

    def revoke_token(self, name: str) -> None:
        if not self._revoke(name):
            raise NotFound(f'there is no token "{name[:100]}". `ruleweir token list` names them.')

    def ensure_own_token(self) -> None:
        """Make the state directory's admin token if it is missing or has been revoked."""
        token = self.state.token()
        if not (token and self.store.load(_PREFIX + digest(token))[0]):
            self._revoke(name := _OWN + self.store.node)
            self.state.save_token(self._issue(Grant(name, "admin", self.clock())))

    def grant_of(self, token_digest: str) -> Grant:
        grant = self._grant(token_digest)
        if grant is None or grant.ticket_until:
            raise Denied(
                "the token is unknown, revoked or expired. "
                "Make a new one with `ruleweir token create`."
            )
        return grant

    def issue_ticket(self, grant: Grant) -> str:
        """Return a ticket for a sign-in link. It works once, and for two minutes."""
        now = self.clock()
        for key, old in self._grants().items():
            if (old.ticket_until or old.expires_at or now) < now:
                self.store.remove(_PREFIX + key)
        expires_at = grant.expires_at or now + _SESSION_MS
        return self._issue(replace(grant, expires_at=expires_at, ticket_until=now + _TICKET_MS))

    def redeem_ticket(self, ticket: str) -> str:
        """Exchange a ticket for a token that one browser keeps."""
        grant = self._grant(digest(ticket))
        if not (grant and grant.ticket_until and self.store.remove(_PREFIX + digest(ticket))):
            raise Denied("this link has been used, or is too old. Run `ruleweir console` again.")
        return self._issue(replace(grant, ticket_until=None))

    def end_session(self, token_digest: str) -> None:
        """Revoke one browser's token. The token that signed it in stays as it is."""
        if self.grant_of(token_digest).expires_at is None:
            raise Refused("this token is not a browser's. Revoke it with `ruleweir token revoke`.")
        self.store.remove(_PREFIX + token_digest)

    def _grant(self, token_digest: str) -> Grant | None:
        grant = msgspec.convert(self.store.load(_PREFIX + token_digest)[1], Grant | None)
        until = grant and (grant.ticket_until or grant.expires_at)
        return None if until and until < self.clock() else grant

    def _grants(self) -> dict[str, Grant]:
        return msgspec.convert(self.store.load_all(_PREFIX), dict[str, Grant])

    def _issue(self, grant: Grant) -> str:
        token = f"rw_{secrets.token_urlsafe(32)}"
        self.store.save(_PREFIX + digest(token), 0, grant)
        return token

    def _revoke(self, name: str) -> bool:
        named = [key for key, grant in self._grants().items() if grant.name == name]
        return any([self.store.remove(_PREFIX + key) for key in named])  # noqa: C419
