"""A bundle that is written but not yet in its place, so that it can be checked and timed first."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tc_onnx.accuracy import Tolerance
from tc_onnx.bundle.caveats import caveat
from tc_onnx.bundle.contents import Contents
from tc_onnx.bundle.integrity import checksums, listing
from tc_onnx.bundle.library import build_library
from tc_onnx.bundle.manifest import FILE_NAME, MODEL, Manifest
from tc_onnx.bundle.models import original_model, rewritten_model
from tc_onnx.bundle.obstacle import obstacle
from tc_onnx.bundle.weights import Weights
from tc_onnx.errors import RunError
from tc_onnx.graph.sessions import Provider, Session, open_session, runtime_version, session_options
from tc_onnx.graph.timing import Race
from tc_onnx.tune.backend import Backend

_ORIGINAL = "original.onnx"


@dataclass(frozen=True)
class Draft:
    contents: Contents
    backend: Backend
    folder: Path
    weights: Weights
    library: Path | None

    @classmethod
    def write(cls, contents: Contents, backend: Backend, folder: Path) -> "Draft":
        """Writes what running needs. With no kernels, that is the original model."""
        folder.mkdir()
        model, weights = contents.graph.model, Weights(contents.graph, folder)
        if contents.ops:
            library = build_library(contents, backend.toolchain, backend.folder)
            (folder / MODEL).write_bytes(rewritten_model(contents, weights, library.domain).SerializeToString())
            shutil.copy(library.path, folder / library.file_name)
            return cls(contents, backend, folder, weights, folder / library.file_name)
        if model.is_self_contained:
            shutil.copyfile(model.path, folder / MODEL)
        else:
            (folder / MODEL).write_bytes(original_model(model, weights).SerializeToString())
        return cls(contents, backend, folder, weights, None)

    def open(self, provider: Provider) -> Session:
        if self.library and (why := obstacle(self.library)):  # or else its original nodes would be checked and timed
            raise RunError(f"the bundle's kernels cannot run here, since {why}")
        options = session_options(threads=self.backend.threads, library=self.library)
        return open_session(self.folder / MODEL, options, provider)

    def finish(
        self,
        error: float,
        unsteady_outputs: dict[str, str],
        race: Race | None,
        tolerance: Tolerance,
        seed: int,
        tuning: dict[str, int],
    ) -> Manifest:
        """Adds what running does not need: the original graph, the kernels' sources, and the manifest."""
        contents, model = self.contents, self.contents.graph.model
        if self.library:
            (self.folder / _ORIGINAL).write_bytes(original_model(model, self.weights).SerializeToString())
            self._write_kernels()
        manifest = Manifest(
            library=self.library.name if self.library else None,
            original=_ORIGINAL if self.library else MODEL,
            files=sorted([FILE_NAME, *listing(self.folder)]),
            target=self.backend.target,
            threads=self.backend.threads,
            input_shapes=contents.input_shapes,
            open_dimensions=contents.open_dimensions,
            typical_shapes=contents.typical_shapes,
            nodes=contents.node_counts,
            kernels=self._kernel_entries(),
            refusals=contents.listed_refusals,
            error=error,
            timing=asdict(race) if race else None,
            caveat=caveat(self.backend) if self.library and not race else None,
            unsteady_outputs=unsteady_outputs,
            tolerance=asdict(tolerance),
            seed=seed,
            tuning=tuning,
            onnxruntime=runtime_version(),
            sha256=checksums(self.folder),
        )
        manifest.write(self.folder)
        return manifest

    def _write_kernels(self) -> None:
        (folder := self.folder / "kernels").mkdir()
        for workload in self.contents.uses:
            tuned = self.contents.tuned[workload]
            for suffix, text in {
                "tc": workload.source,
                tuned.kernel.suffix: tuned.kernel.source,
                "json": tuned.record.to_json(),
            }.items():
                (folder / f"{workload.name}.{suffix}").write_text(text)

    def _kernel_entries(self) -> list[dict[str, Any]]:
        return [
            {"name": workload.name, **self.contents.tuned[workload].record.timing, "calls": calls}
            for workload, calls in self.contents.labels_by_kernel.items()
        ]
