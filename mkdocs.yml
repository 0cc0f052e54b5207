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
  - Start: [tutorial.md, glossary.md, studies.md]
  - Methods: [comparing.md, randomization.md, bayrn.md, inference.md, simopt.md, curricula.md, learners.md]
  - Simulation: [envs.md, mjcf.md, actuators.md, arms.md, walking.md, engines.md, gymnasium.md]
  - Robots: [hardware.md, lerobot.md, ros2.md, manual-target.md, logs.md, experiments.md, identify.md, other-trainers.md, export.md]
  - Results: [runs.md, plots.md, cluster.md, benchmarks.md]
  - Code: [extending.md, architecture.md]
  - Reference: [reference.md]  # the hook adds the generated pages
