"""Where things are, and where progress is told."""

import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "benches" / "peers"
HOME = (ROOT / "target" / "benches").resolve()


def note(text: str) -> None:
    """On standard error, which leaves standard output to the tables."""
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)
