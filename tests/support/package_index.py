"""A package index in a local directory, with wheels of a few bytes."""

import sysconfig
from pathlib import Path

from d2lmini.common.zip_writer import create_zip
from d2lmini.course.environments import project


def publish_wheel(index, name, version="1.0", requires=(), files=None):
    """Add to `index` a wheel whose module `name` has `VERSION`, and return its path."""
    info = f"{name}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    contents = (files or {f"{name}.py": f"VERSION = {version!r}"}) | {
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *fields, ""]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    path = Path(index, name, f"{name}-{version}-py3-none-any.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(create_zip({key: text.encode() for key, text in contents.items()}))
    links = (f'<a href="{each.name}">{each.name}</a>' for each in path.parent.glob("*.whl"))
    path.with_name("index.html").write_text("\n".join(links))
    return path


def use_local_index(directory, monkeypatch):
    """Make builds use a new index and cache in `directory`, and return the index.

    One wheel replaces the common requirements. It adds the running Python's libraries to the path.
    """
    index = directory / "index"
    publish_wheel(index, "base", files={"base.pth": sysconfig.get_path("purelib")})
    monkeypatch.setattr(project, "list_common_requirements", lambda: ["base"])
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.as_uri())
    monkeypatch.setenv("UV_CACHE_DIR", str(directory / "uv"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("D2LMINI_ENVIRONMENTS", str(directory / "environments"))
    return index
