load_from:
  - python_module: stack2_assets.definitions
