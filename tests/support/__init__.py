"""What the project's tests share."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
