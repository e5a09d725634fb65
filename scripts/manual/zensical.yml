# Zensical's settings. `python -m scripts.manual` fills in the values that begin with a dollar sign.
site_name: msrl
docs_dir: source
site_dir: site
use_directory_urls: false
nav: $NAVIGATION

theme:
  variant: modern
  font: false  # The default fonts are loaded from Google.
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.prune, navigation.tabs, search.highlight]

validation:
  invalid_links: true
  invalid_link_anchors: true

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the anchors that GitHub makes

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: $PATHS
          options:
            allow_inspection: false  # Read the source, and never import it.
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
