site_name: sim2real
site_description: Get a policy trained in simulation to work on a real robot.
use_directory_urls: false  # so that the site opens from the disk, with no server
hooks: [docs/hooks/pages.py]
watch: [README.md, sim2real]
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false  # no page loads anything from another host
  palette: {primary: blue grey}
  features: [navigation.sections, navigation.top, content.code.copy]
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true, inline_syntax: [dollar], block_syntax: [dollar]}
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            docstring_section_style: list
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_symbol_type_heading: true
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            filters: ["!^_", "^__call__$"]
            separate_signature: true
            show_signature_annotations: true

nav:
  - Home: index.md
  - Start: [tutorial.md, lerobot.md, ros2.md, glossary.md, studies.md]
  - 1. Model and task: [arms.md, walking.md, envs.md, mjcf.md, actuators.md, engines.md, gymnasium.md]
  - 2. Identify: [logs.md, identify.md, experiments.md]
  - 3. Train: [comparing.md, randomization.md, bayrn.md, inference.md, simopt.md, curricula.md, learners.md, cluster.md]
  - 4. Run and deploy: [hardware.md, manual-target.md, export.md, other-trainers.md]
  - Results: [runs.md, plots.md, benchmarks.md]
  - Code: [extending.md, architecture.md]
  - Reference: [reference.md]  # the hook adds the generated pages
