"""The report and the study's page."""
