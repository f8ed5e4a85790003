version: v2
modules:
  # The Flight SQL messages are Apache Arrow's protocol, and follow its conventions.
  - path: .
    excludes: [arrow]
lint:
  use: [STANDARD, COMMENTS]
breaking:
  use: [FILE]
