"""Files that ship with Gammascope. They form a package so that a wheel carries them."""

from pathlib import Path

ROOT: Path = Path(__file__).parent
