"""A period's report for an auditor. docs/auditing/report.md defines each figure."""
