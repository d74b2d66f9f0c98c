"""A site's progress through a long task, as an occasional line of log."""

import logging
import time
from datetime import timedelta

log = logging.getLogger(__name__)
SECONDS_BETWEEN_LINES = 30


class ProgressLog:
    def __init__(self, site: str) -> None:
        self._site = site
        self._started = self._logged = time.monotonic()

    def __call__(self, work: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done == 0:
            self._started = self._logged = now
        elif now - self._logged >= SECONDS_BETWEEN_LINES:
            self._logged = now
            left = timedelta(seconds=round((now - self._started) * (total - done) / done))
            log.info("  %s: %s, %d/%d frames, %s left", self._site, work, done, total, left)
