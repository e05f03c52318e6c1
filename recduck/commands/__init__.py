"""The command-line interface. Only this package imports typer or rich."""
