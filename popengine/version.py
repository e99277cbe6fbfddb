"""The release, and a name for the exact source."""

import hashlib
from pathlib import Path

__version__ = "0.1.0"


def digest_of(folder: Path) -> str:
    """Eight hex digits for the Python files in and below a folder."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).hexdigest()[:8]


REVISION = f"{__version__}+{digest_of(Path(__file__).parent)}"
"""Two checkouts of one release may differ."""
