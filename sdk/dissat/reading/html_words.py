"""The words of a message that a help desk keeps as HTML."""

from html.parser import HTMLParser

_BLOCK_TAGS = ("p", "br", "div", "li", "tr", "h1", "h2", "h3", "h4", "pre", "blockquote")


class HtmlWords(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.has_image = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.has_image |= tag == "img"
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in _BLOCK_TAGS:
            self.pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem is None:  # Not in a script or a style.
            self.pieces.append(data.replace("\xa0", " "))
