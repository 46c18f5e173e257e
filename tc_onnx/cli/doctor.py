"""`tc-onnx doctor`."""

from dataclasses import asdict

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command
from tc_onnx.errors import RunError
from tc_onnx.options import cache_folder


@command
def doctor(out: Output, cache_dir: flags.CacheDir = None) -> None:
    """Check the compiler, ONNX Runtime, the driver and the GPU. Say how to mend each."""
    from tc_onnx.doctor import findings
    from tc_onnx.report.rows import show_rows

    with out.progress() as progress:
        progress("Trying the compiler, ONNX Runtime and the driver", None)
        found = list(findings(cache_folder(cache_dir)))
    rows = []
    for finding in found:
        rows.append((finding.name, f"{finding.status}: {finding.detail}"))
        if finding.mend:
            rows.append(("", finding.mend))
    problems = [each for each in found if each.status == "problem"]
    in_full = "\n".join(f"{each.name}: {each.detail}. {each.mend}" for each in problems)
    in_brief = f"to be mended: {', '.join(each.name for each in problems)}"  # the table says how
    failure = RunError(in_full if out.quiet or out.as_json else in_brief) if problems else None
    out.answer({"checks": list(map(asdict, found))}, lambda: show_rows(rows), failure)
