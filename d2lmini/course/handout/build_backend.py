"""The build backend inside a handout, which zips the files listed in RECORD as a wheel."""

import csv
import zipfile
from pathlib import Path


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    [info] = Path().glob("*.dist-info")
    name = f"{info.stem}-py3-none-any.whl"
    record = (info / "RECORD").read_text(encoding="utf-8")
    with zipfile.ZipFile(Path(wheel_directory, name), "w", strict_timestamps=False) as wheel:
        for path, *_ in csv.reader(record.splitlines()):
            wheel.write(path)
    return name
