"""Parsing RDF into numbered triples. pyoxigraph reads only the bytes that it is given."""

import gzip
import io
import re
import zlib
from array import array
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import IO, Any
from xml.parsers import expat

import numpy as np
from pyoxigraph import RdfFormat, parse

from hetlab.errors import HetlabError, unknown

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
OWL = "http://www.w3.org/2002/07/owl#"
FORMATS = {
    ".nt": RdfFormat.N_TRIPLES,
    ".ttl": RdfFormat.TURTLE,
    ".rdf": RdfFormat.RDF_XML,
    ".owl": RdfFormat.RDF_XML,
    ".xml": RdfFormat.RDF_XML,
}
# Relative IRIs are resolved against this and stripped of it again, so ids do not depend on where
# the file lies.
_BASE = "relative://hetlab/"
_RANDOM_LABEL = re.compile(r"_:[0-9a-f]{24,32}")


@dataclass(frozen=True)
class Triples:
    """Terms are known by their text: an IRI without brackets, `_:label`, or a quoted literal."""

    name: str
    terms: list[str]
    predicates: list[str]
    rows: np.ndarray
    """Subject, predicate and object of each statement, as positions in the two lists."""
    prefixes: dict[str, str]

    def expand(self, name: str) -> str:
        """The IRI that a user writes as `<iri>` or `prefix:name`, or else the name itself."""
        if name.startswith("<") and name.endswith(">"):
            return name[1:-1]
        prefix, colon, local = name.partition(":")
        known = colon and prefix in self.prefixes and not local.startswith("//")
        return self.prefixes[prefix] + local if known else name

    def predicate(self, name: str, setting: str) -> str:
        """The predicate that a user names in full, with a prefix, or by the end of its IRI."""
        if (iri := self.expand(name)) in self.predicates:
            return iri
        found = [each for each in self.predicates if _local_name(each) == name]
        if len(found) > 1:
            raise HetlabError(f"{setting}: {name!r} may be any of {found}. Give the whole IRI.")
        if not found:
            choices = self.predicates if ":" in name else sorted(map(_local_name, self.predicates))
            raise HetlabError(f"{setting}, in {self.name}: {unknown('predicate', name, choices)}")
        return found[0]

    def pairs(self, predicate: str) -> np.ndarray:
        """Subject and object of each statement with this predicate."""
        number = self.predicates.index(predicate) if predicate in self.predicates else -1
        return self.rows[self.rows[:, 1] == number][:, ::2]


def is_literal(term: str) -> bool:
    return term.startswith(('"', "<<"))


def value_of(term: str) -> str:
    """A literal's text without its quotes, escapes, type and language. Other terms stay."""
    if not term.startswith('"'):
        return term
    literal: Any = next(parse(f"_:s <a:p> {term} .", RdfFormat.N_TRIPLES, lenient=True)).object
    return literal.value


def _local_name(iri: str) -> str:
    return re.split("[#/:]", iri)[-1]


def read_triples(file: IO[bytes], name: str, *, lenient: bool = False) -> Triples:
    """The statements in a file, whose `name` gives its format. `lenient` admits invalid IRIs."""
    plain = name.lower().removesuffix(".gz")
    syntax = next((each for suffix, each in FORMATS.items() if plain.endswith(suffix)), None)
    if syntax is None:
        raise HetlabError(f"{name} must end in {', '.join(FORMATS)}, or in one of those and .gz.")
    stream: Any = file if plain == name.lower() else gzip.open(file)  # noqa: SIM115
    text = io.TextIOWrapper(stream, "utf-8-sig", newline="")
    source: Any = _XmlLines(text) if syntax == RdfFormat.RDF_XML else text
    terms: dict[str, int] = defaultdict(count().__next__)
    predicates: dict[str, int] = defaultdict(count().__next__)
    rows = array("q")
    try:
        parser = parse(source, syntax, base_iri=_BASE, lenient=lenient)
        for quad in parser:
            predicate = predicates[quad.predicate.value]
            rows.extend((terms[str(quad.subject)], predicate, terms[str(quad.object)]))
    except SyntaxError as error:
        cause = re.sub(r"^Parser error .*?: ", "", error.msg)
        line = error.lineno or getattr(source, "line", 1)
        raise HetlabError(f"{name}, line {line}: not valid {syntax.name}: {cause}") from None
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise HetlabError(f"{name}, line {error.lineno}: not valid XML: {cause}.") from None
    except UnicodeError:
        raise HetlabError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise HetlabError(f"{name} cannot be read: {error}") from None
    if not rows:
        raise HetlabError(f"{name} holds no statements.")
    prefixes = {"rdf": RDF, "rdfs": "http://www.w3.org/2000/01/rdf-schema#", "owl": OWL}
    return Triples(
        name,
        _named(list(terms), has_anonymous=syntax != RdfFormat.N_TRIPLES),
        [iri.removeprefix(_BASE) for iri in predicates],
        np.frombuffer(rows, np.int64).reshape(-1, 3),
        prefixes | {prefix: iri.removeprefix(_BASE) for prefix, iri in parser.prefixes.items()},
    )


def _named(terms: list[str], has_anonymous: bool) -> list[str]:
    """The parser labels anonymous nodes at random; here they are [1], [2], ... in file order."""
    anonymous = count(1)

    def name(term: str) -> str:
        if term.startswith("<") and not term.startswith("<<"):
            return term[1:-1].removeprefix(_BASE)
        return f"[{next(anonymous)}]" if has_anonymous and _RANDOM_LABEL.fullmatch(term) else term

    return list(map(name, terms))


class _XmlLines:
    """Hands XML to pyoxigraph line by line, because its errors do not say where they are.

    Each line passes through expat first, which notices a file that is cut off and entities that
    expand without end. Neither parser fetches external entities.
    """

    def __init__(self, text: IO[str]) -> None:
        self.text, self.line, self._at_start = text, 0, True
        self._checker = expat.ParserCreate()

    def read(self, size: int) -> str:
        part = self.text.readline(size)
        self.line += self._at_start
        self._at_start = part.endswith(("\n", "\r"))
        self._checker.Parse(part, not part)
        return part
