"""Knowledge graphs in RDF, as graphs of one node type with two relations per predicate."""
