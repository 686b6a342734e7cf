# Search goes to Serper, with the key in SERPER_API_KEY. For SearXNG, add agent.tools.0.search.url=URL.
tools:
  - search: {}
  - visit: {}
  - read_file: {}
