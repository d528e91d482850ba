# The graph of the programme in CRISP_PROGRAMME, or in the current folder. `crisp ui` serves it.
load_from:
  - python_module:
      module_name: crisp_assets.defs.definitions
      location_name: crisp
      working_directory: .
