"""Reads a `rules_data` folder into a `Programme`, without a database."""

from pathlib import Path
from zoneinfo import ZoneInfo

from crisp_assets.errors import UsageError
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.formats.yaml_file import read_yaml
from crisp_assets.programme.problems import InvalidRules, Place, Problems
from crisp_assets.programme.programme import Programme
from crisp_assets.programme.readers.checks import read_checks
from crisp_assets.programme.readers.decisions import read_decisions
from crisp_assets.programme.readers.feeds import read_feeds
from crisp_assets.programme.readers.identity import check_eligibility, read_identity
from crisp_assets.programme.readers.identity_decisions import read_identity_decisions
from crisp_assets.programme.readers.marts import read_marts
from crisp_assets.programme.readers.model import model_columns, read_model
from crisp_assets.programme.readers.passes import read_passes
from crisp_assets.programme.readers.sources import sources_of, zones_of
from crisp_assets.programme.readers.splits import bind_splits, read_splits
from crisp_assets.programme.readers.vocabulary import read_vocabulary


def load_programme(folder: Path) -> Programme:
    """Raises InvalidRules, which lists every problem that can be found without binding SQL."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Use --programme to name a programme, or make one with crisp init")
    problems = Problems()
    files = Folder(folder, problems)
    files.report_misnamed()

    if (model_file := files.yaml_name("model")) is None:
        problems.add(Place("model.yaml"), "the file is missing. It lists the programme's entities")
    model_yaml = read_yaml(files, model_file) if model_file else None
    model = read_model(model_yaml, problems)
    columns = list(model_columns(model, model_yaml))
    zone = ZoneInfo(model.timezone)

    splits = read_splits(files)
    splits_by_id = {split.rule_id: split for split in splits}
    feeds, feed_yaml = read_feeds(files, model, splits_by_id)
    bind_splits(splits, feeds, problems)
    checks = read_checks(files, model, feeds)
    # A hold names its rule, which may be of either kind.
    problems.unique([(s.rule_id, s.place) for s in splits] + [(c.rule_id, c.place) for c in checks], "rule_id")

    vocabulary = read_vocabulary(files, zone)
    for place, _, column in columns:
        if column.vocabulary is not None:
            vocabulary.has(place, column.vocabulary)
    feed_places = {name: Place(node.place.file) for name, node in feed_yaml.items()}
    source_of = sources_of(feed_places, vocabulary)
    zone_of = zones_of(feed_places, source_of, vocabulary)
    decisions = read_decisions(files, model, vocabulary, zone)
    passes = read_passes(files, model, columns, decisions)

    identity_file = files.yaml_name("identity")
    identity, identity_yaml = read_identity(read_yaml(files, identity_file) if identity_file else None, model, problems)
    check_eligibility(vocabulary)
    identity_decisions = read_identity_decisions(files, model, identity, vocabulary)
    marts = read_marts(files, model)

    if problems.found:
        raise InvalidRules(problems.found)
    return Programme(
        folder=folder,
        model=model,
        feeds=feeds,
        passes=passes,
        vocabulary=vocabulary.rows,
        decisions=decisions,
        splits=splits_by_id,
        checks=checks,
        identity=identity,
        identity_decisions=identity_decisions,
        marts=marts,
        source_of=source_of,
        zone_of=zone_of,
        feed_yaml=feed_yaml,
        identity_yaml=identity_yaml,
    )
