"""A rule's present troubles, kept in the store for `status` and said once in the log."""

from ruleweir import log
from ruleweir.language.secrets import mask
from ruleweir.model import Change
from ruleweir.runtime.services import Services


class Health:
    def __init__(self, services: Services, key: tuple[str, int], name: str) -> None:
        self._services = services
        self._key = key
        self.name = name
        self._troubles: dict[str, str] = {}

    def report(self, part: str, text: str) -> None:
        text = mask(text)
        if self._troubles.get(part) != text:
            self._troubles[part] = text
            log.warning(f"{part}.trouble", rule=self.name, reason=text)
            self._save()

    def clear(self, part: str) -> None:
        if self._troubles.pop(part, None):
            log.info(f"{part}.recovered", rule=self.name)
            self._save()

    def _save(self) -> None:
        self._services.commit(Change(problems={self._key: "; ".join(self._troubles.values())}))
