import gzip
import io
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hetlab.data.rdf.triples import read_triples, value_of
from hetlab.errors import HetlabError

XML = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="e:">\n'
SAMPLES = {
    "g.nt": '<e:a> <e:p> <e:b> .\n<e:a> <e:q> _:x .\n_:x <e:p> "é \\"1\\""@fr .\n',
    "g.ttl": "@prefix e: <e:> .\ne:a e:p e:b ; e:q _:x .\n_:x e:p 'é \"1\"'@fr .\n",
    "g.rdf": XML
    + '<rdf:Description rdf:about="e:a"><e:p rdf:resource="e:b"/><e:q rdf:nodeID="x"/>\n'
    '</rdf:Description><rdf:Description rdf:nodeID="x"><e:p xml:lang="fr">é "1"</e:p>\n'
    "</rdf:Description></rdf:RDF>\n",
}
SAVED = {
    "plain": lambda name, text: (name, text.encode()),
    "gzipped": lambda name, text: (f"{name}.gz", gzip.compress(text.encode())),
    "on Windows": lambda name, text: (name.upper(), text.replace("\n", "\r\n").encode("utf-8-sig")),
}


def statements(name, content):
    triples = read_triples(io.BytesIO(content), name)
    return [(triples.terms[s], triples.predicates[p], triples.terms[o]) for s, p, o in triples.rows]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("saved", SAVED)
def test_every_format_gives_the_same_statements(name, saved):
    assert statements(*SAVED[saved](name, SAMPLES[name])) == [
        ("e:a", "e:p", "e:b"),
        ("e:a", "e:q", "_:x"),
        ("_:x", "e:p", '"é \\"1\\""@fr'),
    ]


def test_anonymous_nodes_and_relative_iris_have_lasting_names():
    found = statements("g.ttl", b"<#a> <p> [] , [] .")
    assert found == [("#a", "p", "[1]"), ("#a", "p", "[2]")]


def test_a_long_line_of_xml_is_read_whole():
    text = f'{XML}<rdf:Description rdf:about="e:a"><e:p>{"é" * 50_000}</e:p></rdf:Description>'
    ((_, _, literal),) = statements("g.rdf", f"{text}</rdf:RDF>".encode())
    assert value_of(literal) == "é" * 50_000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.nt", b"<e:a> <e:p> <e:b> .\n\n<e:a> <e:p> b .\n", "g.nt, line 3: not valid N-Triples"),
        ("g.ttl", b"<e:a> <e:p> 1 .\nx:a <e:p> 2 .\n", "g.ttl, line 2: not valid Turtle.*x:"),
        ("g.rdf", f'{XML}\n<e:T rdf:about="a b"/>\n\n</rdf:RDF>'.encode(), "g.rdf, line 3: .*a b"),
        ("g.rdf", f"{XML}<e:T>\n</e:U>\n</rdf:RDF>".encode(), "line 3: not valid XML: mismatched"),
        ("g.rdf", f'{XML}<e:T rdf:about="e:a"/>'.encode(), "line 2: not valid XML"),
        ("g.nt.gz", gzip.compress(SAMPLES["g.nt"].encode())[:-12], "g.nt.gz cannot be read"),
        ("g.nt", SAMPLES["g.nt"].encode("cp1252"), "g.nt is not UTF-8"),
        ("g.nt", b"# nothing\n", "holds no statements"),
        ("g.jsonld", b"{}", "must end in .nt, .ttl"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_place(name, content, message):
    with pytest.raises(HetlabError, match=message):
        statements(name, content)


def test_parsing_fetches_nothing():
    asked = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        imports = f"@base <{url}> . <a> <http://www.w3.org/2002/07/owl#imports> <b> ."
        assert statements("g.ttl", imports.encode())[0][2] == f"{url}b"
        for doctype in (f'SYSTEM "{url}dtd"', f'[<!ENTITY x SYSTEM "{url}entity">]'):
            body = '<e:T rdf:about="e:a"><e:p>&x;</e:p></e:T></rdf:RDF>'
            with suppress(HetlabError):
                statements("g.rdf", f"<!DOCTYPE rdf:RDF {doctype}>\n{XML}{body}".encode())
        server.shutdown()
    assert not asked
