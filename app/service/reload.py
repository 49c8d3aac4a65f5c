"""Live reload. A configuration that cannot be used leaves the last good one in force, and says so."""

import logging
from collections.abc import Callable

from app.config.loading import ConfigError, Configuration
from app.kube.events import Event
from app.kube.inbox import Inbox
from app.service.sources import Source
from app.web.api.status import Status

log = logging.getLogger(__name__)

_READ_AT_START = ("gangs_enabled", "unique_app_ids")


async def follow_configuration(
    source: Source, status: Status, inbox: Inbox, record: Callable[[Event], None]
) -> None:
    _log_loaded(source, status.configuration)
    at_start = status.configuration.settings
    while True:
        await source.changed()
        try:
            configuration = await source.load()
        except Exception as error:  # even a fault in the loader must not end reloading
            cause = error.__cause__
            problems = cause.problems if isinstance(cause, ConfigError) else [error]
            status.configuration_problems = [str(each) for each in problems]
            status.refused_reloads += 1
            log.error(
                "kept the last good configuration", extra={"source": source.name, "problem": str(error)}
            )
            message = f"The last good configuration stays in force. {source.name}: {error}"
            record(Event(source.subject, "ConfigurationRefused", message, warning=True))
            continue
        status.configuration_problems = ()
        if not status.configuration.settings.hot_refresh:
            status.restart_pending = configuration != status.configuration
            log.warning("the configuration changed, but hot refresh is off: restart to apply it")
            continue
        status.configuration = configuration
        status.reloads += 1
        inbox.tell(inbox.engine.configure, configuration.partition)
        _log_loaded(source, configuration)
        record(Event(source.subject, "ConfigurationLoaded", f"In force: checksum {configuration.checksum}."))
        for name in _READ_AT_START:
            if getattr(configuration.settings, name) != getattr(at_start, name):
                log.warning("a changed setting takes effect at the next restart", extra={"setting": name})


def _log_loaded(source: Source, configuration: Configuration) -> None:
    log.info("loaded the configuration", extra={"source": source.name, "checksum": configuration.checksum})
    for warning in configuration.warnings:
        log.warning("a doubtful configuration", extra={"source": source.name, "problem": str(warning)})
