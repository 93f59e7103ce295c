site_name: syllabi
site_description: Choose what a model trains on next, and find out whether that helped.
site_dir: build/manual
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the reader's own fonts, so that no page needs a network
  icon: { logo: material/stairs-up }
  palette: { primary: blue grey, accent: indigo }
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.sections
    - navigation.tabs
    - search.highlight
extra: { generator: false }
extra_css: [_theme/manual.css]

exclude_docs: |
  *.py
  __pycache__
hooks: [docs/_theme/reference.py, docs/_theme/offline_search.py]
markdown_extensions:
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            docstring_style: numpy
            filters: ["!^_", "!^begin_call$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - tutorial.md
  - Guides:
      - 1. Finish sooner:
          - guides/growing.md
          - Selecting rows: guides/selection.md
      - 2. Mix sources:
          - Mixtures: guides/mixing.md
      - 3. Climb a ladder of tasks:
          - Tasks, gates and syllabuses: guides/ladders.md
          - guides/auto.md
          - guides/rl.md
          - guides/levels.md
      - 4. Get a verdict:
          - Judge the logs that you have: guides/verdict.md
          - guides/scripts.md
          - guides/fair-studies.md
          - guides/students.md
          - guides/long-studies.md
      - 5. Reproduce the paper:
          - Problems and learners: guides/paper.md
      - In your own training:
          - guides/pytorch.md
          - guides/huggingface.md
          - guides/lightning.md
          - guides/trl.md
          - guides/own-rules.md
  - Reference:
      - reference/index.md
      - Choosing:
          - reference/curriculum.md
          - reference/syllabuses.md
          - reference/mixtures.md
          - reference/selection.md
          - reference/growth.md
      - Training:
          - reference/adapters.md
          - reference/rl.md
          - reference/hosts.md
          - reference/adapter-classes.md
      - Judging:
          - reference/command-line.md
          - reference/studies.md
          - reference/running.md
          - reference/logs.md
          - reference/report.md
          - reference/statistics.md
  - Evidence:
      - evidence/index.md
      - evidence/quickstart.md
      - evidence/growth.md
      - evidence/epochs.md
      - evidence/language-models.md
      - evidence/mixing.md
      - evidence/syllabuses.md
      - evidence/auto.md
      - evidence/rl.md
      - evidence/replication.md
      - evidence/replication-claims.md
      - evidence/performance.md
