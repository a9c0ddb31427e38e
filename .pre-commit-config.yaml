# The tools come from the project's environment (`pip install -e ".[dev]"`), as they do in CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format
        language: system
        types: [python]
      - id: pyright
        name: pyright
        entry: pyright
        language: system
        types: [python]
        pass_filenames: false
      - id: generate
        name: JSON Schemas and the table of settings
        entry: python docs/generate.py
        language: system
        files: ^(schemas/|detectors/rules/|docs/generate\.py)
        pass_filenames: false
