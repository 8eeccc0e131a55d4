"""The report for people (HTML), for a CI job's summary (Markdown) and for its test results (JUnit)."""
