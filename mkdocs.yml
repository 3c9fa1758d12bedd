site_name: factorcorr
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_source: false
nav:
  - Choosing a verb: index.md
  - Verbs:
      - complete: complete.md
      - estimate: estimate.md
      - nearest: nearest.md
      - decompose: decompose.md
  - Using results:
      - Factor models: models.md
      - Portfolios: portfolios.md
      - Reports and plots: reports.md
  - Files and scale:
      - Command line: cli.md
      - Files: files.md
      - Dask: dask.md
  - The thesis:
      - Map of the thesis: thesis.md
      - The lasso family: lasso.md
      - Guarantees: theory.md
  - Methods:
      - complete: methods/complete.md
      - estimate: methods/estimate.md
      - nearest: methods/nearest.md
      - decompose: methods/decompose.md
      - lasso: methods/lasso.md
  - Reference:
      - API: api.md
      - Architecture: architecture.md
      - Benchmarks: benchmarks.md
