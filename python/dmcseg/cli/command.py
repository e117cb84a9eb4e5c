"""What holds for the arguments of every command."""

import os
import re
from typing import Any

from typer.core import TyperCommand

SOURCES = ("SOURCE", "FOLDER")
"""How the metavar of an input ends."""
SINGLE = (*SOURCES, ".toml", ".json", ".csv", ",...")
"""And of an option whose first value would be missed, were a second to replace it."""


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Shells leave a tilde after an equals sign, and Windows leaves every one.
        args = [re.sub(r"(?:^|(?<==))~.*", lambda found: os.path.expanduser(found[0]), arg) for arg in args]  # noqa: PTH111
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not option.multiple and (option.metavar or "").endswith(SINGLE):
                ctx.fail(f"{option.opts[0]} is given more than once; give one {option.metavar}")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        from ..io import sparing

        values = [ctx.params[p.name] for p in self.params if (p.metavar or "").endswith(SOURCES)]
        texts = [
            str(v) for each in values if each for v in (each if isinstance(each, list | tuple) else [each])
        ]
        with sparing([*texts, *(text.split("=", 1)[-1] for text in texts)]):
            return super().invoke(ctx)
