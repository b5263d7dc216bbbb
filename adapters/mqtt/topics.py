"""A site's topics."""

from dataclasses import dataclass
from urllib.parse import quote


def encode_level(text: str) -> str:
    """Encode `text` as one topic level, by percent-encoding `/`, `+`, `#` and other reserved characters."""
    return quote(text, safe="")


@dataclass(frozen=True)
class Topics:
    site: str

    def build_topic(self, *levels: str) -> str:
        return "/".join(["graphtsc", *map(encode_level, (self.site, *levels))])

    def build_filter(self, *levels: str) -> str:
        """Return a filter that matches the topic and its subtopics."""
        return f"{self.build_topic(*levels)}/#"
