"""What the tests share: real servers, a running engine, and independent readers."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
