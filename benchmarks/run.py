"""Run every benchmark in turn, each in its own process. Options are passed on."""

import subprocess
import sys
from pathlib import Path

failed = False
for script in sorted(Path(__file__).parent.glob("bench_*.py")):
    print(f"\n{script.stem}", flush=True)
    failed |= subprocess.run([sys.executable, script, *sys.argv[1:]]).returncode != 0
sys.exit(failed)
