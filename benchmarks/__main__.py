"""Run every speed benchmark in sequence, each in a separate process."""

import subprocess
import sys

SPEED_BENCHMARKS = ("trainer", "search", "scoring", "interfaces", "tracking", "large", "cluster")

if __name__ == "__main__":
    for name in SPEED_BENCHMARKS:
        print(f"\n# {name}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
