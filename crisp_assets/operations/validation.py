"""The checks on operations.yaml that need the programme, a cron parser or Apprise."""

from collections.abc import Callable, Collection
from contextlib import suppress

from crisp_assets.errors import UsageError
from crisp_assets.operations.destinations import Undelivered, Unset, service
from crisp_assets.programme.load import load_programme
from crisp_assets.programme.operations import InvalidOperations, Operations, OperationsFile
from crisp_assets.programme.problems import Place, quoted
from crisp_assets.programme.programme import Programme
from crisp_assets.warehouse.home import Home


def zones_of(programme: Programme, source: str) -> list[str]:
    zones = {zone for feed, zone in programme.zone_of.items() if programme.source_of[feed] == source}
    return sorted(zones) or [programme.model.timezone]


def checked_operations(
    home: Home, programme: Programme, is_cron: Callable[[str], bool], destinations: bool = False
) -> Operations:
    """Raises InvalidOperations. A name may be one that only the next release will have."""
    file = OperationsFile.read(home.root)
    operations, problems, at = file.operations(), file.problems, file.node.at

    def known(place: Place, name: str, names: Callable[[Programme], Collection[str]], what: str) -> None:
        if name not in names(programme):
            with suppress(UsageError):
                if name in names(load_programme(home.rules_data)):
                    return
            problems.known(place, name, names(programme), what)

    watched = () if isinstance(operations.watch_landing, bool) else operations.watch_landing
    for place, source in [
        *((at("schedules", s), s) for s in operations.schedules),
        *((at("watch_landing"), s) for s in watched),
    ]:
        known(place, source, lambda p: p.sources, "a source system")
    for name in operations.late_after:
        known(
            at("late_after", name), name, lambda p: [*p.feeds, *(t.label for t in p.tables())], "a feed or feed.table"
        )
    for source, schedule in operations.schedules.items():
        if not schedule.timezone and len(zones := zones_of(programme, source)) > 1:
            problems.add(at("schedules", source), f"{source} has feeds in {' and '.join(zones)}. Give `timezone`")
    schedules = [(at("schedules", source, "cron"), schedule) for source, schedule in operations.schedules.items()]
    for place, schedule in schedules + ([(at("backfill", "cron"), operations.backfill)] if operations.backfill else []):
        if not is_cron(schedule.cron):
            form = 'minute, hour, day, month and weekday, such as "30 6 * * 1-5"'
            problems.add(place, f"{quoted(schedule.cron)} is not a cron schedule. Give {form}")
    for name, url in operations.alerts.items() if destinations else ():
        try:
            service(url)
        except Unset:
            continue  # the file is right, though this shell lacks the secret
        except Undelivered as error:
            problems.add(at("alerts", name), f"{name}: {error}")
    if problems.found:
        raise InvalidOperations(problems.found)
    return operations
