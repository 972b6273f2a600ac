site_name: Acclimate
theme:
  name: readthedocs
  highlightjs: false  # It would be loaded from a CDN.
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - How-to guides:
      - how-to/label-in-the-browser.md
      - how-to/label-in-other-tools.md
      - how-to/set-a-goal.md
      - how-to/fine-tune.md
      - how-to/measure-accuracy.md
      - how-to/export.md
      - how-to/monitor-drift.md
      - how-to/start-from-your-model.md
      - how-to/start-without-source-data.md
      - how-to/use-python.md
      - how-to/manage-a-project.md
      - how-to/use-object-storage.md
      - how-to/scale-up.md
      - how-to/compare-methods.md
      - how-to/extend.md
  - Reference:
      - reference/cli.md
      - reference/python.md
      - reference/errors.md
      - reference/data-formats.md
      - reference/image-formats.md
      - reference/annotation-formats.md
      - reference/model-formats.md
      - reference/export-format.md
      - reference/project-format.md
      - reference/verification.md
      - reference/glossary.md
  - Explanation:
      - explanation/embeddings.md
      - explanation/default-method.md
      - explanation/fine-tuning.md
      - explanation/accuracy-estimate.md
      - explanation/advice.md
      - explanation/sdm-and-baselines.md
      - explanation/architecture.md
  - benchmarks.md
