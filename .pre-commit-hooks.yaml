- id: compat-scan
  name: tensor-compat scan
  description: Find faulty hand-written version gates and dtype widths.
  entry: tensor-compat scan
  language: python
  types: [python]
