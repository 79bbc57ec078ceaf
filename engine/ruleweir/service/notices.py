"""Listing and dismissing notices."""

from collections.abc import Sequence

from ruleweir.model import ENGINE, to_iso
from ruleweir.replies import Dismissed, NoticeView
from ruleweir.service.base import ServiceBase


class NoticeService(ServiceBase):
    def dismiss(self, name: str | None, *, kind: str = "", subject: str = "") -> Dismissed:
        """Hide a rule's notices, or with no name the engine's, until they are news again."""
        key = self._find(name).rule.key if name else ENGINE
        return Dismissed(self.store.dismiss_notices(key, kind or None, subject or None))

    def engine_notices(self) -> list[NoticeView]:
        return self.notices_of([ENGINE])[ENGINE]

    def notices_of(self, keys: Sequence[str]) -> dict[str, list[NoticeView]]:
        """Return the notices that are not dismissed, by rule key."""
        return {
            rule: [
                NoticeView(
                    key.kind,
                    one.text,
                    key.subject,
                    one.count,
                    to_iso(one.first_at),
                    to_iso(one.last_at),
                )
                for key, one in found.items()
                if one.dismissed_count is None
            ]
            for rule, found in self.store.notices(keys).items()
        }
