"""The command line. Nothing heavy is imported until a command runs, so help is instant."""

import click

from factorcorr.cli.commands import complete, decompose, estimate, nearest
from factorcorr.cli.errors import PlainErrors
from factorcorr.cli.reproduce import reproduce


@click.group(
    cls=PlainErrors,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="factorcorr")
def main() -> None:
    """Turn incomplete, noisy or invalid data into a valid correlation matrix.

    \b
    Examples:
      factorcorr complete correlations.csv -o full.xlsx --report report.html
      factorcorr estimate prices.csv --prices --covariance -o covariance.csv
      factorcorr nearest stressed.xlsx --fixed keep.csv -o valid.xlsx
      factorcorr decompose sensors.csv --outliers faults.csv

    The exit status is 0 when done, 1 if the solver did not converge or the constraints
    contradict each other, and 2 for bad input.
    """  # noqa: D301


for _command in complete, estimate, nearest, decompose, reproduce:
    main.add_command(_command)
