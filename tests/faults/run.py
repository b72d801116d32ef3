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
    parser.add_argument(
        "--results", type=Path, metavar="FILE", help="take the cases' times from this results.json of a whole run"
    )
    only = parser.add_mutually_exclusive_group()
    for group, text in (("combined", "that need a second feature or hook"), ("compilers", "in the compilers")):
        only.add_argument(f"--{group}", dest="group", action="store_const", const=group, help=f"only faults {text}")
    only.add_argument("--choose-quick", action="store_true", help="choose the cases of --quick with half of the faults")
    only.add_argument("--quick", action="store_true", help="try the cases of --quick on the other half")
    parser.add_argument("faults", nargs="*", metavar="FAULT", help="names or globs (default: all, and no_hooks)")
    options = parser.parse_args()
    if options.choose_quick and (options.faults or not options.results):
        parser.error("--choose-quick needs --results, and takes no FAULT")

    arguments = [str(CHECKOUT / "tests" / "hooks"), "-p", "hunting", "-p", "no:cacheprovider", "-q", "--no-header"]
    arguments += [f"--framework={options.framework}", f"--device={options.device}"]
    arguments += [f"--fault={name}" for name in options.faults]
    if options.group:
        arguments.append(f"--fault-group={options.group}")
    if options.results:
        arguments.append(f"--results={options.results.resolve()}")
    if options.choose_quick:
        arguments.append("--choose-quick")
    if options.quick:
        arguments.append("--quick")
    if options.list:
        arguments.append("--list-faults")
    return pytest.main(arguments)


if __name__ == "__main__":
    sys.exit(main())
