"""What a manifest says of a bundle that could not be run where it was made."""

from tc_onnx.tune.backend import Backend


def caveat(backend: Backend) -> str:
    if backend.is_remote:
        return (
            "These kernels were checked and timed one by one on the cluster. The bundle was not run, since this "
            "machine is unlike the workers, and the error is that of the kernels' comprehensions. Run verify and "
            "bench on the target to check the bundle and compare it with the original."
        )
    if instructions := backend.target.get("instructions"):
        return (
            f"These kernels were not run, since this CPU lacks {instructions}. Their times are estimates, and the "
            "error is that of their comprehensions. Run bench on the target to check the bundle and compare it "
            "with the original, or optimize to tune it there."
        )
    if backend.estimator:
        return (
            "These kernels are estimated and were not run. The error is that of their comprehensions, evaluated "
            "on the CPU. Run optimize again on the GPU to check, tune and time the kernels themselves."
        )
    return (
        "These kernels were checked and timed one by one, but the bundle was not run: "
        "ONNX Runtime has no working CUDA provider here."
    )
