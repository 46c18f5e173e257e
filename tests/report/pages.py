"""A report as a browser would take it apart, and descriptions that need no compiler."""

from dataclasses import dataclass, field, replace
from html.parser import HTMLParser

from tc_onnx.bundle.manifest import Manifest
from tc_onnx.graph.timing import Race, Spread
from tc_onnx.kernels.demand import Peaks
from tc_onnx.report.description import Description, Kernel, Origin
from tc_onnx.report.page import render
from tc_onnx.tune.records import Record

RACE = Race(Spread(0.019, 0.02, 0.024), Spread(0.009, 0.01, 0.012), Spread(1.9, 2.0, 2.2), 21, True)


@dataclass
class Element:
    tag: str
    attributes: dict = field(default_factory=dict)
    children: list = field(default_factory=list)

    def all(self, tag=None, kind=None):
        """The descendants with that tag and that class."""
        found = []
        for child in self.children:
            if isinstance(child, Element):
                if tag in (None, child.tag) and (kind is None or kind in child.attributes.get("class", "").split()):
                    found.append(child)
                found += child.all(tag, kind)
        return found

    def __getitem__(self, identifier):
        [found] = (element for element in self.all() if element.attributes.get("id") == identifier)
        return found

    @property
    def verbatim(self):
        return "".join(child if isinstance(child, str) else child.verbatim for child in self.children)

    @property
    def text(self):
        return " ".join(self.verbatim.split())


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("document")]

    def handle_starttag(self, tag, attributes):
        self.open[-1].children.append(element := Element(tag, dict(attributes)))
        self.open += [element] * (tag != "meta")

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parsed(content):
    """It must be UTF-8 and well nested, and refer to nothing but its own parts."""
    parser = _Parser()
    parser.feed(content.decode())
    [page] = parser.open
    elements = page.all()
    assert not {element.tag for element in elements} & {"script", "link", "img", "iframe", "object", "form", "base"}
    assert not any(name.startswith(("on", "src")) for element in elements for name in element.attributes)
    targets = {f"#{element.attributes.get('id')}" for element in elements}
    assert {element.attributes["href"] for element in elements if "href" in element.attributes} <= targets
    [style] = page.all("style")
    assert not any(word in style.text for word in ("url(", "@import"))
    return page


def page_of(description):
    return parsed(render(description).encode())


def kernel(seconds, *, calls=1, origin=None, flops=2_000_000, source="void f(void);\n", **record):
    return Kernel(
        name="product_0123abcd",
        calls=[[origin or Origin("dense", "MatMul")]] * calls,
        comprehension="def f(float(2) X) -> (Y) {\n    Y(i) = X(i)\n}\n",
        sizes={},
        flops=flops,
        bytes=100_000,
        record=replace(Record(None, {"0.rows": 6}, seconds, None, 1, 0), **record),
        source=source,
        suffix="c",
    )


def described(kernels, *, model="model.onnx", race=RACE, refusals=None, leftovers=(), **fields):
    listed = [
        {"node": origin.name, "operator": origin.operator, "reason": reason}
        for reason, origins in (refusals or {}).items()
        for origin in origins
    ]
    target, nodes = {"device": "cpu", "instructions": "avx2", "processor": "typical"}, {"before": 9, "after": 3}
    manifest = Manifest("lib.so", "original.onnx", [], target, 2, {"x": [2]}, nodes, [], listed, 3e-7, None)
    manifest = replace(manifest, **{"tolerance": {"of_largest": 1e-4, "atol": None, "rtol": None}} | fields)
    peaks = Peaks({"float32": 1e11}, {"memory": 1e10}, "a core")
    return Description(model, manifest, race, kernels, list(leftovers), refusals or {}, peaks)
