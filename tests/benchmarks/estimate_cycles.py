"""usage: estimate_cycles.py SYSROOT PROGRAM [ARGUMENT...]

Traces an AArch64 program under QEMU, and replays evenly spaced windows of each section through
llvm-mca's pipeline models. Every load hits the L1 cache and every branch is predicted, so an
estimate is the core's share of the time.

The program calls getppid() before and after each section, and prints a line with the case and the
implementation. Only code above 0x10000000 is traced, so its own set-up is linked with -no-pie.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator

# An in-order core with 64-bit NEON pipes, and the server version of Cortex-A76.
CORES = ("cortex-a55", "neoverse-n1")
WINDOW_COUNT = 61
WINDOW_LENGTH = 1500
LLVM_OPTIONS = ["-mattr=+v8.2a,+dotprod,+fullfp16,+rcpc"]

# A list of instructions, each as its bytes in hexadecimal.
Code = list[str]


def read_sections(log: Iterable[str]) -> Iterator[list[Code]]:
    """Yields the blocks that ran between each pair of markers."""
    blocks: dict[str, Code] = {}
    translated: Code = []
    executed: list[Code] = []
    is_inside = False
    for line in log:
        if line.startswith("Trace"):
            address = line.split(" ", 3)[2]
            if translated:
                blocks[address], translated = translated, []
            if is_inside:
                executed.append(blocks[address])
        elif line.startswith("OBJD-T:"):
            translated += re.findall("[0-9a-f]{8}", line[7:])
        elif line.startswith("0x"):
            translated.append(bytes.fromhex(line.split()[1])[::-1].hex())
        elif "getppid" in line:
            if is_inside:
                yield executed
            executed, is_inside = [], not is_inside


def select_windows(executed: list[Code], instruction_count: int) -> list[Code]:
    count = max(min(WINDOW_COUNT, instruction_count // WINDOW_LENGTH), 1)
    windows: list[Code] = [[] for _ in range(count)]
    position = 0
    for block in executed:
        window = windows[position * count // instruction_count]
        if len(window) < WINDOW_LENGTH:
            window += block
        position += len(block)
    return [window for window in windows if window]


def run_tool(command: list[str], source: str) -> str:
    return subprocess.run(
        command + LLVM_OPTIONS, input=source, capture_output=True, text=True, check=True
    ).stdout


def disassemble(window: Code) -> str:
    source = "\n".join(" ".join(f"0x{byte:02x}" for byte in bytes.fromhex(word)) for word in window)
    text = run_tool(["llvm-mc-22", "-triple=aarch64", "--disassemble"], source)
    # llvm-mca charges a call 100 cycles, but the callee's own code follows in the trace.
    return re.sub(r"\tbl(r?)\t", r"\tb\1\t", text)


def estimate_cycles_per_instruction(source: str, core: str) -> float:
    options = "-iterations=1 -all-views=false -summary-view -skip-unsupported-instructions=any"
    report = run_tool(
        ["llvm-mca-22", "-mtriple=aarch64", f"-mcpu={core}", *options.split()], source
    )
    instructions = re.findall(r"^Instructions: +(\d+)", report, re.MULTILINE)
    cycles = re.findall(r"^Total Cycles: +(\d+)", report, re.MULTILINE)
    return sum(int(c) / int(i) for c, i in zip(cycles, instructions, strict=True)) / len(cycles)


def estimate_cycles(executed: list[Code]) -> list[float]:
    count = sum(map(len, executed))
    source = "".join(
        f"# LLVM-MCA-BEGIN\n{disassemble(window)}# LLVM-MCA-END\n"
        for window in select_windows(executed, count)
    )
    return [count * estimate_cycles_per_instruction(source, core) for core in CORES]


def format_estimate(cycles: dict[str, list[float]], core_index: int) -> str:
    own = cycles["Tessera"][core_index] / 1e6
    if "libyuv" not in cycles:
        return f"{own:.2f} | - | -"
    peer = cycles["libyuv"][core_index] / 1e6
    return f"{own:.2f} | {peer:.2f} | {peer / own:.2f}"


def main(sysroot: str, *command: str) -> None:
    options = ["-d", "in_asm,exec,nochain,strace", "-dfilter", "0x10000000..0xffffffffffff"]
    options += ["-L", sysroot, "-cpu", os.environ.get("QEMU_CPU", "cortex-a76")]
    cases: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryFile("w+") as names:
        qemu = subprocess.Popen(
            ["qemu-aarch64", *options, *command],
            stdout=names,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        assert qemu.stderr
        estimates = [estimate_cycles(section) for section in read_sections(qemu.stderr)]
        if qemu.wait():
            sys.exit(f"{command[0]} failed with status {qemu.returncode}")
        names.seek(0)
        for line, estimate in zip(names, estimates, strict=True):
            case, implementation = line.rstrip().split("\t")
            cases.setdefault(case, {})[implementation] = estimate
    print("Estimates, in millions of cycles:\n")
    print("| work |", *(f"{core} | libyuv | libyuv / ours |" for core in CORES))
    print("| --- " * (1 + 3 * len(CORES)) + "|")
    for case, cycles in cases.items():
        print(f"| {case} |", *(format_estimate(cycles, i) + " |" for i in range(len(CORES))))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
