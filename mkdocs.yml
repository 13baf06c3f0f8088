site_name: fedpact
site_description: Plan, train and pay a differentially private federation.
use_directory_urls: false
hooks: [tools/site_pages.py]

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# Web fonts and a repository's widget would be loaded from other hosts, so the site has neither.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as where the repository is browsed.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

nav:
  - Start:
      - Where to begin: index.md
      - Overview and limits: overview.md
  - Tutorial: tutorial.md
  - How-tos:
      - how-to/console.md
      - Plan and train:
          - how-to/training.md
          - how-to/guessing.md
          - how-to/agreed.md
          - how-to/text-and-images.md
          - how-to/survival.md
          - how-to/using.md
          - how-to/explaining.md
      - Work with real owners:
          - how-to/hub.md
          - how-to/offers.md
          - how-to/federation.md
          - how-to/no-public-rows.md
          - how-to/operations.md
      - Take part as an owner:
          - how-to/node.md
          - how-to/data-sets.md
          - how-to/account.md
          - how-to/keys.md
      - Studies:
          - how-to/studies.md
          - how-to/study-plans.md
          - how-to/exact.md
      - Research:
          - how-to/sweeps.md
          - how-to/mechanisms.md
          - how-to/workers.md
  - Explanations:
      - Plans and prices:
          - explanation/alone.md
          - explanation/auction.md
          - explanation/planning.md
          - explanation/repeating.md
      - Training:
          - explanation/trees.md
          - explanation/gradient-descent.md
          - explanation/study-methods.md
      - Privacy:
          - explanation/privacy.md
          - explanation/persons.md
          - explanation/secure.md
          - explanation/accounting.md
      - Trust and pay:
          - security.md
          - explanation/signed-offers.md
          - explanation/payouts.md
          - explanation/audits.md
      - The papers:
          - explanation/model.md
          - explanation/privacy-game.md
  - Reference:
      - Inputs:
          - reference/scenarios.md
          - reference/scenario-keys.md
          - reference/tables.md
          - reference/checks.md
      - Interfaces:
          - reference/commands.md
          - reference/python.md
          - reference/pages.md
          - reference/home.md
          - reference/formats.md
      - The project:
          - reference/benchmarks.md
          - architecture.md
          - changelog.md
