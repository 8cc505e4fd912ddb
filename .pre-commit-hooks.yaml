- id: replayer-check
  name: replayer check
  description: Stop unreadable cassettes, secrets and unverified interactions from being committed.
  entry: replayer check
  language: python
  files: (^|/)cassettes/.*\.(json|ya?ml|har)(\.gz)?$
  # The command spreads its work over the cores itself.
  require_serial: true
