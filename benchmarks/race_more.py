"""Race the second set of cases, by the rules of `race.py`. The goal is to be no slower on any."""

import sys
from pathlib import Path

from more_cases import MORE_CASES
from race import main

if __name__ == "__main__":
    sys.exit(main(MORE_CASES, Path(__file__).with_name("more_tuned.json"), mean=1.0, least=1.0))
