"""Chosen elements of an XML file, one at a time, each flattened to the texts beneath it."""

from collections.abc import Collection, Iterator
from typing import BinaryIO, NamedTuple
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from payonce.settlement.readers.files import Malformed

MAX_DEPTH = 50
MAX_ELEMENT_BYTES = 64 << 20
# The parser holds a tag or a comment whole, and reads it again with each chunk until it ends.
MAX_TAG_BYTES = 1 << 20
# The parser keeps every name that it has met. ISO 20022 has a few hundred in a statement.
MAX_NAMES, MAX_NAME_CHARACTERS = 2000, 100
# What one element may hold in memory: its texts and attributes, and their different paths.
MAX_VALUES, MAX_PATHS, MAX_CHARACTERS = 2_000_000, 2000, 10_000_000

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
    unyielded = unparsed = 0
    place = (1, 0)
    try:
        while chunk := content.read(_CHUNK_BYTES):
            parser.feed(chunk)
            before, place = place, (handler.line, parser.getColumnNumber() or 0)
            unparsed = unparsed + len(chunk) if place == before else 0
            if unparsed >= MAX_TAG_BYTES:
                cause = f"a tag or a comment is over the limit of {MAX_TAG_BYTES >> 20} MiB"
                raise Malformed(cause, handler.line)
            handler.check_size()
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
        self._local_names: dict[str, str] = {}
        self._values = self._characters = 0
        self.done: list[Element] = []

    @property
    def line(self) -> int:
        return self._parser.getLineNumber() or 1

    def check_size(self) -> None:
        """Called between chunks, since one chunk can add only so much."""
        # The parser gives a text a line at a time, and each line counts until they are joined.
        values = self._values + len(self._text)
        characters = self._characters + sum(map(len, self._text))
        if self._open and (values > MAX_VALUES or characters > MAX_CHARACTERS):
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise Malformed(f"an element holds over {limit}", self._open.line)

    def startElement(self, name: str, attrs: AttributesImpl) -> None:  # noqa: N802
        self._path.append(self._local_names.get(name) or self._learn(name))
        self._text.clear()
        if len(self._path) > MAX_DEPTH:
            raise Malformed(f"the XML is nested over {MAX_DEPTH} deep", self.line)
        for attribute, value in attrs.items():
            self._learn(attribute)
            if self._open:
                self._keep(self._open, f"{self._inner_path()}@{attribute}", value)
        if self._open:
            return
        if (place := "/".join(self._path[-2:])) in self._wanted:
            self._open, self._depth = Element(place, self.line, {}), len(self._path)
            self._values = self._characters = 0
        elif place in self._markers:
            self.done.append(Element(place, self.line, {}))

    def characters(self, content: str) -> None:
        if self._open:
            self._text.append(content)

    def endElement(self, name: str) -> None:  # noqa: N802
        if self._open:
            if (text := "".join(self._text)).strip():
                self._keep(self._open, self._inner_path(), text)
            if len(self._path) == self._depth:
                self.done.append(self._open)
                self._open = None
        self._text.clear()
        self._path.pop()

    def _learn(self, name: str) -> str:
        """Gives the name without its namespace."""
        local = self._local_names[name] = name.rpartition(":")[2]
        if len(name) > MAX_NAME_CHARACTERS or len(self._local_names) > MAX_NAMES:
            limit = f"{MAX_NAMES} different names, or one of over {MAX_NAME_CHARACTERS} characters"
            raise Malformed(f"the XML has over {limit}", self.line)
        return local

    def _keep(self, element: Element, path: str, value: str) -> None:
        element.texts.setdefault(path, []).append(value)
        self._values += 1
        self._characters += len(value)
        if len(element.texts) > MAX_PATHS:
            raise Malformed(f"an element has over {MAX_PATHS} different fields", element.line)

    def _inner_path(self) -> str:
        return "/".join(self._path[self._depth :])
