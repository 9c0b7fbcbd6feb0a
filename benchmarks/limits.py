"""How far a command passes `--timeout` and `--max-memory`, as a whole process with its workers."""

import argparse

from measure import TORCHLEAN, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, required=True)
    parser.add_argument("--max-memory", type=float, default=4)
    arguments, command = parser.parse_known_args()
    limits = ["--timeout", str(arguments.timeout), "--max-memory", str(arguments.max_memory)]
    found = measure([TORCHLEAN, *command, *limits], interval=0.005)
    print(
        f"{found.seconds - arguments.timeout:+.2f} s past the timeout; "
        f"peak {found.megabytes / 1000 / arguments.max_memory:.2f} of the memory limit; "
        + " ".join(found.output.splitlines()[:2])
    )


if __name__ == "__main__":
    main()
