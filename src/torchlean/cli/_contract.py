"""`torchlean contract`."""

import click


@click.command()
@click.option("--device", default="cpu", metavar="D", help="cpu or cuda.")
@click.option(
    "--provider",
    "wanted",
    multiple=True,
    metavar="NAME",
    help="reference, blas, aten, ieee or generated; all of the device's by default.",
)
@click.option(
    "--samples",
    type=click.IntRange(1000),
    default=100_000,
    metavar="N",
    help="Random operands for each primitive, besides the edge cases.",
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Of those operands.")
@click.option("--strict-nan", is_flag=True, help="Count a NaN with other bits as a mismatch.")
def contract(
    device: str, wanted: tuple[str, ...], samples: int, seed: int, strict_nan: bool
) -> int:
    """Test a device's float32 against software IEEE 754.

    Exits with 1 on a mismatch. A pass is evidence for these inputs and this build only.
    """
    from torchlean._errors import InputError
    from torchlean.contract._checks import Examination
    from torchlean.contract._providers import providers_on

    broken = []
    for name, provider in providers_on(device, wanted).items():
        click.echo(f"{name} on {device}")
        if isinstance(provider, str):
            click.echo(f"  not run: {provider}\n")
            continue
        failed = []
        for check, cases, failures, note in Examination(
            provider, samples, seed, strict_nan
        ).findings():
            status, count = (
                ("FAIL", f"{failures:,} of {cases:,}") if failures else ("ok", f"{cases:,}")
            )
            click.echo(f"  {status:<4}  {check:<20}{count:>18}  {note}".rstrip())
            failed += [check] * bool(failures)
        level = "1: it ran, but did not match" if failed else "2: it matched on these inputs"
        click.echo(f"  evidence level {level}\n")
        broken += [f"{name} ({', '.join(failed)})"] * bool(failed)
    if broken:
        raise InputError(f"the contract is not met by {'; '.join(broken)}")
    return 0
