"""What the reports and the service's page share."""
