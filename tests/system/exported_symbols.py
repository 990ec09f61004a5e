#!/usr/bin/env python3
"""usage: exported_symbols.py LIBRARY INCLUDE_DIRECTORY HEADER...

Fails if the library exports a symbol that the installed headers do not declare.
"""

import re
import subprocess
import sys
from pathlib import Path

library, include_directory, *headers = sys.argv[1:]
source = "".join(Path(include_directory, header).read_text() for header in headers)
identifiers = set(re.findall(r"\w+", re.sub(r"//.*", "", source)))
listing = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
symbols = [line.split(" ", 2)[2] for line in listing.splitlines()]
assert any(symbol.startswith("tessera::ops::preproc::run(") for symbol in symbols)
for symbol in symbols:
    name = re.search(r"tessera::[\w:]+", re.sub(r"<[^(]*>|\[abi:\w+\]", "", symbol))
    assert name and identifiers >= set(re.findall(r"\w+", name[0])), symbol
