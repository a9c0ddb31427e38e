"""Chooses the files of the light distribution, some of which lie outside its folder."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHARED = ("detectors", "schemas")  # beside this folder in a clone, and inside it in an sdist


class Contents(BuildHookInterface):
    def initialize(self, version, build_data):
        root, is_wheel = Path(self.root), self.target_name == "wheel"
        files = build_data["force_include"]
        packages = (path.parent for path in root.glob("*/__init__.py"))
        for path in (*root.glob("*.py"), root / "py.typed", *packages):
            if path.name not in SHARED:
                files[str(path)] = f"loopwarden/client/{path.name}" if is_wheel else path.name
        for name in SHARED:
            path = (root if (root / "PKG-INFO").exists() else root.parent) / name
            files[str(path)] = f"loopwarden/{name}" if is_wheel else name
