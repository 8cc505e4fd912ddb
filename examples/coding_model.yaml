# The stand-in for a model that the cassette was recorded from: replayer serve coding_model.yaml --port 18082
expect:
  - path: /chat/completions
    reply:
      tool_calls:
        - {name: get_ticket, arguments: {number: 7}}
        - {name: bash, arguments: {command: git log -1 && cat price.py}}
  - path: /chat/completions
    reply:
      tool_calls:
        - {name: bash, arguments: {command: "tr + - < price.py > new && mv new price.py && git status --short"}}
        - {name: run_tests, arguments: {}}
  - path: /chat/completions
    reply: total() now takes the discount off, and the tests pass.
