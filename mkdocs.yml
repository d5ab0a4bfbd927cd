site_name: unsquare
site_description: Phase retrieval, from the intensities |Ax|² back to x
site_dir: build/site
use_directory_urls: false  # So that the pages open from the disk.
strict: true
exclude_docs: |
  /*.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, examples, python/unsquare]

theme:
  name: readthedocs
  highlightjs: false  # That would be fetched. Pygments colours the code as the site is built.
extra_css: [site.css, code.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false  # The docstrings are read from the source, with no core built.
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Using it:
      - install.md
      - instruments.md
      - your-data.md
      - examples/README.md
      - command.md
      - files.md
      - stacks.md
  - How it works:
      - methods.md
      - priors.md
      - noise.md
      - verdict.md
      - scans.md
      - benches.md
      - cameras.md
      - joint-fit.md
      - lone-patterns.md
  - The papers:
      - theory.md
      - ensembles.md
      - figures.md
  - Look-up:
      - api.md
      - reference.md
      - limits.md
      - architecture.md
      - CHANGELOG.md
  - Measurements:
      - benchmarks.md
      - benchmark-results.md
      - benchmark-studies.md
