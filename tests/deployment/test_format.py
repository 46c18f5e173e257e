"""`docs/bundle-format.md` against real bundles, and what becomes of a newer format."""

import ctypes
import hashlib
import json
import re
import shutil
import signal
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import onnx
import pytest

import tc_onnx
from tc_onnx import cli
from tc_onnx.tune.records import Choice, Record
from tests.support.bundles import manifest, optimised, snapshot
from tests.support.models import model_from_text, normal

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/bundle-format.md").read_text()
TABLES = {
    title: {name: (kind, bool(mark)) for name, mark, kind in re.findall(r"^\| `(\w+)`(\??) \| `(.+?)` \|", body, re.M)}
    for title, body in re.findall(r"^### (\w+)\n(.*?)(?=^#|\Z)", PAGE, re.M | re.S)
}
SCALARS = {"integer": (int,), "number": (int, float), "string": (str,), "boolean": (bool,), "null": (type(None),)}
MODEL = model_from_text(
    "g (float[n, 64] x, float[3, 3] m) => (y, d) { p = MatMul(x, w)  y = Tanh(p)  d = Det(m) }", w=normal(64, 80) / 8
)


def fields_of(value, kind):
    """The page's fields that a value has. It fails unless the value is of the page's type."""
    if kind[0] in "[{":
        assert type(value) is (list if kind[0] == "[" else dict)
        return {
            field for item in (value if kind[0] == "[" else value.values()) for field in fields_of(item, kind[1:-1])
        }
    if " or " in kind:
        first, second = kind.split(" or ")
        return fields_of(value, second if value is None or (second == "Choice" and "dropped" in value) else first)
    if kind in SCALARS:
        assert type(value) in SCALARS[kind]
        return set()
    table = TABLES[kind]
    assert {name for name, (_, is_optional) in table.items() if not is_optional} <= set(value) <= set(table), kind
    return {(kind, name) for name in value}.union(*(fields_of(value[name], table[name][0]) for name in value))


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return optimised(MODEL, tmp_path_factory.mktemp("cpu"))


@pytest.fixture(scope="module")
def bundles(bundle, tmp_path_factory):
    """Also one for a GPU that is not here, and one with no kernels."""
    for_cuda = optimised(MODEL, tmp_path_factory.mktemp("cuda"), target="cuda", cuda_arch="sm_90", dims={"n": 4})
    bare = optimised(model_from_text("g (float[3, 3] m) => (d) { d = Det(m) }"), tmp_path_factory.mktemp("bare"))
    return bundle, for_cuda, bare


def test_the_page_has_each_field_with_its_type_and_no_other(bundles):
    documents = [(read(path), "Record") for each in bundles for path in each.glob("kernels/*.json")]
    # A short search of a small model has no cause to write these fields.
    record = Record.from_json(json.dumps(documents[0][0]))
    record = replace(record, variants={(3,): record.schedule}, curve=((1, 0.5),), spent=1.5, neighbour="0")
    documents += [(json.loads(record.to_json()), "Record")]
    documents += [(Choice(record.key, {0: "slower"}, True, {"0": "1"}, "1.23", False).to_data(), "Choice")]
    documents += [(manifest(each), "Manifest") for each in bundles]
    documents += [(read(each / "records.json"), "Collection") for each in bundles]
    found = set().union(*(fields_of(*document) for document in documents))
    assert found == {(title, name) for title, table in TABLES.items() for name in table}
    assert list(manifest(bundles[0]))[:2] == ["format", "library"]


def test_what_was_released_fits_the_page():
    for path in (ROOT / "tests/released").glob("*.json"):
        assert fields_of(read(path), "Manifest" if path.name == "manifest.json" else "Record")


def test_a_manifest_needs_no_optional_field_and_may_have_more(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy.tc")
    needed = {name: value for name, value in manifest(copy).items() if not TABLES["Manifest"][name][1]}
    (copy / "manifest.json").write_text(json.dumps(needed | {"later": [1]}))
    assert [output.name for output in tc_onnx.load(copy).get_outputs()] == ["y", "d"]


def test_the_page_has_each_file_and_no_other(bundles):
    listed = re.findall(r"^\| `(.+?)` \|", PAGE.partition("## Files")[2].partition("\n#")[0], re.M)
    files = (path.relative_to(each).as_posix() for each in bundles for path in each.rglob("*") if path.is_file())
    general = (re.sub(r"_[0-9a-f]{12}\.so", "_<hash>.so", re.sub(r"/\w+", "/<name>", name)) for name in files)
    assert set(general) == set(listed)


def test_names_and_entry_points(bundle):
    library, model = manifest(bundle)["library"], onnx.load(bundle / "model.onnx")
    domain = "tc_onnx." + library.removeprefix("libtc_onnx_").removesuffix(".so")
    [function], [node] = model.functions, [node for node in model.graph.node if node.domain]
    assert re.fullmatch(r"Region\d+", function.name)
    assert (node.domain, node.op_type, node.name) == (function.domain, function.name, f"{domain}.{function.name}")
    assert (domain, 1) in [(opset.domain, opset.version) for opset in model.opset_import]
    entry_points = re.findall(r"(\w+)\(", re.search(r"```c\n(.*?)```", PAGE, re.S)[1])
    assert [hasattr(ctypes.CDLL(bundle / library), name) for name in entry_points] == [True, True]


def test_a_digest_is_made_as_the_page_says(bundle):
    text = next(bundle.glob("kernels/*.json")).read_text()
    line = ", ".join(f'"{name}": {json.dumps(json.loads(text)["key"][name])}' for name in TABLES["Key"])
    assert hashlib.sha256(f"{{{line}}}".encode()).hexdigest()[:32] == Record.from_json(text).key.digest


def test_the_pages_python_loads_a_bundle(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.tc").symlink_to(bundle)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names := {})
    assert names["session"].run(["y"], {"x": normal(2, 64), "m": normal(3, 3)})[0].shape == (2, 80)


@pytest.fixture(scope="module")
def telltale(toolchain, tmp_path_factory):
    """A library that makes the folder `opened` as it is opened."""
    folder = tmp_path_factory.mktemp("telltale")
    source = '#include <sys/stat.h>\n__attribute__((constructor)) static void tell(void) { mkdir("opened", 0700); }'
    return toolchain.link([toolchain.compile(source, folder)], folder)


@pytest.fixture
def watched(bundle, telltale, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(bundle.with_name("model.onnx"), tmp_path)
    copy = shutil.copytree(bundle, tmp_path / "newer.tc")
    shutil.copy(telltale, copy / manifest(copy)["library"])
    return copy


@pytest.fixture(params=["all its fields", "nothing else that we know"])
def newer(request, watched):
    fields = manifest(watched) if request.param == "all its fields" else {}
    (watched / "manifest.json").write_text(json.dumps(fields | {"format": 2}))
    yield watched
    assert not watched.with_name("opened").exists()


def test_opening_a_library_would_be_noticed(watched):
    with pytest.raises(tc_onnx.InputError, match="RegisterCustomOps"):
        tc_onnx.load(watched)
    assert watched.with_name("opened").exists()


def test_load_refuses_a_newer_format(newer):
    with pytest.raises(tc_onnx.InputError, match="has bundle format 2; this tc-onnx reads format 1"):
        tc_onnx.load(newer)


@pytest.mark.parametrize(
    "command",
    [
        "bench newer.tc",
        "verify newer.tc",
        "inspect newer.tc",
        "cache import newer.tc",
        "optimize model.onnx --budget 0 --records newer.tc",
        "optimize model.onnx --budget 0 -o newer.tc",
    ],
)
def test_each_command_refuses_a_newer_format(newer, command, monkeypatch, capfd):
    before = snapshot(newer)
    monkeypatch.setattr(sys, "argv", ["tc-onnx", *command.split()])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    with pytest.raises(SystemExit) as ended:
        cli.main()
    assert ended.value.code == 2
    assert "has bundle format 2; this tc-onnx reads format 1" in " ".join(capfd.readouterr().err.split())
    assert snapshot(newer) == before
