"""Chosen elements of an XML file, one at a time, each flattened to the texts beneath it."""

from collections.abc import Collection, Iterator
from typing import BinaryIO, NamedTuple
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from payonce.reconciliation.sources import Malformed

MAX_DEPTH = 50
MAX_ELEMENT_BYTES = 64 << 20

_CHUNK_BYTES = 1 << 16


class Element(NamedTuple):
    name: str
    line: int
    # By path from the element, without namespaces: `Sts/Cd`, or `Amt@Ccy` for an attribute.
    texts: dict[str, list[str]]

    def first(self, *paths: str) -> str:
        found = (text.strip() for path in paths for text in self.texts.get(path, ()))
        return next(found, "")


def read_elements(
    content: BinaryIO, wanted: Collection[str], markers: Collection[str]
) -> Iterator[Element]:
    """Elements are named `Parent/Child`. A marker is yielded empty, where it begins."""
    parser = DefusedExpatParser(forbid_dtd=True)
    handler = _Flattener(parser, wanted, markers)
    parser.setContentHandler(handler)
    unyielded = 0
    try:
        while chunk := content.read(_CHUNK_BYTES):
            parser.feed(chunk)
            unyielded = 0 if handler.done else unyielded + len(chunk)
            if unyielded > MAX_ELEMENT_BYTES:
                cause = f"an element is over the limit of {MAX_ELEMENT_BYTES >> 20} MiB"
                raise Malformed(cause, handler.line)
            yield from handler.done
            handler.done.clear()
        parser.close()
        yield from handler.done
    except SAXParseException as error:
        cause = f"the XML is broken ({error.getMessage()})"
        raise Malformed(
            cause, error.getLineNumber() or 1, str((error.getColumnNumber() or 0) + 1)
        ) from None
    except DefusedXmlException:
        raise Malformed("a statement may not have a DOCTYPE", handler.line) from None
    except (LookupError, ValueError):
        raise Malformed(
            "the XML names an encoding that cannot be read; save it in UTF-8", 1
        ) from None


class _Flattener(ContentHandler):
    def __init__(
        self, parser: DefusedExpatParser, wanted: Collection[str], markers: Collection[str]
    ) -> None:
        super().__init__()
        self._parser, self._wanted, self._markers = parser, wanted, markers
        self._path: list[str] = []
        self._text: list[str] = []
        self._open: Element | None = None
        self._depth = 0
        self.done: list[Element] = []

    @property
    def line(self) -> int:
        return self._parser.getLineNumber() or 1

    def startElement(self, name: str, attrs: AttributesImpl) -> None:  # noqa: N802
        self._path.append(name.rpartition(":")[2])
        self._text.clear()
        if len(self._path) > MAX_DEPTH:
            raise Malformed(f"the XML is nested over {MAX_DEPTH} deep", self.line)
        if self._open:
            for attribute, value in attrs.items():
                self._open.texts.setdefault(f"{self._inner_path()}@{attribute}", []).append(value)
        elif (place := "/".join(self._path[-2:])) in self._wanted:
            self._open, self._depth = Element(place, self.line, {}), len(self._path)
        elif place in self._markers:
            self.done.append(Element(place, self.line, {}))

    def characters(self, content: str) -> None:
        if self._open:
            self._text.append(content)

    def endElement(self, name: str) -> None:  # noqa: N802
        if self._open:
            if (text := "".join(self._text)).strip():
                self._open.texts.setdefault(self._inner_path(), []).append(text)
            if len(self._path) == self._depth:
                self.done.append(self._open)
                self._open = None
        self._text.clear()
        self._path.pop()

    def _inner_path(self) -> str:
        return "/".join(self._path[self._depth :])
