"""Sets up the server's log, from a level such as `debug` or a filter such as `edmd=debug,info`."""

import logging
import os

from domain.errors import SetupError

_LEVELS = {
    "off": logging.CRITICAL + 1,
    "error": logging.ERROR,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
    "trace": logging.DEBUG,
}


def configure_logging(option: str | None) -> None:
    """`option` is the value of `--log-level`. Without it, `RUST_LOG` decides."""
    levels, unknown = _parse(option or os.environ.get("RUST_LOG", ""))
    # `RUST_LOG` may be meant for another program too, so only the option must make sense here.
    if option and unknown:
        raise SetupError(f"--log-level: {unknown[0]!r} is not one of {', '.join(_LEVELS)}")
    general = levels.get("", logging.INFO)
    logging.basicConfig(
        # The libraries' debug output would bury the server's.
        level=max(general, logging.INFO),
        format="%(asctime)s %(levelname)-7s %(message)s",
        datefmt="%Y-%m-%dT%H:%M:%S%z",
    )
    logging.getLogger("edmd_flight").setLevel(levels.get("edmd", general))


def _parse(text: str) -> tuple[dict[str, int], list[str]]:
    """Gives the level of each target, with "" for the general one, and the words not understood."""
    levels: dict[str, int] = {}
    unknown: list[str] = []
    for directive in filter(None, text.lower().replace(" ", "").split(",")):
        target, _, level = directive.rpartition("=")
        if level in _LEVELS:
            levels[target] = _LEVELS[level]
        else:
            unknown.append(level)
    return levels, unknown
