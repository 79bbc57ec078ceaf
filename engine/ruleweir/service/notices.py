"""Notices, as people see them."""

from collections.abc import Sequence

from ruleweir.model import to_iso
from ruleweir.replies import NoticeView
from ruleweir.service.base import Base


class Notices(Base):
    def notices_of(self, keys: Sequence[str]) -> dict[str, list[NoticeView]]:
        """By rule key, the notices that are not dismissed."""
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
