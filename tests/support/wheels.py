"""Small wheels, made on the spot."""

import textwrap
import zipfile

_AFTER_IMPORT = """
import importlib.util, sys

class Finder:
    def find_spec(self, name, path, target=None):
        if name != {module!r}:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), exec({code!r}, {{name: module}}))
        return spec

sys.meta_path.insert(0, Finder())
"""


def wheel(folder, name, version="1.0", files=None, requires=()):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = (files or {f"{name}.py": f"VERSION = {version!r}\n"}) | {
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    return path


def fault_wheel(folder, module, code, version="1.0"):
    """A wheel that runs `code` as soon as `module` has been imported."""
    source = _AFTER_IMPORT.format(module=module, code=textwrap.dedent(code))
    return wheel(folder, "fault", version, {"fault.py": source, "fault.pth": "import fault\n"})
