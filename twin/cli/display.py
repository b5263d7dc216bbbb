"""Events and progress, on stderr: a live line on a terminal, and plain or JSON lines elsewhere."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from graphtsc.adapters.exporters.tables import format_json, sanitize_text
from graphtsc.twin.api import DaemonProgress, logger

PROGRESS_INTERVAL_S = 900
COLOURS = {"alarm": "yellow", "plan": "green", "transition": "cyan", "retraining": "blue", "database": "red"}


class Display(logging.Handler):
    def __init__(self, log_format: str) -> None:
        super().__init__()
        self._json, self._console = log_format == "json", Console(stderr=True, highlight=False)
        self.live = sys.stderr.isatty() and not self._json
        columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        self.bar = Progress(
            *columns, console=self._console, transient=True, redirect_stdout=False, disable=not self.live
        )
        self._task = self.bar.add_task("starting", total=None)
        self._line_count = 0.0

    def show_progress(self, fraction: float | None, text: str) -> None:
        self.bar.update(self._task, completed=fraction or 0, total=None if fraction is None else 1, description=text)

    def report_step(self, fraction: float, text: str) -> None:
        """Like `show_progress`, but without a terminal it prints a line."""
        self.show_progress(fraction, text)
        if not self.live:
            fields = {"msg": f"{fraction:.0%} {text}", "event": "progress", "levelname": "INFO"}
            self.emit(logging.makeLogRecord(fields))

    def show_daemon_progress(self, progress: DaemonProgress) -> None:
        """Without a terminal, it logs a line for each `PROGRESS_INTERVAL_S` of simulated time."""
        installed, steered = progress.installed_delay_veh_h, progress.steered_delay_veh_h
        text = f"delay {installed:,.1f} veh·h as installed, {steered:,.1f} steered"
        self.show_progress(progress.fraction, f"{progress.twin_time:%H:%M}  {text}")
        if not self.live and (line_count := progress.simulated_s // PROGRESS_INTERVAL_S) > self._line_count:
            self._line_count = line_count
            logger.info(text, extra={"event": "progress", "twin_time": progress.twin_time})

    def emit(self, record: logging.LogRecord) -> None:
        event, time, text = getattr(record, "event", "note"), getattr(record, "twin_time", None), record.getMessage()
        if self._json:
            fields = {"time": datetime.now(UTC), "level": record.levelname.lower(), "event": event, "twin_time": time}
            print(format_json(fields | {"message": text}), file=sys.stderr, flush=True)
            return
        stamp = f"{time:%H:%M:%S} " if self.live and time else f"{time:%Y-%m-%d %H:%M:%S} " if time else ""
        line = Text.assemble((stamp, "dim"), (f"{event:<11}", COLOURS.get(event, "")), sanitize_text(text))
        self._console.print(line, soft_wrap=True)


@contextmanager
def open_display(log_format: str = "text", *, quiet: bool = False) -> Iterator[Display]:
    display = Display(log_format)
    logger.setLevel(logging.ERROR if quiet else logging.INFO)
    logger.addHandler(display)
    try:
        if display.live:
            display.bar.start()
        yield display
    finally:
        if display.live:
            display.bar.stop()
        logger.removeHandler(display)
