"""What `workspace.yaml` loads: the programme in CRISP_PROGRAMME, or in the current folder."""

import dagster as dg

from crisp_assets.defs.factory import build_definitions

# Assets that are selected by hand run in one process too.
defs = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
