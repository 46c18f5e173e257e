"""`tc-onnx inspect`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command
from tc_onnx.errors import InputError
from tc_onnx.options import PlanOptions, checked_dims, checked_shapes


@command
def inspect(
    out: Output,
    path: Annotated[Path, Argument(metavar="MODEL|BUNDLE", help="An ONNX file, a Caffe2 predict net, or a bundle.")],
    init_net: flags.InitNet = None,
    target: flags.Target = "auto",
    cuda_arch: flags.CudaArch = None,
    cpu_arch: flags.CpuArch = None,
    tf32: flags.Tf32 = True,
    winograd: flags.Winograd = True,
    input_shapes: flags.Shapes = None,
    dim: flags.Dims = None,
    skip: flags.Skip = None,
    load_inputs: flags.Inputs = None,
) -> None:
    """Show groups, comprehensions and refusals, without tuning."""
    dims, ranges = checked_dims(flags.dims_of(dim))
    options = PlanOptions(
        model=path,
        init_net=init_net,
        target=target,
        cuda_arch=cuda_arch,
        cpu_arch=cpu_arch,
        tf32=tf32,
        winograd=winograd,
        input_shapes=checked_shapes(flags.shapes_of(input_shapes)),
        dims=dims,
        ranges=ranges,
        skip=skip or (),
        inputs=load_inputs,
    )
    if (is_bundle := path.is_dir()) and options != PlanOptions(model=path):
        raise InputError(f"'{path}' is a bundle, whose plan is settled; the flags that shape a plan are for a model")
    from tc_onnx import inspection
    from tc_onnx.cli import tables

    with out.progress() as progress:
        progress("Reading the bundle" if is_bundle else "Reading and fusing the model", None)
        outline = inspection.outline_bundle(path) if is_bundle else inspection.outline_model(options)
    document = {"bundle" if is_bundle else "model": path, **asdict(outline)}
    out.answer(document, lambda: tables.show_outline(outline, is_bundle=is_bundle, verbose=out.verbose))
