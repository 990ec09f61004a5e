"""Checks that each #include in kernels/ and gst/ follows the layers of docs/architecture.md."""

import re
import sys
from pathlib import Path

# What each directory may include. A directory brings its own entries with it; a file does not.
LAYERS = {
    "kernels/tensor": [],
    "kernels/simd": ["kernels/tensor"],
    "kernels/transfer": ["kernels/simd"],
    "kernels/image": ["kernels/transfer"],
    "kernels/detection": ["kernels/transfer"],
    "kernels/ops": ["kernels/image", "kernels/detection"],
    "kernels/model": ["kernels/ops"],
    "kernels/npy": ["kernels/ops"],
    "kernels/tracking": ["kernels/tensor"],
    "gst/core": ["kernels/tensor"],
    "gst/caps": ["gst/core"],
    "gst/meta": ["gst/core"],
    "gst/memory": ["gst/core"],
    "gst/transform": ["gst/caps", "gst/meta", "gst/memory", "kernels/ops/plan.h"],
    "gst/elements": ["gst/transform", "gst/results", "kernels/model", "kernels/npy", "kernels/tracking"],
    "gst/results": ["gst/caps", "gst/meta", "gst/memory", "kernels/ops"],
    "gst/onnx": ["gst/caps", "gst/memory"],
    "gst/overlay": ["gst/meta", "gst/results/video_element.h"],
    "gst/plugin.cc": ["gst/elements"],
}
# The only layers that may include the headers of these libraries.
LIBRARIES: dict[str, str | tuple[str, ...]] = {"hwy/": "kernels/simd", "nlohmann/": ("kernels/model", "gst/meta"), "gst/": "gst", "glib": "gst"}


def get_allowed_paths(layer: str) -> set[str]:
    return {layer}.union(*(get_allowed_paths(lower) for lower in LAYERS.get(layer, [])))


def is_allowed(layer: str, delimiter: str, header: str) -> bool:
    if delimiter == "<":
        return all(
            layer.startswith(owner)
            for prefix, owner in LIBRARIES.items()
            if header.startswith(prefix)
        )
    is_kernel_header = header.startswith("tessera/")
    path = Path(header.replace("tessera", "kernels", 1) if is_kernel_header else f"gst/{header}")
    return any(path.is_relative_to(allowed) for allowed in get_allowed_paths(layer))


def find_violations(source: Path) -> list[str]:
    layer = "/".join(source.parts[:2])
    if layer not in LAYERS:
        return [f"{source}: {layer} is not a layer"]
    return [
        f"{source}: {layer} must not include {header}"
        for delimiter, header in re.findall(
            r'^#include ([<"])(.*?)[>"]', source.read_text(), re.MULTILINE
        )
        if not is_allowed(layer, delimiter, header)
    ]


sources = [path for top in ("kernels", "gst") for path in sorted(Path(top).rglob("*.[ch]*"))]
sys.exit("\n".join(line for source in sources for line in find_violations(source)) or None)
