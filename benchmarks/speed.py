"""Every feature beside its fastest peer or a stated baseline, in one run of about 35 minutes on two cores.

    python benchmarks/speed.py DATA [--part worst-case basics ...]

Each part is a script of its own, with more options, and runs in a fresh process. The first run also trains the models.
"""

import argparse
import subprocess
import sys
from pathlib import Path

PARTS = {
    "worst-case": "worst_case.py DATA --channel multipath",
    "recurrent": "worst_case.py DATA --arch mcldnn pet-cgdnn --channel multipath --frames 256 --no-art",
    "shapes": "shapes.py",
    "attacks": "attack_speed.py DATA --frames 64",
    "threats": "threats.py DATA --arch cnn1d",
    "estimators": "estimation.py",
    "stress": "stress_speed.py",
    "certifying": "certification.py DATA",
    "certifying-recurrent": "certification.py DATA --arch pet-cgdnn mcldnn --frames 96",
    "hardening": "hardening.py DATA --arch cnn1d --part step",
    "studies": "studies.py",
    "files": "own_files.py",
    "basics": "basics.py",
    "scaling": "scaling.py",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--part", nargs="+", default=list(PARTS), choices=PARTS)
    arguments, failed = parser.parse_args(), []
    for part in arguments.part:
        print(f"\n## {part}: {PARTS[part]}\n", flush=True)
        script, *words = (arguments.data if word == "DATA" else word for word in PARTS[part].split())
        if subprocess.run([sys.executable, Path(__file__).with_name(script), *words]).returncode:
            failed.append(part)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
