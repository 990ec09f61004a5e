"""Runs clang-tidy on each translation unit of a build, unless it already passed unchanged."""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONFIG_PATH = Path(__file__).resolve().parents[1] / ".clang-tidy"


@functools.cache
def hash_file(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def scan_dependencies(database_path: Path) -> dict[str, list[str]]:
    """Maps each source file to every file that its compilation reads."""
    command = ["clang-scan-deps-22", "-format=experimental-full"]
    output = subprocess.check_output([*command, f"-compilation-database={database_path}"])
    return {
        unit["commands"][0]["input-file"]: unit["commands"][0]["file-deps"]
        for unit in json.loads(output)["translation-units"]
    }


def concatenate_sources(unit_path: Path) -> list[str]:
    """Replaces the includes of a unity file with their text, and returns each line's origin.

    The analyzer and several checks skip all code outside the main file.
    """
    sources = re.findall(r"^(?:// )?#include<(.*\.cc)>$", unit_path.read_text(), re.MULTILINE)
    lines: list[str] = []
    origins: list[str] = []
    for source in sources:
        source_lines = [f"// #include<{source}>", *Path(source).read_text().splitlines()]
        lines += source_lines
        origins += [f"{source}:{number}" for number in range(len(source_lines))]
    if sources:
        unit_path.write_text("\n".join(lines) + "\n")
    return origins


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_directory", type=Path)
    parser.add_argument("cache_directory", type=Path)
    arguments = parser.parse_args()
    arguments.cache_directory.mkdir(parents=True, exist_ok=True)

    database_path = arguments.build_directory / "compile_commands.json"
    commands = {entry["file"]: entry["command"] for entry in json.loads(database_path.read_text())}
    origins = {unit: concatenate_sources(arguments.build_directory / unit) for unit in commands}
    dependencies = scan_dependencies(database_path)
    version = subprocess.check_output(["clang-tidy-22", "--version"]).splitlines()[0]

    def check_file(source: str) -> bool:
        key = hashlib.sha256(version + hash_file(CONFIG_PATH) + commands[source].encode())
        for dependency in dependencies[source]:
            key.update(hash_file(arguments.build_directory / dependency))
        marker = arguments.cache_directory / key.hexdigest()
        if marker.exists():
            return True
        result = subprocess.run(
            ["clang-tidy-22", "--quiet", "-p", ".", source],
            cwd=arguments.build_directory,
            check=False,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if result.returncode != 0:
            location = rf"\S*{re.escape(Path(source).name)}:(\d+)"
            report = result.stdout
            if origins[source]:
                report = re.sub(location, lambda found: origins[source][int(found[1]) - 1], report)
            print(report, end="", flush=True)
            return False
        marker.touch()
        return True

    with ThreadPoolExecutor(os.cpu_count()) as executor:
        failure_count = list(executor.map(check_file, commands)).count(False)
    print(f"clang-tidy: {failure_count} of {len(commands)} translation units failed")
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
