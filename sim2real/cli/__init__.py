"""The command line: parse, call the library, print."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from sim2real.cli.arguments import parser
from sim2real.errors import Sim2RealError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    try:
        from sim2real.cli import commands  # only now, so that --help needs no NumPy

        with redirect_stdout(sys.stderr):  # a print in a user's file must not spoil the JSON
            result, text = getattr(commands, f"{arguments.command}_command")(arguments)
    except Sim2RealError as error:
        print(f"sim2real: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        hint = " The same command resumes the run." if "seed" in arguments else ""
        print(f"\nsim2real: interrupted. Finished work is kept.{hint}", file=sys.stderr)
        return 130
    if arguments.json:
        for warning in result.get("warnings", ()):
            print(f"Warning: {warning}", file=sys.stderr)
    print(json.dumps(result) if arguments.json else text)
    return 0
