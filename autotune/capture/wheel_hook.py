"""Put the built layer in a wheel, so that its users need no compiler. Without one here, it is built on first use."""

import runpy
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LayerHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library = runpy.run_path(str(Path(self.root, "autotune/capture/library.py")))
        if version == "editable" or sys.platform != "linux" or not (compiler := library["c_compiler"]()):
            return
        self._folder = tempfile.TemporaryDirectory()
        library["compile_layer"](compiler, built := Path(self._folder.name, library["library_name"]()))
        build_data["force_include"][str(built)] = f"autotune/capture/layer/{built.name}"
        build_data.update(pure_python=False, tag=f"py3-none-{sysconfig.get_platform().replace('-', '_')}")
