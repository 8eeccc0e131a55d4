"""Runs the tests' builds without paying for start-up each time.

Nine tenths of a small build go to starting interpreters, importing, and steps that an earlier test has run too. So:

- `doit` and `edgekiln` are forks of a process that has imported edgekiln (`template.py`).
- Workers are forks of servers that last for the whole session (`server.py`).
- A step whose key has run in this session is replayed from its recording (`runner.py`). The build still has a store of
  its own, decides by itself what is stale, and reports the step as built.

`session.py` owns these processes. `Project.cold` and `Project.start` use none of this.
"""
