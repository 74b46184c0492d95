- id: compat-scan
  name: tensor-compat scan
  description: Find faulty version gates, wrong dtype widths, and names that an allowed release lacks.
  entry: tensor-compat scan
  language: python
  types_or: [python, jupyter]
  require_serial: true # the scan shares the files among the cores itself
