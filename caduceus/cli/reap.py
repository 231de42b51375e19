"""End what crashed or stuck supervisors left, and give their issues back to the queue. It needs no network.

Every tick does this first, so it is only needed when ticks have stopped.

example:
  caduceus-reap
"""

import argparse
import sys

from caduceus.cli import output
from caduceus.config.loading import load
from caduceus.daemon import log, reaper
from caduceus.daemon.case import Daemon


def arguments(parser: argparse.ArgumentParser) -> None:
    pass


def main(args: argparse.Namespace) -> int:
    daemon = Daemon(load(args.config))
    log.echo = sys.stderr.isatty()
    problems = reaper.reap(daemon, daemon.records.active()[0])
    for failure in problems.values():
        output.warn(failure)
    return int(bool(problems))
