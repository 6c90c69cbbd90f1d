"""What Codabench's worker runs, as score.py. It has unpacked the truth to INPUT/ref, and a submission to INPUT/res."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path


def main(inputs: Path, outputs: Path) -> None:
    if not find_spec("hotcoco"):  # The stock image has only Python.
        requirements = Path(__file__).with_name("requirements.txt")
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
    from plantbench import PlantbenchError, score

    try:
        score(inputs / "res", inputs / "ref", codabench=outputs / "scores.json")
    except PlantbenchError as error:
        sys.exit(str(error))  # The entrant is shown the cause.


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
