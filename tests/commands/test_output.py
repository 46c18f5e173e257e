"""What all commands share."""

import os
import pty
import subprocess
import sys
import warnings
from contextlib import suppress

import pytest

import tc_onnx
from tc_onnx import cli, inspection

COMMANDS = [each.callback.__name__ for each in cli.app.registered_commands]
QUICK = [["inspect", "model.onnx"], ["verify", "bundle.tc"], ["bench", "bundle.tc", "--rounds", "3"], ["doctor"]]


def test_help_imports_nothing_heavy_and_lists_the_shared_flags():
    code = f"""import contextlib, sys
from tc_onnx import cli
for command in [[], *([name] for name in {COMMANDS})]:
    sys.argv[1:] = [*command, "--help"]
    with contextlib.suppress(SystemExit):
        cli.main()
print(*sys.modules, file=sys.stderr)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    modules = {name for name in done.stderr.split() if not name.startswith("tc_onnx.cli")}
    assert {name for name in modules if name.startswith("tc_onnx.")} == {"tc_onnx.errors", "tc_onnx.options"}
    assert not modules & {"numpy", "onnx", "onnxruntime", "pydantic", "rich"}
    for text in ("--json", "-q, --quiet", "-v, --verbose"):
        assert done.stdout.count(text) == len(COMMANDS)
    assert done.stdout.count("Exit codes") == 1 + len(COMMANDS)


def test_every_public_name_is_there_when_asked_for():
    exec("from tc_onnx import *", scope := {})
    assert scope.keys() - {"__builtins__"} == set(tc_onnx.__all__) <= set(dir(tc_onnx))
    assert scope["MappingOptions"] is tc_onnx.Options
    assert not hasattr(tc_onnx, "optimise")


@pytest.mark.parametrize("arguments", QUICK, ids=lambda arguments: arguments[0])
def test_json_stands_alone_and_quiet_is_silent(run, arguments):
    verbose = run("--json", *arguments, "-v")
    assert (verbose.status, verbose.document["ok"]) == (0, True)
    assert " s  " in verbose.errors
    assert run(*arguments, "-q") == (0, "", "")


def test_optimize_answers_in_json_with_null_for_nan(run):
    ended = run("optimize", "model.onnx", "--cuda-arch", "sm_90", "--skip", "MatMul", "--budget", "0", "--json", "-q")
    assert (ended.status, ended.errors) == (0, "")
    assert (ended.document["bundle"], ended.document["speedup"]) == ("model.tc", None)
    assert ended.document["refusals"][0]["reason"] == "skipped, as --skip MatMul asks"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["optimize", "missing.onnx"], "No such file"),
        (["verify", "."], "not a bundle"),
        (["verify", "bundle.tc", "--atol", "-1"], "atol must be"),
        (["bench", "bundle.tc", "--rounds", "many"], "--rounds"),
        (["inspect"], "Missing argument"),
        (["doctor", "--fix"], "No such option"),
        (["heal"], "No such command"),
    ],
)
def test_bad_input_is_a_document_too(run, arguments, message):
    ended = run(*arguments, "--json")
    assert (ended.status, ended.document["ok"], ended.document["exit_code"]) == (2, False, 2)
    assert message in ended.document["error"]
    assert message in ended.errors


@pytest.mark.parametrize(
    ("surprise", "status"), [(ZeroDivisionError, 3), (ImportError, 1), (KeyboardInterrupt, 130), (SystemExit(143), 143)]
)
def test_every_ending_has_its_code_and_one_document(run, monkeypatch, surprise, status):
    def chatter_and_fail(_):
        print("chatter")
        raise surprise

    monkeypatch.setattr(inspection, "outline_bundle", chatter_and_fail)
    ended = run("inspect", "bundle.tc", "--json")
    assert ended.status == ended.document["exit_code"] == status
    assert "Traceback" not in ended.errors
    assert ("Traceback" in run("inspect", "bundle.tc", "-v").errors) == (status == 3)


def test_no_escape_code_gets_into_an_error_or_a_warning(run):
    assert "'?[2J'" in run("verify", "\x1b[2J").errors
    assert warnings.formatwarning("a\x1b[2J\nb", UserWarning, "file", 1) == "warning: a?[2J\nb\n"


@pytest.mark.parametrize(
    ("ending", "status", "errors"), [(">&- 2>&-", 0, ""), ("--json > /dev/full", 1, "error: No space left on device\n")]
)
def test_a_stream_that_is_closed_or_full_is_no_bug(tmp_path, monkeypatch, ending, status, errors):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-m", "tc_onnx", "cache", "--cache-dir", tmp_path]
    ended = subprocess.run(["sh", "-c", f'"$@" {ending}', "sh", *command], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (status, errors)


def test_progress_is_drawn_only_on_a_terminal(run):
    assert run("doctor").errors == ""
    ours, theirs = pty.openpty()
    environment, drawn = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(
        [sys.executable, "-m", "tc_onnx", "doctor"], stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:  # Linux ends a terminal with an error
            while chunk := terminal.read(4096):
                drawn += chunk
        assert b"\x1b" not in process.stdout.read()
    assert b"Trying the compiler" in drawn
    assert b"\x1b[" in drawn
