site_name: torchlean
site_dir: build/site
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__

theme:
  name: material
  font: false  # the manual loads nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks.py:PublicSurface]
            docstring_style: null
            filters: public
            inherited_members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_source: false

nav:
  - Getting started: index.md
  - Examples: examples.md
  - Verify:
      - Your own model: verifying.md
      - Which question?: questions.md
      - Certifying a classifier: certify.md
      - Threats: threats.md
      - Evidence and gates: evidence.md
      - Guarantees: guarantees.md
      - The Lean checker: lean.md
      - PINNs, ODEs and controllers: tools.md
      - VNN-LIB 2.0: vnnlib.md
  - Train and run:
      - Training: training.md
      - Layers: layers.md
      - PyTorch and ONNX: interop.md
      - Floats: floats.md
      - Functions as kernels: functions.md
      - Backends and CUDA: backends.md
  - Reference:
      - Commands: commands.md
      - Every flag: flags.md
      - Formats and limits: formats.md
      - Certificates: certificates.md
      - Performance: performance.md
      - API:
          - torchlean: api/index.md
          - nn: api/nn.md
          - nn.functional: api/nn.functional.md
          - nn.models: api/nn.models.md
          - optim: api/optim.md
          - backends: api/backends.md
          - floats: api/floats.md
          - data: api/data.md
          - rl: api/rl.md
          - views: api/views.md
          - proofs: api/proofs.md
  - Develop:
      - Architecture: architecture.md
      - Reading the checker: reading-the-checker.md
      - Adding an op: adding-an-op.md
