"""Plant faults in a real framework's hook machinery, one at a time, and require the suite to catch each.

Run it with an interpreter that has the framework, NumPy and pytest.
"""

import argparse
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def main():
    sys.path.insert(1, str(CHECKOUT / "src"))
    import pytest

    from hookmatrix_cell.frameworks import FRAMEWORKS
    from hookmatrix_cell.protocol.stack import DEVICES

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--framework", required=True, choices=list(FRAMEWORKS))
    parser.add_argument("--device", default="cpu", choices=DEVICES)
    parser.add_argument("--list", action="store_true", help="name the faults and plant none")
    parser.add_argument("--combined", action="store_true", help="only faults that need a second feature or hook")
    parser.add_argument("faults", nargs="*", metavar="FAULT", help="names or globs (default: all, and no_hooks)")
    options = parser.parse_args()

    arguments = [str(CHECKOUT / "tests" / "hooks"), "-p", "hunting", "-p", "no:cacheprovider", "-q", "--no-header"]
    arguments += [f"--framework={options.framework}", f"--device={options.device}"]
    arguments += [f"--fault={name}" for name in options.faults]
    if options.combined:
        arguments.append("--combined-faults")
    if options.list:
        arguments.append("--list-faults")
    return pytest.main(arguments)


if __name__ == "__main__":
    sys.exit(main())
